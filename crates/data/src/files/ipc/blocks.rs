//! [`Reader`]: cuts large record batches into blocks, and joins small ones.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions, make_array};
use arrow::compute::concat_batches;
use arrow::datatypes::{Schema, SchemaRef};

use super::buffers::Buffers;
use super::decode::{Decoded, Decoder, Stop};
use super::dictionaries::Dictionaries;
use super::index::Batch;
use super::layout::can_be_streamed;
use super::message::{self, Header};
use super::spans::is_streamed;
use super::{IpcFile, damaged, length, too_large};
use crate::Result;
use crate::error::quoted;
use crate::files::read::{BLOCK_BYTES, BLOCK_ROWS_MAX, Blocks, Fetch, Read};
use crate::panics::without_panic;

/// Rows that are much longer than their batch's average are cut into smaller blocks beyond this.
const BLOCK_BYTES_MAX: u64 = 4 * BLOCK_BYTES;

pub(super) struct Reader {
    file: Arc<IpcFile>,
    fetch: Fetch,
    memory: u64,
    columns: Vec<usize>,
    schema: SchemaRef,
    /// The rows that are left, by record batch.
    parts: VecDeque<(usize, Range<u64>)>,
    /// The first of those batches, once it is begun.
    open: Option<OpenBatch>,
    dictionaries: Dictionaries,
}

struct OpenBatch {
    header: Header,
    buffers: Buffers,
    /// How many rows make a block, by their average size.
    block_rows: u64,
    /// How many to try next. It is less while the rows are unusually long.
    next_rows: u64,
}

impl Reader {
    pub(super) fn new(file: Arc<IpcFile>, read: &Read, fetch: Fetch) -> Self {
        let columns = file.columns(read);
        let fields: Vec<_> =
            columns.iter().map(|&column| file.schema.fields()[column].clone()).collect();
        Self {
            schema: Arc::new(Schema::new_with_metadata(fields, file.schema.metadata().clone())),
            parts: file.parts(read).into(),
            dictionaries: Dictionaries::new(&file, &columns),
            memory: read.memory as u64,
            open: None,
            file,
            fetch,
            columns,
        }
    }

    fn begin(&mut self, batch: &Batch, rows: &Range<u64>) -> Result<OpenBatch> {
        self.dictionaries.advance(&self.file, batch.dictionaries, &self.fetch, self.memory)?;
        let left = self.memory.saturating_sub(self.dictionaries.held_bytes() as u64);
        let (header, buffers) = match batch.header.as_deref() {
            _ if self.columns.is_empty() => {
                let header = Header { rows: batch.rows, codec: None, columns: Vec::new() };
                (header, Buffers::Streamed(self.fetch.clone()))
            }
            Some(header) if is_streamed(&self.file, header, &self.columns, rows, self.memory) => {
                (header.clone(), Buffers::Streamed(self.fetch.clone()))
            }
            Some(header) => {
                let wanted = header.buffers(&self.columns);
                (header.clone(), Buffers::load(&wanted, header.codec, self.fetch.as_ref(), left)?)
            }
            None => {
                let bytes = (self.fetch)(batch.start..batch.body.end)?;
                let within = |range: Range<u64>| {
                    Ok(bytes.slice(
                        (range.start - batch.start) as usize..(range.end - batch.start) as usize,
                    ))
                };
                let types = self.file.schema.fields().iter().map(|field| field.data_type());
                let header = Header::new(&message::parse(&bytes)?, types, batch.body.clone())?;
                let buffers =
                    Buffers::load(&header.buffers(&self.columns), header.codec, &within, left)?;
                (header, buffers)
            }
        };
        let bytes: u64 =
            header.buffers(&self.columns).iter().map(|buffer| buffers.length(buffer)).sum();
        let block_rows = (BLOCK_BYTES * batch.rows / bytes.max(1)).clamp(1, BLOCK_ROWS_MAX);
        Ok(OpenBatch { header, buffers, block_rows, next_rows: block_rows })
    }

    /// The first of these rows, at most `rows_max` of them, with their size.
    fn piece(
        &mut self,
        batch: &Batch,
        rows: &Range<u64>,
        rows_max: u64,
    ) -> Result<(RecordBatch, u64)> {
        let mut open = match self.open.take() {
            Some(open) => open,
            None => self.begin(batch, rows)?,
        };
        // Fewer rows are no smaller where their values are scattered.
        let shrinks = self.schema.fields().iter().all(|field| can_be_streamed(field.data_type()));
        loop {
            let count = open.next_rows.min(rows_max).min(length(rows));
            let limit =
                if count > 1 && shrinks { BLOCK_BYTES_MAX.min(self.memory) } else { self.memory };
            match self.decode(&open, rows.start..rows.start + count, limit) {
                Ok((piece, bytes)) => {
                    if bytes <= BLOCK_BYTES.min(limit) / 2 {
                        open.next_rows = open.block_rows.min(open.next_rows * 2);
                    }
                    self.open = (count < length(rows)).then_some(open);
                    return Ok((piece, bytes));
                }
                Err(Stop::TooLarge(_)) if count > 1 => open.next_rows = count / 2,
                Err(Stop::TooLarge(needed)) => {
                    return Err(too_large(&format!("its row {}", rows.start), needed, self.memory));
                }
                Err(Stop::Failed(error)) => return Err(error),
            }
        }
    }

    fn decode(
        &self,
        open: &OpenBatch,
        rows: Range<u64>,
        limit: u64,
    ) -> Decoded<(RecordBatch, u64)> {
        let dictionaries = &self.dictionaries.values;
        let mut decoder = Decoder { buffers: &open.buffers, dictionaries, limit, spent: 0 };
        let mut arrays = Vec::with_capacity(self.columns.len());
        for (field, &column) in self.schema.fields().iter().zip(&self.columns) {
            match decoder.array(field, &open.header.columns[column], rows.clone()) {
                Ok(data) => arrays.push(make_array(data)),
                Err(Stop::Failed(error)) => {
                    return Err(error.at(format!("column {}", quoted(field.name()))).into());
                }
                Err(stop) => return Err(stop),
            }
        }
        let options = RecordBatchOptions::new().with_row_count(Some(length(&rows) as usize));
        let piece = RecordBatch::try_new_with_options(self.schema.clone(), arrays, &options);
        Ok((piece.map_err(damaged)?, decoder.spent))
    }
}

impl Blocks for Reader {
    fn next(&mut self) -> Result<Option<RecordBatch>> {
        let file = self.file.clone();
        let (mut pieces, mut block_rows, mut block_bytes) = (Vec::new(), 0, 0);
        while let Some((position, rows)) = self.parts.front().cloned() {
            let batch = &file.batches[position];
            // Joining costs a copy, which pays only for tiny batches. Two dictionaries might overflow the keys.
            let joins = batch.header.is_none()
                && block_rows < BLOCK_ROWS_MAX
                && block_bytes < BLOCK_BYTES.min(self.memory / 4);
            if !pieces.is_empty()
                && (!joins || self.dictionaries.would_change(&file, batch.dictionaries))
            {
                break;
            }
            let (piece, bytes) =
                without_panic(|| self.piece(batch, &rows, BLOCK_ROWS_MAX - block_rows))
                    .map_err(|error| error.at(batch.place()))?;
            let count = piece.num_rows() as u64;
            (block_rows, block_bytes) = (block_rows + count, block_bytes + bytes);
            pieces.push(piece);
            if count < length(&rows) {
                self.parts[0].1.start += count;
                break;
            }
            self.parts.pop_front();
        }
        if pieces.len() <= 1 {
            return Ok(pieces.pop());
        }
        without_panic(|| {
            let joined = concat_batches(&self.schema, &pieces);
            joined
                .map(Some)
                .map_err(|cause| crate::Error::arrow("join small record batches", cause))
        })
    }

    fn held_bytes(&self) -> usize {
        self.dictionaries.held_bytes()
            + self.open.as_ref().map_or(0, |open| open.buffers.held_bytes())
    }
}
