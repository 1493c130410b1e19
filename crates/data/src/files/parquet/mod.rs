//! Reading and writing Parquet files.
//!
//! Pages are found and decompressed here, so that every size is checked before it is allocated. Columns
//! of plain numbers are decoded here too, for speed, and all others by the `parquet` crate.

mod codec;
mod density;
mod footer;
mod header;
mod hints;
mod hybrid;
mod numbers;
mod pages;
mod row_group;
mod snappy;
mod stock;
mod writer;

pub(crate) use footer::{Footer, MAGIC};
pub use writer::ParquetWriter;

use crate::Error;

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::failed(format!(
        "the data is damaged ({cause}); replace the file, or leave it out of the input"
    ))
}

/// Takes an unsigned LEB128 number off the front.
fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = bytes.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte & 0x80 == 0 {
            return Some(value);
        }
    }
    None
}
