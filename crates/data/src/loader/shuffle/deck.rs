//! [`Deck`]: the blocks of one window, and the order in which their rows are dealt.

use std::ops::Range;
use std::sync::OnceLock;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::error::ArrowError;

use super::gather::{self, Pick};
use crate::loader::crew::Crew;
use crate::loader::plan::{Purpose, Seed};
use crate::{Error, Result};

/// What the order takes for each row of a window.
pub(super) const PICK_BYTES: usize = size_of::<Pick>();

pub(super) struct Deck {
    blocks: Vec<RecordBatch>,
    seed: Seed,
    purpose: Purpose,
    order: OnceLock<Vec<Pick>>,
}

impl Deck {
    pub(super) fn new(blocks: Vec<RecordBatch>, seed: Seed, purpose: Purpose) -> Self {
        Self { blocks, seed, purpose, order: OnceLock::new() }
    }

    pub(super) fn rows(&self) -> usize {
        self.blocks.iter().map(RecordBatch::num_rows).sum()
    }

    fn order(&self) -> &[Pick] {
        self.order.get_or_init(|| {
            let mut picks = Vec::with_capacity(self.rows());
            for (block, rows) in (0..).zip(&self.blocks) {
                picks.extend((0..rows.num_rows() as u32).map(|row| Pick { block, row }));
            }
            self.seed.shuffle(self.purpose, &mut picks);
            picks
        })
    }

    /// The batches that a stretch of the order makes.
    pub(super) fn deal(&self, rows: Range<usize>, size: usize, crew: &Crew) -> Result<Vec<RecordBatch>> {
        let (batches, fields) = (self.order()[rows].chunks(size), crew.schema.fields());
        let mut columns: Vec<_> = batches.clone().map(|_| Vec::with_capacity(fields.len())).collect();
        // Column by column, so that the values that are read at random stay in a cache.
        for (index, field) in fields.iter().enumerate() {
            let arrays: Vec<_> = self.blocks.iter().map(|block| block.column(index).as_ref()).collect();
            let column = gather::column(&arrays, field.data_type(), &crew.buffers);
            for (picks, columns) in batches.clone().zip(&mut columns) {
                columns.push(column.rows(picks).map_err(cannot_make)?);
            }
        }
        let batch = |(picks, columns): (&[Pick], _)| {
            let options = RecordBatchOptions::new().with_row_count(Some(picks.len()));
            RecordBatch::try_new_with_options(crew.schema.clone(), columns, &options).map_err(cannot_make)
        };
        batches.zip(columns).map(batch).collect()
    }
}

fn cannot_make(cause: ArrowError) -> Error {
    Error::failed(format!("cannot gather rows into one batch ({cause}); choose a smaller batch size"))
}
