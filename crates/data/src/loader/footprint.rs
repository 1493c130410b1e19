//! How much memory blocks and readers take.

use std::collections::HashSet;

use arrow::array::{Array, ArrayData, RecordBatch};
use arrow::datatypes::DataType;

use crate::files::BLOCK_BYTES;

/// About what an array takes apart from its values, which is most of a wide block.
pub(super) const ARRAY_BYTES: usize = 256;

/// What a reader takes while it decodes, from what it holds between blocks: each page is also there as it was
/// stored, and the next block grows by doubling before it is counted anywhere.
pub(super) fn at_work(held_bytes: usize) -> usize {
    held_bytes.saturating_mul(2).saturating_add(4 * BLOCK_BYTES as usize)
}

/// How much of `spare` bytes may be fetched ahead from a remote store.
///
/// To hide its latency, as much must be on its way as is decoded in that time. Readers that lack room cost more
/// than waiting does, so they come first.
pub(super) fn fetch_share(spare: usize) -> usize {
    const READER_BYTES: usize = 32 * 1024 * 1024;
    (spare.saturating_sub(READER_BYTES) / 8 * 5).max(spare / 8)
}

/// Whose memory blocks lie in.
#[derive(Debug, Clone, Copy)]
pub(super) enum Owner {
    /// Every buffer counts in full, and once.
    Loader,
    /// A block may be a slice of a table that the caller keeps anyway, so only its own part counts.
    Caller,
}

impl Owner {
    pub(super) fn bytes(self, blocks: &[RecordBatch]) -> usize {
        let mut seen = HashSet::new();
        let columns = blocks.iter().flat_map(RecordBatch::columns);
        columns.map(|column| self.bytes_of(&column.to_data(), &mut seen)).sum()
    }

    fn bytes_of(self, data: &ArrayData, seen: &mut HashSet<usize>) -> usize {
        if let Self::Caller = self {
            return own_bytes(data, seen);
        }
        let buffers = data.buffers().iter().chain(data.nulls().map(|nulls| nulls.buffer()));
        let unseen = buffers.filter(|buffer| seen.insert(buffer.data_ptr().addr().get()));
        let own: usize = unseen.map(|buffer| buffer.capacity()).sum();
        ARRAY_BYTES
            + own
            + data.child_data().iter().map(|child| self.bytes_of(child, seen)).sum::<usize>()
    }
}

fn own_bytes(data: &ArrayData, seen: &mut HashSet<usize>) -> usize {
    let whole = || data.get_slice_memory_size().unwrap_or(0);
    let items = |start: usize, end: usize, seen: &mut _| {
        8 * data.len() + own_bytes(&data.child_data()[0].slice(start, end - start), seen)
    };
    match data.data_type() {
        _ if data.is_empty() => 0,
        DataType::Utf8View | DataType::BinaryView => {
            let lengths =
                data.buffer::<u128>(0)[..data.len()].iter().map(|&view| view as u32 as usize);
            16 * data.len() + lengths.sum::<usize>()
        }
        DataType::List(_) | DataType::Map(..) => {
            let offsets = data.buffer::<i32>(0);
            items(offsets[0] as usize, offsets[data.len()] as usize, seen)
        }
        DataType::LargeList(_) => {
            let offsets = data.buffer::<i64>(0);
            items(offsets[0] as usize, offsets[data.len()] as usize, seen)
        }
        DataType::Struct(_) | DataType::FixedSizeList(..) => {
            data.child_data().iter().map(|child| own_bytes(child, seen)).sum()
        }
        DataType::Dictionary(..) => {
            4 * data.len() + Owner::Loader.bytes_of(&data.child_data()[0], seen)
        }
        _ => whole(),
    }
}
