//! The file formats.

mod ipc;
mod layout;
mod parquet;
mod read;
mod text;

pub(crate) use layout::{Columns, Layout};
pub use parquet::ParquetWriter;
pub(crate) use read::{BLOCK_BYTES, BLOCK_ROWS_MAX, Blocks, Fetch, Read, Span, check_fits};
pub use text::TextOptions;
pub(crate) use text::{TextColumns, TextFile};
