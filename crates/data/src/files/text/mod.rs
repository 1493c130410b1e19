//! CSV, TSV, JSON Lines and JSON arrays as input files.
//!
//! Stored bytes are unpacked, decoded and cut into pieces of whole records. That is sequential but
//! quick, since cutting looks only at quotes and brackets. The costly work is done on each piece alone:
//! [`scan`] gathers evidence about types from many at once, and a [`TextFile`] later builds their rows.

mod blocks;
mod charset;
mod columns;
mod csv;
mod file;
mod header;
mod json;
mod options;
mod piece;
mod scan;
mod sniff;
mod spelling;
mod stream;
mod tally;
#[cfg(test)]
mod tests;
mod unpack;

pub(crate) use columns::TextColumns;
pub(crate) use file::TextFile;
pub use options::TextOptions;
pub(crate) use scan::scan;
pub(crate) use sniff::has_text_extension;
