//! [`Deck`]: the blocks of one window, and the order in which their rows are dealt.

use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::vec;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::buffer::NullBuffer;
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;

use crate::buffers::Scratch;
use crate::cache::prefetch;
use crate::gather::{self, Pick, Primitives, Wrap};
use crate::loader::crew::Crew;
use crate::loader::plan::{Purpose, Seed};
use crate::{Error, Result};

/// What the order takes for each row of a window.
pub(super) const PICK_BYTES: usize = size_of::<Pick>() + size_of::<u32>();

/// Enough for every primitive type.
const COLUMN_ALIGNMENT: usize = 16;
/// A column of numbers that fits in a cache is first copied into one line. That reads it in order, and is
/// more than twice as fast as picking from cold blocks, unless many chunks each do it for a few rows.
const LINE_BYTES_MAX: usize = 8 * 1024 * 1024;
const LINE_UPS_MAX: usize = 6;

pub(super) struct Deck {
    blocks: Vec<RecordBatch>,
    seed: Seed,
    purpose: Purpose,
    /// The same order in two forms, each made if it is needed.
    picks: OnceLock<Vec<Pick>>,
    positions: OnceLock<Vec<u32>>,
}

impl Deck {
    pub(super) fn new(blocks: Vec<RecordBatch>, seed: Seed, purpose: Purpose) -> Self {
        Self { blocks, seed, purpose, picks: OnceLock::new(), positions: OnceLock::new() }
    }

    pub(super) fn rows(&self) -> usize {
        self.blocks.iter().map(RecordBatch::num_rows).sum()
    }

    fn picks(&self) -> &[Pick] {
        self.picks.get_or_init(|| {
            let mut picks = Vec::with_capacity(self.rows());
            for (block, rows) in (0..).zip(&self.blocks) {
                picks.extend((0..rows.num_rows() as u32).map(|row| Pick { block, row }));
            }
            self.seed.shuffle(self.purpose, &mut picks);
            picks
        })
    }

    fn positions(&self) -> &[u32] {
        self.positions.get_or_init(|| {
            let mut positions: Vec<_> = (0..self.rows() as u32).collect();
            self.seed.shuffle(self.purpose, &mut positions);
            positions
        })
    }

    /// The batches that a stretch of the order makes.
    pub(super) fn deal(&self, rows: Range<usize>, size: usize, crew: &Crew) -> Result<Hand> {
        let (fields, buffers) = (crew.schema.fields(), &crew.buffers);
        let widths = || fields.iter().filter_map(|field| field.data_type().primitive_width());
        let slabs = rows.clone().step_by(size).map(|start| {
            let rows = size.min(rows.end - start);
            let bytes = widths().map(|width| (rows * width).next_multiple_of(COLUMN_ALIGNMENT));
            Slab { rows, bytes: buffers.take_pooled(bytes.sum()), filled: 0 }
        });
        let mut slabs: Vec<_> = slabs.collect();
        let line_bytes = self.rows() * widths().max().unwrap_or(0);
        let is_lined_up = line_bytes <= LINE_BYTES_MAX && self.rows() <= rows.len() * LINE_UPS_MAX;
        let mut line = is_lined_up.then(|| buffers.take(line_bytes));
        let picks = || self.picks()[rows.clone()].chunks(size);

        let mut columns = Vec::with_capacity(fields.len());
        // Column by column, so that the values that are read at random stay in a cache.
        for (index, field) in fields.iter().enumerate() {
            let arrays: Vec<_> =
                self.blocks.iter().map(|block| block.column(index).as_ref()).collect();
            let Some(column) = Primitives::new(&arrays, field.data_type(), buffers) else {
                let column = gather::column(&arrays, field.data_type(), buffers);
                column.warm(rows.len());
                let arrays: Result<Vec<_>, _> = picks().map(|picks| column.rows(picks)).collect();
                columns.push(Column::Arrays(arrays.map_err(cannot_make)?.into_iter()));
                continue;
            };
            let mut rooms = slabs.iter_mut().map(|slab| slab.next_column(column.width)).peekable();
            match &mut line {
                None => picks().zip(rooms).for_each(|(picks, room)| column.fill(picks, room)),
                Some(line) => {
                    column.line_up(line);
                    let mut positions = self.positions()[rows.clone()].chunks(size);
                    while let Some((positions, room)) = positions.next().zip(rooms.next()) {
                        rooms.peek().inspect(|next| prefetch(next));
                        column.fill_from(line, positions, room);
                    }
                }
            }
            let nulls =
                column.has_nulls().then(|| picks().map(|it| column.nulls(it)).collect::<Vec<_>>());
            let nulls = nulls.unwrap_or_default().into_iter();
            columns.push(Column::InSlab { width: column.width, wrap: column.wrap, nulls });
        }
        Ok(Hand { schema: crew.schema.clone(), slabs: slabs.into_iter(), columns })
    }
}

/// The values of all primitive columns of one batch.
struct Slab {
    rows: usize,
    bytes: Scratch,
    filled: usize,
}

impl Slab {
    fn next_column(&mut self, width: usize) -> &mut [u8] {
        let (start, length) = (self.filled, self.rows * width);
        self.filled += length.next_multiple_of(COLUMN_ALIGNMENT);
        &mut self.bytes[start..][..length]
    }
}

/// Batches whose rows have been gathered. The consumer wraps each in arrays as it takes it, since small
/// allocations are slow when one thread makes them and another frees them.
pub(super) struct Hand {
    schema: SchemaRef,
    slabs: vec::IntoIter<Slab>,
    columns: Vec<Column>,
}

enum Column {
    InSlab { width: usize, wrap: Wrap, nulls: vec::IntoIter<Option<NullBuffer>> },
    Arrays(vec::IntoIter<ArrayRef>),
}

impl Iterator for Hand {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let Slab { rows, bytes, .. } = self.slabs.next()?;
        let (slab, mut start) = (Arc::new(bytes), 0);
        let mut arrays = Vec::with_capacity(self.columns.len());
        for (column, field) in self.columns.iter_mut().zip(self.schema.fields()) {
            arrays.push(match column {
                Column::Arrays(arrays) => arrays.next()?,
                Column::InSlab { width, wrap, nulls } => {
                    let values = slab.part(start..start + rows * *width);
                    start += values.len().next_multiple_of(COLUMN_ALIGNMENT);
                    wrap(values, nulls.next().flatten(), field.data_type())
                }
            });
        }
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        Some(
            RecordBatch::try_new_with_options(self.schema.clone(), arrays, &options)
                .map_err(cannot_make),
        )
    }
}

fn cannot_make(cause: ArrowError) -> Error {
    Error::failed(format!(
        "cannot gather rows into one batch ({cause}); choose a smaller batch size"
    ))
}
