//! The file formats.

mod layout;
mod parquet;
mod read;

pub(crate) use layout::{Columns, Layout};
pub use parquet::ParquetWriter;
pub(crate) use read::{BLOCK_BYTES, BLOCK_ROWS_MAX, Blocks, Fetch, Read, Span, check_fits};
