//! [`Batcher`]: blocks of any size in, batches of one size out.

use std::collections::VecDeque;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;

use crate::panics::without_panic;
use crate::{Error, Result};

/// Blocks from which any number of rows can be taken without copying.
#[derive(Debug, Clone, Default)]
pub(super) struct Queue {
    blocks: VecDeque<RecordBatch>,
    /// How many rows of the first block are gone.
    start: usize,
    rows: usize,
}

impl Queue {
    pub(super) fn push(&mut self, block: RecordBatch) {
        if block.num_rows() > 0 {
            self.rows += block.num_rows();
            self.blocks.push_back(block);
        }
    }

    pub(super) fn rows(&self) -> usize {
        self.rows
    }

    /// Takes up to `wanted` rows.
    pub(super) fn take(&mut self, mut wanted: usize) -> Vec<RecordBatch> {
        let mut slices = Vec::new();
        while wanted > 0
            && let Some(block) = self.blocks.front()
        {
            let rows = wanted.min(block.num_rows() - self.start);
            slices.push(block.slice(self.start, rows));
            (self.start, self.rows, wanted) = (self.start + rows, self.rows - rows, wanted - rows);
            if self.start == block.num_rows() {
                self.blocks.pop_front();
                self.start = 0;
            }
        }
        slices
    }
}

impl FromIterator<RecordBatch> for Queue {
    fn from_iter<I: IntoIterator<Item = RecordBatch>>(blocks: I) -> Self {
        let mut queue = Self::default();
        blocks.into_iter().for_each(|block| queue.push(block));
        queue
    }
}

#[derive(Debug)]
pub(super) struct Batcher {
    /// With none, blocks pass through.
    size: Option<usize>,
    queue: Queue,
}

impl Batcher {
    pub(super) fn new(size: Option<usize>) -> Self {
        Self { size, queue: Queue::default() }
    }

    pub(super) fn push(&mut self, block: RecordBatch) {
        self.queue.push(block);
    }

    pub(super) fn has_full(&self) -> bool {
        self.queue.rows >= self.size.unwrap_or(1)
    }

    /// A full batch, or else what is left.
    pub(super) fn take(&mut self) -> Result<Option<RecordBatch>> {
        let mut slices = self.queue.take(self.size.unwrap_or(self.queue.rows));
        if slices.len() <= 1 {
            return Ok(slices.pop());
        }
        without_panic(|| {
            concat_batches(slices[0].schema_ref(), &slices).map(Some).map_err(|cause| {
                Error::failed(format!(
                    "cannot join blocks into one batch ({cause}); choose a smaller batch size"
                ))
            })
        })
    }
}
