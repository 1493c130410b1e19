//! [`Budget`]: how a shuffle divides the memory limit.

use bytesize::ByteSize;

use super::deck::PICK_BYTES;
use super::lane::EDGE_BYTES;
use crate::loader::footprint::fetch_share;
use crate::loader::plan::LANES;
use crate::{Error, Result};

/// About the bytes that one thread gathers at a time.
const CHUNK_BYTES_MAX: usize = 8 * 1024 * 1024;

#[derive(Debug, Clone, Copy)]
pub(in crate::loader) struct Budget {
    /// The whole limit.
    pub(super) memory: usize,
    /// For windows, readers and finished batches together.
    pub(super) working_bytes: usize,
    /// What a window is expected to take, if that is known.
    pub(super) window_bytes: Option<usize>,
    pub(super) chunk_bytes: usize,
    pub(super) output_bytes: usize,
    pub(in crate::loader) fetch_bytes: usize,
    pub(in crate::loader) view_bytes: usize,
}

/// The sizes that decide what a shuffle needs.
#[derive(Debug, Clone, Copy)]
pub(in crate::loader) struct Shape {
    pub(in crate::loader) window_rows: u64,
    pub(in crate::loader) batch_rows: u64,
    pub(in crate::loader) row_bytes: f64,
}

impl Shape {
    fn bytes(&self, rows: u64) -> u64 {
        (rows as f64 * self.row_bytes).ceil() as u64
    }

    /// One window with its order, the blocks at its edges, and two batches.
    fn need(&self) -> u64 {
        let window = self.bytes(self.window_rows);
        let batches = self.bytes(self.batch_rows.min(self.window_rows)).saturating_mul(2);
        let order = self.window_rows.saturating_mul(PICK_BYTES as u64);
        [window, window / 8, window.min(EDGE_BYTES), batches, order]
            .into_iter()
            .fold(0, u64::saturating_add)
    }

    pub(super) fn refusal(&self, memory: usize) -> Error {
        Error::refused(format!(
            "shuffling {} rows at a time needs {}MiB, and the memory limit is {}; \
             raise the limit, shuffle fewer rows, or choose fewer columns",
            self.window_rows,
            self.need().div_ceil(1 << 20),
            ByteSize(memory as u64)
        ))
    }
}

impl Budget {
    /// Without a shape, a window that is too large is refused when it is met.
    pub(in crate::loader) fn new(
        memory: usize,
        shape: Option<Shape>,
        threads: usize,
        is_remote: bool,
    ) -> Result<Self> {
        let need = match shape {
            Some(shape) if shape.need() > memory as u64 => return Err(shape.refusal(memory)),
            Some(shape) => shape.need() as usize,
            None => memory / 2,
        };
        let spare = memory - need;
        let chunk_bytes = (spare / 8 / (threads + 1)).min(CHUNK_BYTES_MAX);
        let fetch_bytes = if is_remote { fetch_share(spare) } else { 0 };
        Ok(Self {
            memory,
            working_bytes: memory - fetch_bytes - spare / 8,
            window_bytes: shape.map(|_| need),
            chunk_bytes,
            output_bytes: chunk_bytes * (threads + 1),
            fetch_bytes,
            view_bytes: (spare - fetch_bytes) / 3 / LANES,
        })
    }
}
