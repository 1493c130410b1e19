//! [`Numbers`]: a quick reader for columns of numbers, and of lists of numbers, that have no nulls.
//!
//! It copies values straight from their pages, and never expands levels. It declines whatever else it
//! meets, damage included, and the stock reader goes on from the same row.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::{
    ArrayData, ArrayRef, FixedSizeListArray, LargeListArray, ListArray, make_array,
};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::DataType;
use bytes::Bytes;
use parquet::basic::{Encoding, Type as PhysicalType};
use parquet::column::page::Page;
use parquet::file::metadata::ColumnChunkMetaData;

use super::header::Kind;
use super::hybrid::{Hybrid, Sections};
use super::pages::Pages;
use crate::Error;
use crate::buffers::{Buffers, Scratch};
use crate::cache::warm;
use crate::schema::list_item;

/// Why no rows were read.
pub(super) enum Stop {
    Declined,
    Failed(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

type Outcome<T> = Result<T, Stop>;

fn or_decline<T>(found: Option<T>) -> Outcome<T> {
    found.ok_or(Stop::Declined)
}

pub(super) struct Numbers {
    pages: Pages,
    buffers: Buffers,
    data_type: DataType,
    /// The bytes of a value: 4 or 8.
    width: usize,
    is_list: bool,
    definition_max: usize,
    /// Of the whole chunk.
    rows: usize,
    values: usize,
    memory: usize,
    dictionary: Bytes,
    page: PageValues,
}

#[derive(Default)]
struct PageValues {
    plain: Bytes,
    keys: Option<Hybrid>,
    /// How many values have been read, of how many.
    at: usize,
    count: usize,
    /// For lists: where the rows that are still to come start.
    row_starts: VecDeque<u32>,
}

/// The width of a column's values, if Parquet and Arrow lay them out alike.
pub(super) fn value_width(data_type: &DataType, chunk: &ColumnChunkMetaData) -> Option<usize> {
    use DataType::*;
    let (value, lists) = match data_type {
        List(item) | LargeList(item) | FixedSizeList(item, 1..) => (item.data_type(), 1),
        flat => (flat, 0),
    };
    let width = match (chunk.column_type(), value) {
        (PhysicalType::INT32, Int32 | UInt32 | Date32) | (PhysicalType::FLOAT, Float32) => 4,
        (PhysicalType::INT64, Int64 | UInt64 | Timestamp(..)) | (PhysicalType::DOUBLE, Float64) => {
            8
        }
        _ => return None,
    };
    let has_nulls = chunk.statistics().and_then(|it| it.null_count_opt()).is_some_and(|it| it > 0);
    let is_alike = cfg!(target_endian = "little") && chunk.column_descr().max_rep_level() == lists;
    (is_alike && !has_nulls).then_some(width)
}

impl Numbers {
    pub(super) fn new(
        pages: Pages,
        chunk: &ColumnChunkMetaData,
        rows: usize,
        (data_type, width): (DataType, usize),
    ) -> Self {
        Self {
            buffers: pages.supply().buffers.clone(),
            memory: pages.supply().memory,
            pages,
            data_type,
            width,
            is_list: chunk.column_descr().max_rep_level() > 0,
            definition_max: chunk.column_descr().max_def_level() as usize,
            rows,
            values: chunk.num_values().try_into().unwrap_or(0),
            dictionary: Bytes::new(),
            page: PageValues::default(),
        }
    }

    /// The values in each row, if the footer shows that all have as many.
    fn row_values(&self) -> Option<usize> {
        let size = match self.data_type {
            DataType::FixedSizeList(_, size) => size as usize,
            _ if self.is_list => return None,
            _ => 1,
        };
        (self.rows.checked_mul(size) == Some(self.values)).then_some(size)
    }

    /// Passes over the first rows of the chunk.
    pub(super) fn skip(&mut self, rows: usize) -> Outcome<()> {
        if rows == 0 {
            return Ok(());
        }
        let Some(mut values) = self.row_values().map(|size| size * rows) else {
            return self.skip_lists(rows);
        };
        loop {
            match or_decline(self.pages.peek()?)?.kind {
                Kind::Data { values: count, .. } | Kind::DataV2 { values: count, .. }
                    if count as usize <= values =>
                {
                    self.pages.skip()?;
                    values -= count as usize;
                }
                Kind::Dictionary { .. } => {
                    self.dictionary = or_decline(self.pages.next()?)?.buffer().clone()
                }
                _ => break,
            }
        }
        self.next_page()?;
        self.page.row_starts.retain(|&start| start as usize >= values);
        self.skip_in_page(values)
    }

    fn skip_lists(&mut self, mut rows: usize) -> Outcome<()> {
        while self.page.row_starts.len() <= rows {
            rows -= self.page.row_starts.len();
            or_decline(self.next_page()?.then_some(()))?;
        }
        self.page.row_starts.drain(..rows);
        self.skip_in_page(self.page.row_starts[0] as usize)
    }

    fn skip_in_page(&mut self, values: usize) -> Outcome<()> {
        self.page.at = values;
        or_decline(self.page.keys.as_mut().map_or(Some(()), |keys| keys.skip(values)))
    }

    pub(super) fn read(&mut self, rows: usize) -> Outcome<ArrayRef> {
        if self.is_list {
            return self.read_lists(rows);
        }
        let mut values = self.buffers.take(rows * self.width);
        let mut room = &mut values[..];
        warm([&self.dictionary[..]].into_iter(), rows / 2);
        while !room.is_empty() {
            if self.page.at == self.page.count {
                or_decline(self.next_page()?.then_some(()))?;
            }
            let length = room.len().min((self.page.count - self.page.at) * self.width);
            self.copy_values(or_decline(room.split_off_mut(..length))?)?;
        }
        self.array(&self.data_type, values)
    }

    fn read_lists(&mut self, rows: usize) -> Outcome<ArrayRef> {
        let likely = self.row_values().unwrap_or(self.values.div_ceil(self.rows) * 5 / 4);
        let mut values = self.room_for(likely.saturating_mul(rows))?;
        let (mut offsets, mut total) = (Vec::with_capacity(rows + 1), 0);
        // A row ends where the next starts, which may be pages later.
        while self.page.at < self.page.count || self.next_page()? {
            let page = &mut self.page;
            let starts = page.row_starts.drain(..page.row_starts.len().min(rows - offsets.len()));
            offsets.extend(starts.map(|start| total + start as usize - page.at));
            let end = page.row_starts.front().map_or(page.count, |&start| start as usize);
            let filled = total * self.width;
            total += end - page.at;
            if total * self.width > values.len() {
                let earlier = std::mem::replace(&mut values, self.room_for(total * 2)?);
                values[..filled].copy_from_slice(&earlier[..filled]);
            }
            self.copy_values(&mut values[filled..total * self.width])?;
            if !self.page.row_starts.is_empty() {
                break;
            }
        }
        offsets.push(total);
        or_decline((offsets.len() == rows + 1 && offsets[0] == 0).then_some(()))?;
        values.truncate(total * self.width);
        let item = or_decline(list_item(&self.data_type))?.clone();
        let values = self.array(item.data_type(), values)?;
        let mut lengths = offsets.windows(2).map(|pair| pair[1] - pair[0]);
        Ok(match self.data_type {
            DataType::FixedSizeList(_, size) if lengths.clone().all(|it| it == size as usize) => {
                Arc::new(FixedSizeListArray::new(item, size, values, None))
            }
            DataType::List(_) if i32::try_from(total).is_ok() => Arc::new(ListArray::new(
                item,
                OffsetBuffer::from_lengths(&mut lengths),
                values,
                None,
            )),
            DataType::LargeList(_) => Arc::new(LargeListArray::new(
                item,
                OffsetBuffer::from_lengths(lengths),
                values,
                None,
            )),
            _ => return Err(Stop::Declined),
        })
    }

    fn room_for(&self, values: usize) -> Outcome<Scratch> {
        let bytes = values.checked_mul(self.width).filter(|&bytes| bytes <= self.memory);
        Ok(self.buffers.take(or_decline(bytes)?))
    }

    fn array(&self, data_type: &DataType, values: Scratch) -> Outcome<ArrayRef> {
        let data = ArrayData::builder(data_type.clone()).len(values.len() / self.width);
        or_decline(data.add_buffer(values.into_buffer()).build().ok().map(make_array))
    }

    /// Fills `out` from the current page, which has that many values left.
    fn copy_values(&mut self, out: &mut [u8]) -> Outcome<()> {
        let (page, entries) = (&mut self.page, &self.dictionary);
        let start = page.at * self.width;
        page.at += out.len() / self.width;
        or_decline(match (&mut page.keys, self.width) {
            (None, _) => page.plain.get(start..start + out.len()).map(|it| out.copy_from_slice(it)),
            (Some(keys), 4) => keys.look_up(entries.as_chunks::<4>().0, out.as_chunks_mut().0),
            (Some(keys), _) => keys.look_up(entries.as_chunks::<8>().0, out.as_chunks_mut().0),
        })
    }

    /// Moves to the next page of values, if there is one.
    fn next_page(&mut self) -> Outcome<bool> {
        self.page = PageValues::default();
        loop {
            match self.pages.next()? {
                None => return Ok(false),
                Some(Page::DictionaryPage { buf, .. }) => self.dictionary = buf,
                Some(page) => {
                    self.page = or_decline(self.values_of(&page))?;
                    if self.page.keys.is_none() {
                        // Writers do not go back to a dictionary that they have given up.
                        self.dictionary = Bytes::new();
                    }
                    return Ok(true);
                }
            }
        }
    }

    fn values_of(&self, page: &Page) -> Option<PageValues> {
        let (count, most) = (page.num_values() as usize, self.definition_max);
        let mut sections = Sections::of(page, (self.is_list.into(), most))?;
        if most > 0 && !sections.definitions.are_all(count, most)? {
            return None;
        }
        let row_starts = if self.is_list {
            sections.repetitions.zeros(count, self.memory / 16)?
        } else {
            VecDeque::new()
        };
        let keys = match page.encoding() {
            Encoding::PLAIN => None,
            Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY => Some(sections.keys()?),
            _ => return None,
        };
        Some(PageValues { plain: sections.values, keys, at: 0, count, row_starts })
    }
}
