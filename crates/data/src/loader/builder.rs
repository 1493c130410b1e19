//! [`LoaderBuilder`]: a loader's settings, and the ways to start one.

use std::fmt::Display;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use futures::{Stream, StreamExt, TryStreamExt};
use object_store::ObjectStore;
use tokio::runtime::Handle;

use super::Loader;
use super::pass::{Origin, Setup};
use super::plan::{Even, Part, World};
use super::state::{Options, WORLD_SIZE_MAX};
use crate::catalog::Catalog;
use crate::cores::core_count;
use crate::error::quoted;
use crate::input::Stores;
use crate::schema::{repeated_name, with_room_for_keys};
use crate::{Dataset, Error, Listing, Result, Shard};

pub(crate) const MEMORY_DEFAULT: usize = 512 * 1024 * 1024;
/// A shard is read beside a command that needs the memory more, and beside other tasks.
const SHARD_MEMORY: usize = 8 * 1024 * 1024;
/// The small default for a shard must not refuse the large pages that some writers make.
const SHARD_ITEM_BYTES: usize = 1024 * 1024 * 1024;
const SHARD_THREADS: usize = 2;
const THREADS_MAX: usize = 1024;
/// A window's rows are numbered in 32 bits.
const SHUFFLE_ROWS_MAX: u64 = u32::MAX as u64;

/// The settings of a [`Loader`]. Memory and threads never change what it yields.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct LoaderBuilder {
    options: Options,
    rank: usize,
    world_size: Option<usize>,
    even: Even,
    part: Option<Part>,
    memory: Option<usize>,
    threads: Option<usize>,
    stores: Vec<(String, Arc<dyn ObjectStore>)>,
}

impl LoaderBuilder {
    /// Gives every batch but the last exactly this many rows.
    ///
    /// Without it, blocks pass through as they are decoded, and a shuffle gives batches of 1,024 rows.
    pub fn batch_size(mut self, rows: usize) -> Self {
        self.options.batch_size = Some(rows);
        self
    }

    /// Leaves out a last batch that is short.
    pub fn drop_last(mut self, drop_last: bool) -> Self {
        self.options.drop_last = drop_last;
        self
    }

    /// Draws each batch from at least this many rows, which come from up to 16 row groups at a time. With 0,
    /// the default, rows keep their order.
    pub fn shuffle_rows(mut self, rows: usize) -> Self {
        self.options.shuffle_rows = rows;
        self
    }

    /// Chooses the shuffle's order, together with the epoch. It is 0 by default, and all ranks need the same.
    pub fn seed(mut self, seed: u64) -> Self {
        self.options.seed = seed;
        self
    }

    /// Reads only the share of one of `world_size` ranks, which count from 0.
    pub fn rank(mut self, rank: usize, world_size: usize) -> Self {
        (self.rank, self.world_size) = (rank, Some(world_size));
        self
    }

    /// Whether all ranks get the same number of rows, and so of batches.
    pub fn even(mut self, even: Even) -> Self {
        self.even = even;
        self
    }

    /// Reads only one of `count` parts of the rank's share of files, for a rank that has several processes.
    ///
    /// The share is cut between batches, so the parts together have the same rows in as many batches. Each part
    /// has a state of its own. All of them can go on from a state that was saved without parts.
    pub fn part(mut self, index: usize, count: usize) -> Self {
        self.part = Some(Part { index, count }).filter(|_| (index, count) != (0, 1));
        self
    }

    /// Limits the bytes that fetching, decoding and shuffling hold: 512 MiB by default, and 8 MiB for a shard.
    pub fn memory(mut self, bytes: usize) -> Self {
        self.memory = Some(bytes);
        self
    }

    /// How many threads decode and shuffle: one per core by default, and 2 for a shard.
    pub fn threads(mut self, threads: usize) -> Self {
        self.threads = Some(threads);
        self
    }

    /// Tells [`read_shard`](Self::read_shard) of a store that was given to [`Location::in_store`](crate::Location::in_store).
    pub fn store(mut self, store_url: &str, store: Arc<dyn ObjectStore>) -> Self {
        self.stores.push((store_url.to_owned(), store));
        self
    }

    /// Reads a data set. A shuffle that cannot fit in the memory limit is refused.
    pub fn read(self, dataset: &Dataset) -> Result<Loader> {
        let size = (dataset.rows(), dataset.decoded_bytes());
        self.build(Origin::Files(dataset.catalog.clone(), Some(size)), &dataset.schema())
    }

    /// Reads files as `schema`, in the same order as [`read`](Self::read) but without opening them all first.
    ///
    /// A missing column is null, a narrower type widens, text is parsed as the given types, and other columns
    /// are not fetched. Several ranks, and a restored state, need every file's row count after all.
    pub fn read_listing(self, listing: &Listing, schema: SchemaRef) -> Result<Loader> {
        let catalog =
            Catalog::of(listing, Some(schema.clone()), self.memory.unwrap_or(MEMORY_DEFAULT))?;
        self.build(Origin::Files(Arc::new(catalog), None), &schema)
    }

    /// Reads a shard as `schema`, by the rules of [`read_listing`](Self::read_listing).
    pub fn read_shard(mut self, shard: &Shard, schema: SchemaRef) -> Result<Loader> {
        let mut stores = Stores::default();
        for (url, store) in &self.stores {
            stores.add(url, store.clone())?;
        }
        let files = shard.pieces.iter().map(|piece| piece.file(&stores)).collect::<Result<_>>()?;
        let item_bytes = self.memory.unwrap_or(SHARD_ITEM_BYTES);
        let memory = *self.memory.get_or_insert(if self.options.is_shuffled() {
            MEMORY_DEFAULT
        } else {
            SHARD_MEMORY
        });
        self.threads.get_or_insert(SHARD_THREADS);
        let catalog = Arc::new(Catalog::new(files, Some(schema.clone()), memory));
        let mut loader = self.build(Origin::Files(catalog, None), &schema)?;
        loader.setup.item_bytes = item_bytes;
        Ok(loader)
    }

    /// Reads the caller's own blocks, for one epoch. Their columns widen to `schema`.
    ///
    /// The stream is polled on another thread, within the Tokio runtime of this call if there is one, and it
    /// may block: `futures::stream::iter` adapts an iterator. Every rank reads all of it and keeps its share,
    /// and a restored state passes over what was received, so it must give the same rows each time.
    pub fn read_stream<E: Display>(
        self,
        blocks: impl Stream<Item = Result<RecordBatch, E>> + Send + 'static,
        schema: SchemaRef,
    ) -> Result<Loader> {
        if self.part.is_some() {
            return Err(Error::refused("a stream cannot be cut into parts; use ranks"));
        }
        let blocks = blocks.map_err(|cause| Error::failed(cause.to_string())).boxed();
        self.build(Origin::Stream(Some(blocks)), &schema)
    }

    fn build(mut self, origin: Origin, schema: &SchemaRef) -> Result<Loader> {
        self.check(schema)?;
        let size = self.world_size.unwrap_or(1);
        let world = World { size, even: if size == 1 { Even::Off } else { self.even } };
        if !self.options.is_shuffled() {
            self.options.seed = 0;
        }
        let memory = self.memory.unwrap_or(MEMORY_DEFAULT);
        let setup = Setup {
            origin,
            schema: self
                .options
                .step()
                .map_or_else(|| schema.clone(), |rows| with_room_for_keys(schema, rows)),
            options: self.options,
            rank: self.rank,
            part: self.part,
            memory,
            item_bytes: memory,
            threads: self.threads.unwrap_or_else(core_count),
            buffers: Default::default(),
            meters: Arc::default(),
            runtime: Handle::try_current().ok(),
        };
        Loader::new(setup, world)
    }

    fn check(&self, schema: &Schema) -> Result<()> {
        let limits = [
            ("batch size", self.options.batch_size, usize::MAX),
            ("memory limit", self.memory, usize::MAX),
            ("thread count", self.threads, THREADS_MAX),
            ("world size", self.world_size, WORLD_SIZE_MAX),
        ];
        for (setting, value, most) in limits {
            match value {
                Some(0) => return Err(Error::refused(format!("the {setting} must be at least 1"))),
                Some(value) if value > most => {
                    return Err(Error::refused(format!("the {setting} must be at most {most}")));
                }
                _ => {}
            }
        }
        let (rank, size) = (self.rank, self.world_size.unwrap_or(1));
        let repeated = repeated_name(schema.fields().iter().map(|field| field.name().as_str()));
        let problem = if rank >= size {
            format!("a world of size {size} has no rank {rank}; ranks count from 0")
        } else if let Some(Part { index, count }) = self.part.filter(|it| it.index >= it.count) {
            format!("{count} parts have no part {index}; parts count from 0")
        } else if self.options.window_rows().is_some_and(|rows| rows > SHUFFLE_ROWS_MAX) {
            format!("a shuffle and its batches can have at most {SHUFFLE_ROWS_MAX} rows")
        } else if self.options.step().is_none() && self.even != Even::Off {
            "evening out the ranks needs a batch size".to_owned()
        } else if let Some(name) = repeated {
            format!("the schema has two columns named {}; rename one", quoted(name))
        } else {
            return Ok(());
        };
        Err(Error::refused(problem))
    }
}
