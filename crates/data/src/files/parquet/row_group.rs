//! [`RowGroup`]: some rows of one row group, each column read by the quickest reader that can.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::array::{Array, ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, FieldRef, Fields, Schema, SchemaRef};
use parquet::basic::Type as PhysicalType;
use parquet::file::metadata::ColumnChunkMetaData;

use super::damaged;
use super::footer::{Footer, chunk_range, decoded_bytes};
use super::header::{Header, Kind};
use super::numbers::{Numbers, Stop, value_width};
use super::pages::{Pages, Supply};
use super::stock::{Chunks, Stock};
use crate::Result;
use crate::buffers::Buffers;
use crate::files::{BLOCK_BYTES, BLOCK_ROWS_MAX, Blocks, Fetch, Read, Span, check_fits};

/// What writers aim at for a page, and for a dictionary.
const PAGE_BYTES_LIKELY: u64 = 1024 * 1024;

impl Footer {
    /// Each wanted chunk, with the number of its leaf and of its top-level column.
    fn chunks(&self, read: &Read) -> impl Iterator<Item = (usize, usize, &ColumnChunkMetaData)> {
        let names: HashSet<_> = read.schema.fields().iter().map(|field| field.name()).collect();
        let is_wanted: Vec<_> =
            self.schema().fields().iter().map(|it| names.contains(it.name())).collect();
        let group = &self.groups()[read.group];
        let chunks = group.columns().iter().enumerate();
        chunks
            .map(|(leaf, chunk)| (leaf, group.schema_descr().get_column_root_idx(leaf), chunk))
            .filter(move |&(_, column, _)| is_wanted.get(column) == Some(&true))
    }

    pub(crate) fn spans(&self, read: &Read) -> Vec<Span> {
        let share = read.rows.end as f64 / self.groups()[read.group].num_rows() as f64;
        let span = |chunk: &ColumnChunkMetaData| {
            let range = chunk_range(chunk)?;
            // Where the last wanted row lies can only be guessed.
            let values = (chunk.data_page_offset() as u64).clamp(range.start, range.end);
            let length = (range.end - values) as f64;
            let guess = values + (length * share) as u64 + PAGE_BYTES_LIKELY;
            Some(range.start..range.end.min(guess))
        };
        self.chunks(read).filter_map(|(_, _, chunk)| span(chunk)).collect()
    }

    /// What reading is likely to hold between blocks.
    pub(crate) fn reader_bytes(&self, read: &Read) -> u64 {
        let held = |chunk: &ColumnChunkMetaData| chunk.uncompressed_size().unsigned_abs();
        self.chunks(read).map(|(_, _, chunk)| held(chunk).min(2 * PAGE_BYTES_LIKELY)).sum()
    }

    /// Text comes as views of its pages if those take no more than `view_bytes`.
    pub(crate) fn blocks(
        self: Arc<Self>,
        read: &Read,
        (fetch, buffers): (Fetch, Buffers),
        view_bytes: usize,
    ) -> Result<Box<dyn Blocks>> {
        let (memory, block_rows) =
            (read.memory, Arc::new(AtomicUsize::new(BLOCK_ROWS_MAX as usize)));
        let supply = Supply {
            fetch,
            buffers,
            memory,
            spare_bytes: view_bytes,
            block_rows,
            held_bytes: Arc::default(),
        };
        Ok(Box::new(self.open(read.clone(), supply)?))
    }

    fn open(self: Arc<Self>, read: Read, supply: Supply) -> Result<RowGroup> {
        let group_rows = self.groups()[read.group].num_rows() as usize;
        let rows = read.rows.start as usize..read.rows.end as usize;
        let mut types = self.schema().fields().to_vec();
        let (mut columns, mut stock_pages) = (Vec::<Column>::new(), BTreeMap::new());
        let (mut bytes, mut view_room) = (0_u64, supply.spare_bytes as u64);
        for (leaf, index, chunk) in self.chunks(&read) {
            let mut pages = Pages::new(chunk, supply.clone());
            let field = &mut types[index];
            bytes = bytes.saturating_add(decoded_bytes(chunk));
            if chunk.column_type() == PhysicalType::BYTE_ARRAY
                && let Some(first) = pages.peek()?
            {
                bytes = bytes.saturating_add(repeated_bytes(chunk, &first));
                let page_bytes = pinned_bytes(chunk, &first);
                if let Some((left, view)) =
                    view_room.checked_sub(page_bytes).zip(as_view(field, &read))
                {
                    (view_room, *field) = (left, view);
                }
            }
            let reader = match value_width(field.data_type(), chunk) {
                Some(width) => {
                    let kind = (field.data_type().clone(), width);
                    Reader::Numbers(Box::new(Numbers::new(pages, chunk, group_rows, kind)))
                }
                None => {
                    stock_pages.insert(leaf, pages);
                    Reader::Shared
                }
            };
            if columns.last().is_none_or(|last| last.index != index) {
                columns.push(Column { index, leaf, reader });
            }
        }
        let row_bytes = bytes / group_rows as u64;
        check_fits("a row", row_bytes, read.memory)?;
        let fields: Fields = columns.iter().map(|column| types[column.index].clone()).collect();
        let block_rows = (BLOCK_BYTES / row_bytes.max(1)).max(1) as usize;
        let block_rows = supply.block_rows.fetch_min(block_rows, Ordering::Relaxed).min(block_rows);
        let mut row_group = RowGroup {
            footer: self,
            read,
            supply,
            types: types.into(),
            schema: Arc::new(Schema::new(fields)),
            block_rows,
            skipped_rows: rows.start,
            rows,
            columns,
            shared: None,
        };
        if !stock_pages.is_empty() {
            row_group.shared = Some(row_group.stock(stock_pages)?);
        }
        Ok(row_group)
    }
}

/// What a dictionary's entries add once they are repeated, where the footer does not say.
fn repeated_bytes(chunk: &ColumnChunkMetaData, first: &Header) -> u64 {
    match (first.kind, chunk.unencoded_byte_array_data_bytes()) {
        (Kind::Dictionary { values: entries @ 1.., .. }, None) => (first.plain_bytes as u64
            / u64::from(entries))
        .saturating_mul(chunk.num_values() as u64),
        _ => 0,
    }
}

/// What views of a chunk keep alive beyond their own bytes, judged by its first page.
fn pinned_bytes(chunk: &ColumnChunkMetaData, first: &Header) -> u64 {
    let after_dictionary =
        matches!(first.kind, Kind::Dictionary { .. }).then_some(PAGE_BYTES_LIKELY);
    (first.plain_bytes as u64 + after_dictionary.unwrap_or(0))
        .clamp(1, (chunk.uncompressed_size() as u64).max(1))
}

fn as_view(field: &FieldRef, read: &Read) -> Option<FieldRef> {
    use DataType::*;
    let view =
        match (field.data_type(), read.schema.field_with_name(field.name()).ok()?.data_type()) {
            (Utf8 | LargeUtf8, Utf8 | LargeUtf8 | Utf8View) => Utf8View,
            (Binary | LargeBinary, Binary | LargeBinary | BinaryView) => BinaryView,
            _ => return None,
        };
    Some(Arc::new(field.as_ref().clone().with_data_type(view)))
}

struct RowGroup {
    footer: Arc<Footer>,
    read: Read,
    supply: Supply,
    /// Of every column of the file.
    types: Fields,
    schema: SchemaRef,
    block_rows: usize,
    /// The rows that the quick readers have yet to pass over.
    skipped_rows: usize,
    /// The rows that are left.
    rows: Range<usize>,
    columns: Vec<Column>,
    shared: Option<Stock>,
}

struct Column {
    index: usize,
    /// Its first.
    leaf: usize,
    reader: Reader,
}

enum Reader {
    Numbers(Box<Numbers>),
    /// The stock reader that all such columns share.
    Shared,
    /// A stock reader that took over from [`Numbers`].
    Own(Box<Stock>),
}

impl RowGroup {
    fn stock(&self, pages: BTreeMap<usize, Pages>) -> Result<Stock> {
        let chunks = Chunks::new(self.footer.metadata(), self.read.group, pages);
        Stock::new(chunks, &self.types, self.rows.clone(), self.block_rows)
    }

    fn read_alone(&mut self, position: usize, rows: usize) -> Result<Option<ArrayRef>> {
        let Column { leaf, reader, .. } = &mut self.columns[position];
        let (leaf, read) = match reader {
            Reader::Shared => return Ok(None),
            Reader::Own(stock) => return Ok(next_rows(stock, rows)?.pop()),
            Reader::Numbers(numbers) => {
                (*leaf, numbers.skip(self.skipped_rows).and_then(|()| numbers.read(rows)))
            }
        };
        match read {
            Ok(array) => Ok(Some(array)),
            Err(Stop::Failed(error)) => Err(error),
            Err(Stop::Declined) => {
                let chunk = self.footer.groups()[self.read.group].column(leaf);
                let stock = self.stock([(leaf, Pages::new(chunk, self.supply.clone()))].into())?;
                self.columns[position].reader = Reader::Own(Box::new(stock));
                self.read_alone(position, rows)
            }
        }
    }

    fn next_block(&mut self) -> Result<Option<RecordBatch>> {
        let rows = self.rows.len().min(self.block_rows);
        if rows == 0 {
            return Ok(None);
        }
        let shared = self.shared.as_mut().map(|stock| next_rows(stock, rows)).transpose()?;
        let mut shared = shared.into_iter().flatten();
        let mut arrays = Vec::with_capacity(self.columns.len());
        for position in 0..self.columns.len() {
            arrays.extend(self.read_alone(position, rows)?.or_else(|| shared.next()));
        }
        (self.rows.start, self.skipped_rows) = (self.rows.start + rows, 0);
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        RecordBatch::try_new_with_options(self.schema.clone(), arrays, &options)
            .map(Some)
            .map_err(damaged)
    }
}

fn next_rows(stock: &mut Stock, rows: usize) -> Result<Vec<ArrayRef>> {
    match stock.next()? {
        Some(block) if block.num_rows() == rows => {
            // The decoders' buffers grow by doubling.
            let mut arrays = block.into_parts().1;
            arrays.iter_mut().for_each(Array::shrink_to_fit);
            Ok(arrays)
        }
        _ => Err(damaged("a column does not have the rows that the footer claims")),
    }
}

impl Blocks for RowGroup {
    fn next(&mut self) -> Result<Option<RecordBatch>> {
        loop {
            let block = self.next_block();
            if block.is_ok() || self.supply.block_rows.load(Ordering::Relaxed) == self.block_rows {
                return block;
            }
            (self.columns, self.shared) = (Vec::new(), None);
            let read =
                Read { rows: self.rows.start as u64..self.rows.end as u64, ..self.read.clone() };
            *self = self.footer.clone().open(read, self.supply.clone())?;
        }
    }

    fn held_bytes(&self) -> usize {
        self.supply.held_bytes.load(Ordering::Relaxed)
    }
}
