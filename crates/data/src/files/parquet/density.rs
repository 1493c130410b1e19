//! [`Density`]: what the rows of a page will take once they are decoded.
//!
//! Blocks are sized by a row group's average row. Long rows that lie together would make one huge block, and
//! a few bytes of a page can stand for gigabytes of them.

use bytes::Bytes;
use parquet::basic::{Encoding, Type as PhysicalType};
use parquet::column::page::Page;
use parquet::file::metadata::ColumnChunkMetaData;

use super::hybrid::Sections;
use crate::files::BLOCK_BYTES;

/// The most that one column of a block may take, going by each page's average row.
const COLUMN_BYTES_MAX: u64 = 8 * BLOCK_BYTES;
/// The few rows of a smaller page say little about their neighbours.
const PAGE_BYTES_MIN: u64 = 16 * 1024;
/// About what a value takes besides its own bytes, in levels and offsets.
const VALUE_BYTES: u64 = 8;

pub(super) struct Density {
    /// The highest repetition and definition level.
    levels: (usize, usize),
    is_text: bool,
    /// The longest entry of the dictionary.
    entry_bytes: u64,
    /// The length of each entry, if some are long.
    entries: Vec<u32>,
}

impl Density {
    pub(super) fn new(chunk: &ColumnChunkMetaData) -> Self {
        let column = chunk.column_descr();
        Self {
            levels: (column.max_rep_level() as usize, column.max_def_level() as usize),
            is_text: chunk.column_type() == PhysicalType::BYTE_ARRAY,
            entry_bytes: column.type_length().try_into().unwrap_or(0),
            entries: Vec::new(),
        }
    }

    /// Gives fewer rows if blocks of `block_rows` would be too large in this page. Damage is left to the
    /// decoder.
    pub(super) fn fewer_rows(&mut self, page: &Page, block_rows: usize) -> Option<usize> {
        if page.is_dictionary_page() {
            self.measure_entries(page.buffer(), block_rows);
            return None;
        }
        let (values, block_rows) = (u64::from(page.num_values()), block_rows as u64);
        let is_keyed =
            matches!(page.encoding(), Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY);
        let own = if is_keyed { values * self.entry_bytes } else { page.buffer().len() as u64 };
        let mut bytes = own.saturating_add(values * VALUE_BYTES);
        let enough_rows = |bytes: u64| bytes.saturating_mul(block_rows).div_ceil(COLUMN_BYTES_MAX);
        let mut sections = Sections::of(page, self.levels)?;
        let mut rows = if self.levels.0 == 0 { values } else { 0 };
        if self.levels.0 > 0 {
            let mut runs = sections.repetitions.runs(values as usize);
            while rows < enough_rows(bytes)
                && let Some((level, count)) = runs.next()
            {
                rows += if level == 0 { count as u64 } else { 0 };
            }
        }
        if rows < enough_rows(bytes) && is_keyed && !self.entries.is_empty() {
            let length = |key: usize| u64::from(self.entries.get(key).copied().unwrap_or(0));
            let mut keys = sections.keys()?;
            let lengths = keys.runs(values as usize).map(|(key, count)| length(key) * count as u64);
            bytes = lengths.fold(values * VALUE_BYTES, u64::saturating_add);
        }
        let is_dense = bytes >= PAGE_BYTES_MIN && rows < enough_rows(bytes);
        let fewer = (COLUMN_BYTES_MAX / 4 * rows / bytes.max(1)).max(1);
        (is_dense && fewer < block_rows).then_some(fewer as usize)
    }

    fn measure_entries(&mut self, dictionary: &Bytes, block_rows: usize) {
        if !self.is_text {
            return;
        }
        let lengths = || {
            let mut rest = &dictionary[..];
            std::iter::from_fn(move || {
                let (&length, after) = rest.split_first_chunk()?;
                let length = u32::from_le_bytes(length);
                rest = after.get(length as usize..)?;
                Some(length)
            })
        };
        self.entry_bytes = lengths().max().unwrap_or(0).into();
        let are_long = (self.entry_bytes + VALUE_BYTES) * block_rows as u64 > COLUMN_BYTES_MAX;
        self.entries = if are_long || self.levels.0 > 0 { lengths().collect() } else { Vec::new() };
    }
}
