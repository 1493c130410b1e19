//! [`LoaderBuilder`]: a loader's settings.

use std::num::NonZero;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use futures::StreamExt;
use object_store::ObjectStore;

use super::batcher::Batcher;
use super::{Loader, decoders};
use crate::input::Stores;
use crate::{Dataset, Error, Result, Shard};

const DATASET_MEMORY: usize = 512 * 1024 * 1024;
/// A shard feeds one command, beside other tasks on the same machine, so it need only stay just ahead.
const SHARD_MEMORY: usize = 8 * 1024 * 1024;
const SHARD_THREADS: usize = 2;

/// The settings of a [`Loader`]. Memory and threads never change what it yields.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct LoaderBuilder {
    batch_size: Option<usize>,
    drop_last: bool,
    memory: Option<usize>,
    threads: Option<usize>,
    stores: Vec<(String, Arc<dyn ObjectStore>)>,
}

impl LoaderBuilder {
    /// Gives every batch but the last exactly this many rows. Without it, blocks pass through as decoded.
    pub fn batch_size(mut self, rows: usize) -> Self {
        self.batch_size = Some(rows);
        self
    }

    /// Leaves out a last batch that is short.
    pub fn drop_last(mut self, drop_last: bool) -> Self {
        self.drop_last = drop_last;
        self
    }

    /// Limits the bytes fetched and decoded ahead: by default 512 MiB for a data set and 8 MiB for a shard.
    ///
    /// On top of that, each thread holds the block it is decoding and one page of each column.
    pub fn memory(mut self, bytes: usize) -> Self {
        self.memory = Some(bytes);
        self
    }

    /// How many row groups are decoded at once: by default one per core for a data set and 2 for a shard.
    pub fn threads(mut self, threads: usize) -> Self {
        self.threads = Some(threads);
        self
    }

    /// Tells [`read_shard`](Self::read_shard) of a store that was given to [`Location::in_store`](crate::Location::in_store).
    pub fn store(mut self, store_url: &str, store: Arc<dyn ObjectStore>) -> Self {
        self.stores.push((store_url.to_owned(), store));
        self
    }

    /// Starts reading every row of a data set. A store that needs Tokio uses the runtime of this call.
    pub fn read(self, dataset: &Dataset) -> Result<Loader> {
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        let threads = self.threads.unwrap_or(cores).min(dataset.row_groups().max(1));
        let everything = dataset.shards(1).pop().unwrap_or_default();
        self.start(
            &everything,
            dataset.stores(),
            dataset.schema(),
            self.memory.unwrap_or(DATASET_MEMORY),
            threads,
        )
    }

    /// Starts reading a shard as `schema`: a missing column is null, a narrower type widens, and other
    /// columns are not fetched.
    pub fn read_shard(self, shard: &Shard, schema: SchemaRef) -> Result<Loader> {
        let mut stores = Stores::default();
        for (url, store) in &self.stores {
            stores.add(url, store.clone())?;
        }
        self.start(
            shard,
            &stores,
            schema,
            self.memory.unwrap_or(SHARD_MEMORY),
            self.threads.unwrap_or(SHARD_THREADS),
        )
    }

    fn start(
        &self,
        shard: &Shard,
        stores: &Stores,
        schema: SchemaRef,
        memory: usize,
        threads: usize,
    ) -> Result<Loader> {
        for (setting, value) in [
            ("batch size", self.batch_size),
            ("memory limit", self.memory),
            ("thread count", self.threads),
        ] {
            if value == Some(0) {
                return Err(Error::refused(format!("the {setting} must be at least 1")));
            }
        }
        let files = shard
            .pieces
            .iter()
            .map(|piece| Ok((stores.source(&piece.object)?, piece.rows.clone())));
        let blocks =
            decoders::start(files.collect::<Result<_>>()?, schema.clone(), memory, threads)?;
        Ok(Loader {
            schema,
            blocks: Some(blocks.boxed()),
            batcher: Batcher::new(self.batch_size, self.drop_last),
        })
    }
}
