//! What every format offers the loader: groups of rows that can be read on their own, block by block.

use std::fmt::Display;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use bytes::Bytes;
use bytesize::ByteSize;

use crate::{Error, Result};

/// About the size of a block in memory. It follows from the file alone, so that no setting changes where
/// blocks end, and is small enough to stay in a core's cache.
pub(crate) const BLOCK_BYTES: u64 = 512 * 1024;
pub(crate) const BLOCK_ROWS_MAX: u64 = 8192;

/// Blocks until a range of the file is in memory. Its errors do not name the file.
///
/// It is quickest within the [`Span`]s of the read, each taken from front to back in ranges that do not
/// overlap much. What lies behind a range is released.
pub(crate) type Fetch = Arc<dyn Fn(Range<u64>) -> Result<Bytes> + Send + Sync>;

/// Some rows of one group of one file.
#[derive(Debug, Clone)]
pub(crate) struct Read {
    /// Counted from the start of the file, empty groups included.
    pub(crate) group: usize,
    /// Counted from the start of the group, and never empty.
    pub(crate) rows: Range<u64>,
    /// The wanted columns. Others are not fetched, where the format allows.
    pub(crate) schema: SchemaRef,
    /// No more than this may be allocated on the file's word.
    pub(crate) memory: usize,
}

/// Bytes that a read goes through from front to back, at about the pace of its rows. A store with
/// latency is asked for them ahead of time.
pub(crate) type Span = Range<u64>;

/// The rows of a [`Read`], decoded.
pub(crate) trait Blocks: Send {
    /// The next rows, as those of the wanted columns that the file has. The loader widens them, fills in
    /// the others, counts the rows, catches panics, and puts the file's name before an error.
    fn next(&mut self) -> Result<Option<RecordBatch>>;

    /// About how much memory it holds between blocks.
    fn held_bytes(&self) -> usize;
}

/// Refuses to allocate more than `memory` for one thing.
pub(crate) fn check_fits(what: impl Display, bytes: u64, memory: usize) -> Result<()> {
    if bytes <= memory as u64 {
        return Ok(());
    }
    Err(Error::failed(format!(
        "{what} claims {}, over the memory limit of {}; raise the limit, unless the file is damaged",
        ByteSize(bytes),
        ByteSize(memory as u64)
    )))
}
