//! Reading and writing Parquet files.

mod footer;
mod pages;
mod read;
mod row_group;
mod writer;

pub(crate) use footer::Footer;
pub(crate) use row_group::{OpenFile, RowGroupRead};
pub use writer::ParquetWriter;
