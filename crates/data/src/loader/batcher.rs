//! [`Batcher`]: blocks of any size in, batches of one size out.

use std::collections::VecDeque;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;

use crate::panics::without_panic;
use crate::{Error, Result};

#[derive(Debug)]
pub(super) struct Batcher {
    /// With none, blocks pass through.
    size: Option<usize>,
    drop_last: bool,
    blocks: VecDeque<RecordBatch>,
    rows: usize,
}

impl Batcher {
    pub(super) fn new(size: Option<usize>, drop_last: bool) -> Self {
        Self { size, drop_last, blocks: VecDeque::new(), rows: 0 }
    }

    pub(super) fn push(&mut self, block: RecordBatch) {
        if block.num_rows() > 0 {
            self.rows += block.num_rows();
            self.blocks.push_back(block);
        }
    }

    pub(super) fn next_full(&mut self) -> Result<Option<RecordBatch>> {
        let size = self.size.or_else(|| self.blocks.front().map(RecordBatch::num_rows));
        size.filter(|&size| size <= self.rows).map_or(Ok(None), |size| self.take(size))
    }

    /// The short batch that is left when the blocks have ended.
    pub(super) fn last(&mut self) -> Result<Option<RecordBatch>> {
        if self.drop_last { Ok(None) } else { self.take(self.rows) }
    }

    fn take(&mut self, mut wanted: usize) -> Result<Option<RecordBatch>> {
        self.rows -= wanted;
        let mut slices = Vec::new();
        while wanted > 0
            && let Some(mut block) = self.blocks.pop_front()
        {
            if block.num_rows() > wanted {
                self.blocks.push_front(block.slice(wanted, block.num_rows() - wanted));
                block = block.slice(0, wanted);
            }
            wanted -= block.num_rows();
            slices.push(block);
        }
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
