//! [`Dataset`]: files whose rows and columns are known.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use futures::{StreamExt, TryStreamExt, stream};

use crate::error::quoted;
use crate::files::Footer;
use crate::input::Stores;
use crate::schema::{Leniency, Union};
use crate::shard::{Piece, shard_sizes};
use crate::{Error, Listing, Object, Result, Shard};

/// Enough to hide a remote store's latency, and few enough that the footers in flight stay small.
const REMOTE_FOOTERS_AT_ONCE: usize = 32;
/// Each local read takes a thread.
const LOCAL_FOOTERS_AT_ONCE: usize = 4;

/// Parquet files that are read as one table.
#[derive(Debug, Clone)]
pub struct Dataset {
    listing: Listing,
    schema: SchemaRef,
    /// For each file, the rows of each row group that has any. Whole footers would take too much memory.
    group_rows: Vec<Vec<u64>>,
    column_bytes: HashMap<String, u64>,
    rows: u64,
}

impl Dataset {
    /// Reads every footer and unites the schemas by column name.
    ///
    /// A column that a file lacks is null there, and narrower types widen. Schema-level metadata is
    /// dropped, as it describes single files.
    pub async fn open(listing: Listing) -> Result<Self> {
        let sources = listing.objects().iter().map(|object| listing.stores.source(object));
        let sources = sources.collect::<Result<Vec<_>>>()?;
        let is_remote = sources.iter().any(|source| source.needs_runtime);
        let mut footers = stream::iter(sources)
            .map(|source| async move {
                Footer::read(&source).await.map(|footer| (source.object, footer))
            })
            .buffered(if is_remote { REMOTE_FOOTERS_AT_ONCE } else { LOCAL_FOOTERS_AT_ONCE });

        let mut union = Union::new(Leniency::Strict);
        let (mut group_rows, mut column_bytes, mut rows) = (Vec::new(), HashMap::new(), 0_u64);
        while let Some((object, footer)) = footers.try_next().await? {
            union.add(footer.schema(), &object.to_string()).map_err(|conflict| {
                Error::failed(format!(
                    "{conflict}; read the files apart, or rewrite them with one type"
                ))
            })?;
            for (field, bytes) in footer.schema().fields().iter().zip(footer.decoded_bytes(..)) {
                let total: &mut u64 = column_bytes.entry(field.name().clone()).or_default();
                *total = total.saturating_add(bytes);
            }
            rows = rows.checked_add(footer.rows()).ok_or_else(|| {
                Error::failed(format!("{object}: the footer claims an impossible number of rows"))
            })?;
            group_rows.push(footer.group_rows().filter(|&rows| rows > 0).collect());
        }
        Ok(Self { listing, schema: union.finish(), group_rows, column_bytes, rows })
    }

    /// Keeps only these columns, in this order. No names at all keeps every column.
    pub fn select(mut self, columns: &[String]) -> Result<Self> {
        if columns.is_empty() {
            return Ok(self);
        }
        let mut chosen = HashSet::new();
        let fields = columns.iter().map(|name| match self.schema.fields().find(name) {
            Some((_, field)) if chosen.insert(name) => Ok(field.clone()),
            Some(_) => Err(Error::refused(format!("column {} is chosen twice", quoted(name)))),
            None => Err(self.unknown_column(name)),
        });
        self.schema = Arc::new(arrow::datatypes::Schema::new(fields.collect::<Result<Vec<_>>>()?));
        Ok(self)
    }

    fn unknown_column(&self, name: &str) -> Error {
        const NAMES_SHOWN: usize = 30;
        let names = || self.schema.fields().iter().map(|field| field.name());
        let distance =
            |known: &str| strsim::damerau_levenshtein(&known.to_lowercase(), &name.to_lowercase());
        let near = names()
            .min_by_key(|known| distance(known))
            .filter(|known| distance(known) <= name.len().div_ceil(3));
        let remedy = match near {
            Some(known) => format!("did you mean {}?", quoted(known)),
            None => {
                let shown: Vec<_> = names().take(NAMES_SHOWN).map(|known| quoted(known)).collect();
                format!(
                    "it has {}{}",
                    shown.join(", "),
                    if names().len() > NAMES_SHOWN { " and more" } else { "" }
                )
            }
        };
        Error::refused(format!("the input has no column {}; {remedy}", quoted(name)))
    }

    /// The columns that every batch will have.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// The rows of all files together.
    pub fn rows(&self) -> u64 {
        self.rows
    }

    /// The files, in reading order.
    pub fn objects(&self) -> &[Object] {
        self.listing.objects()
    }

    /// An estimate of what the chosen columns take in memory.
    pub fn decoded_bytes(&self) -> u64 {
        let sizes =
            self.schema.fields().iter().filter_map(|field| self.column_bytes.get(field.name()));
        sizes.fold(0, |total, &bytes| total.saturating_add(bytes))
    }

    /// How many row groups hold rows.
    pub fn row_groups(&self) -> usize {
        self.group_rows.iter().map(Vec::len).sum()
    }

    /// Cuts the rows into `count` consecutive shards of about equal size.
    ///
    /// Cuts fall between row groups unless `count` exceeds them. No shard is empty, so there may be fewer
    /// than asked for; a data set with no rows gives one empty shard.
    pub fn shards(&self, count: usize) -> Vec<Shard> {
        let file_rows = self.group_rows.iter().map(|groups| groups.iter().sum::<u64>());
        let mut files =
            self.objects().iter().zip(file_rows).filter(|&(_, rows)| rows > 0).peekable();
        let mut start = 0;
        let cut = |mut wanted: u64| {
            let mut pieces = Vec::new();
            while wanted > 0
                && let Some(&(object, rows)) = files.peek()
            {
                let end = start + wanted.min(rows - start);
                pieces.push(Piece { object: object.clone(), rows: Some(start..end) });
                wanted -= end - start;
                start = end % rows;
                files.next_if(|_| end == rows);
            }
            Shard { pieces }
        };
        shard_sizes(&self.group_rows.concat(), count).into_iter().map(cut).collect()
    }

    pub(crate) fn stores(&self) -> &Stores {
        &self.listing.stores
    }
}
