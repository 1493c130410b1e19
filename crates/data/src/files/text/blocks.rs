//! [`TextBlocks`]: the rows of one group, as arrays of the wanted types.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Schema, SchemaRef};
use encoding_rs::Encoding;

use super::csv::{Record, Table};
use super::file::{Layout, TextFile};
use super::json::Objects;
use super::piece::{Ending, Flaw, Piece};
use super::spelling::{Presence, Spelling};
use super::stream::TextStream;
use super::unpack::{Next, Unpacker};
use crate::files::read::{BLOCK_BYTES, BLOCK_ROWS_MAX, Blocks, Fetch, Read};
use crate::text::{Builders, Misfit};
use crate::{Error, Result};

/// Small, since a shuffle keeps many groups open.
const FETCH_BYTES: u64 = 128 * 1024;
const PIECE_BYTES: usize = 32 * 1024;
/// With fewer, a wide table spends its time on making arrays.
const BLOCK_ROWS_MIN: u64 = 128;
/// About what an empty builder takes.
const BUILDER_BYTES: u64 = 512;

pub(super) struct TextBlocks {
    fetch: Fetch,
    unfetched: Range<u64>,
    stream: TextStream,
    unpacking_bytes: usize,
    preamble: usize,
    layout: Layout,
    piece: Piece,
    /// The place in `piece`, for CSV and for JSON.
    at: usize,
    record: Record,
    objects: Objects,
    /// Rows to pass over, and then rows to give.
    unwanted: u64,
    wanted: u64,
    block_rows: u64,
    schema: SchemaRef,
    builders: Builders,
    building_bytes: usize,
    /// For each builder, in CSV.
    sources: Vec<Source>,
    scratch: String,
}

/// Where a column is in the record, and how its cells are taken.
struct Source {
    position: usize,
    is_text: bool,
    holds_codes: bool,
    spelling: Spelling,
}

impl TextBlocks {
    pub(super) fn new(file: &TextFile, read: &Read, fetch: Fetch) -> Result<Self> {
        let encoding = Encoding::for_label(file.encoding.as_bytes());
        let (Some(group), Some(encoding)) = (file.groups.get(read.group), encoding) else {
            return Err(Error::failed("the read does not match the scan of the file"));
        };
        let (schema, sources) = match &file.layout {
            Layout::Table(table) => sources(table, &read.schema),
            _ => (read.schema.clone(), Vec::new()),
        };
        let builders = Builders::new(schema.fields())
            .map_err(|cause| Error::arrow("read text as the wanted types", cause))?;
        // Columns that are mostly missing take memory but no text.
        let fields = schema.flattened_fields().len().max(1) as u64;
        let row_bytes = 8 * fields;
        let block_rows = (BLOCK_BYTES / row_bytes).clamp(BLOCK_ROWS_MIN, BLOCK_ROWS_MAX);
        // Callers allow for a block of the usual size.
        let excess = (block_rows * row_bytes).saturating_sub(BLOCK_BYTES);
        let unpacker = Unpacker::new(file.packing, read.memory as u64)?;
        Ok(Self {
            fetch,
            unfetched: group.bytes.clone(),
            stream: TextStream::known(unpacker, encoding, group.first_line),
            unpacking_bytes: file.packing.held_bytes() as usize,
            preamble: file.preamble,
            layout: file.layout.clone(),
            piece: Piece::default(),
            at: 0,
            record: Record::default(),
            objects: Objects::new(false),
            unwanted: read.rows.start,
            wanted: read.rows.end - read.rows.start,
            block_rows,
            schema,
            builders,
            building_bytes: (fields * BUILDER_BYTES + excess) as usize,
            sources,
            scratch: String::new(),
        })
    }

    /// Moves to the next row, and returns the length of its text.
    #[inline]
    fn advance(&mut self) -> Result<usize> {
        loop {
            let length = match &self.layout {
                Layout::Table(table) => table
                    .next_row(&self.piece, &mut self.at, &mut self.record)
                    .map(|is_found| is_found.then(|| self.at - self.record.start)),
                _ => (self.objects.advance(&self.piece))
                    .map(|is_found| is_found.then(|| self.objects.at - self.objects.start)),
            };
            match length.map_err(|flaw| self.piece.error(&flaw))? {
                Some(length) => return Ok(length),
                None => self.next_piece()?,
            }
        }
    }

    fn next_piece(&mut self) -> Result<()> {
        while self.preamble > 0 {
            match self.stream.peek(self.preamble)?.map(|(text, _)| text.len()) {
                Some(length) => {
                    self.stream.take(length, Ending::Border);
                    self.preamble = 0;
                }
                None => self.feed()?,
            }
        }
        self.piece = loop {
            match self.stream.next(&self.layout, PIECE_BYTES)? {
                Next::Item(piece) => break piece,
                Next::Hungry => self.feed()?,
                Next::End => {
                    return Err(Error::failed(
                        "the file has fewer rows than when it was scanned; start again once nothing is writing to it",
                    ));
                }
            }
        };
        (self.at, self.objects) = (0, Objects::new(self.layout == Layout::Array));
        Ok(())
    }

    fn feed(&mut self) -> Result<()> {
        let end = self.unfetched.end.min(self.unfetched.start + FETCH_BYTES);
        let bytes = (self.fetch)(self.unfetched.start..end)?;
        self.unfetched.start = end;
        self.stream.feed(bytes, self.unfetched.is_empty());
        Ok(())
    }

    #[inline]
    fn push_row(&mut self) -> Result<()> {
        if !matches!(self.layout, Layout::Table(_)) {
            let pushed = self.builders.push_object(Some(self.objects.row(&self.piece)));
            return pushed.map_err(|misfit| self.error(self.objects.start, &misfit, ""));
        }
        for (column, source) in self.sources.iter().enumerate() {
            let cell = self.record.cell(&self.piece.text, source.position);
            let text = match (source.spelling.presence(cell), source.is_text) {
                (Presence::Value | Presence::Word, true) => Some(cell.text),
                (Presence::Value, false) => {
                    Some(source.spelling.standard(cell.text, &mut self.scratch))
                }
                (Presence::Null, true) if source.holds_codes && cell.text == "NA" => {
                    Some(cell.text)
                }
                _ => None,
            };
            if let Err(misfit) = self.builders.push_cell(column, text, cell.text) {
                let remedy = ", or set the text option nulls, decimal or dates";
                return Err(self.error(self.record.start, &misfit, remedy));
            }
        }
        Ok(())
    }

    fn error(&self, at: usize, misfit: &Misfit, remedy: &str) -> Error {
        self.piece
            .error(&Flaw::new(at, format!("{misfit}; correct the value or the schema{remedy}")))
    }
}

/// Those of the wanted columns that the table has.
fn sources(table: &Table, wanted: &Schema) -> (SchemaRef, Vec<Source>) {
    let positions: HashMap<&String, usize> = table.names.iter().zip(0..).collect();
    let (fields, sources): (Vec<_>, Vec<_>) = (wanted.fields().iter())
        .filter_map(|field| {
            let position = *positions.get(field.name())?;
            let is_text = match field.data_type() {
                DataType::Dictionary(_, value) => value.is_string(),
                plain => plain.is_string(),
            };
            let holds_codes = table.codes.binary_search(&position).is_ok();
            let mut spelling = table.spelling.clone();
            if let Ok(found) = table.marks.binary_search_by_key(&position, |&(column, _)| column) {
                spelling.decimal = table.marks[found].1;
            }
            Some((field.clone(), Source { position, is_text, holds_codes, spelling }))
        })
        .unzip();
    (Arc::new(Schema::new(fields)), sources)
}

impl Blocks for TextBlocks {
    fn next(&mut self) -> Result<Option<RecordBatch>> {
        while self.unwanted > 0 {
            self.advance()?;
            self.unwanted -= 1;
        }
        let (mut rows, mut bytes) = (0, 0);
        while rows < self.wanted.min(self.block_rows) && bytes < BLOCK_BYTES {
            bytes += self.advance()? as u64;
            self.push_row()?;
            rows += 1;
        }
        if rows == 0 {
            return Ok(None);
        }
        self.wanted -= rows;
        let options = RecordBatchOptions::new().with_row_count(Some(rows as usize));
        (self.builders.finish())
            .and_then(|columns| {
                RecordBatch::try_new_with_options(self.schema.clone(), columns, &options)
            })
            .map(Some)
            .map_err(|cause| Error::arrow("turn the text into columns", cause))
    }

    fn held_bytes(&self) -> usize {
        self.unpacking_bytes
            + self.building_bytes
            + FETCH_BYTES as usize
            + self.stream.held_bytes()
            + self.piece.text.len()
    }
}
