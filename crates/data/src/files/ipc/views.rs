//! String and binary views, whose values may lie anywhere in any number of buffers.

use std::ops::Range;

use arrow::array::{ByteView, MAX_INLINE_VIEW_LEN};
use arrow::buffer::{Buffer, NullBuffer};

use super::decode::{Decoded, Decoder, Stop};
use super::{damaged, length};

/// Values this close share a fetch, up to the size below.
const GAP_BYTES_MAX: u64 = 4096;
const FETCH_BYTES_MAX: u64 = 1024 * 1024;

/// Bytes of one buffer that the views use, without a gap.
struct Piece {
    buffer: usize,
    bytes: Range<u64>,
}

impl Decoder<'_> {
    /// The views and one buffer with just their values. Views that shared bytes still do.
    pub(super) fn views(
        &mut self,
        views: &Buffer,
        buffers: &[Range<u64>],
        nulls: Option<&NullBuffer>,
    ) -> Decoded<Vec<Buffer>> {
        let mut views = views.typed_data::<u128>().to_vec();
        let mut long = Vec::new();
        for (row, view) in views.iter_mut().enumerate() {
            if nulls.is_some_and(|nulls| nulls.is_null(row)) {
                *view = 0;
            } else if *view as u32 > MAX_INLINE_VIEW_LEN {
                long.push((ByteView::from(*view), view));
            }
        }
        long.sort_unstable_by_key(|(view, _)| (view.buffer_index, view.offset));

        let mut pieces: Vec<Piece> = Vec::new();
        let mut total = 0;
        for (view, slot) in long {
            let (buffer, start) = (view.buffer_index as usize, u64::from(view.offset));
            let end = start + u64::from(view.length);
            let stored = buffers.get(buffer).ok_or_else(|| damaged("a view names no buffer"))?;
            self.buffers.check(stored, &(start..end))?;
            if !pieces.last().is_some_and(|last| last.buffer == buffer && start <= last.bytes.end) {
                pieces.push(Piece { buffer, bytes: start..start });
            }
            let last = pieces.len() - 1;
            let bytes = &mut pieces[last].bytes;
            let offset =
                i32::try_from(total - (bytes.end - start)).map_err(|_| Stop::TooLarge(total))?;
            total += end.saturating_sub(bytes.end);
            bytes.end = bytes.end.max(end);
            *slot = view.with_buffer_index(0).with_offset(offset.cast_unsigned()).as_u128();
        }

        self.spend(total)?;
        let mut values = Vec::with_capacity(total as usize);
        let mut left = &pieces[..];
        while let Some(first) = left.first() {
            let is_near = |pair: &&[Piece]| {
                pair[1].buffer == first.buffer
                    && pair[1].bytes.start - pair[0].bytes.end <= GAP_BYTES_MAX
                    && pair[1].bytes.end - first.bytes.start <= FETCH_BYTES_MAX
            };
            let (near, rest) = left.split_at(1 + left.windows(2).take_while(is_near).count());
            let range = first.bytes.start..near[near.len() - 1].bytes.end;
            let bytes = self.buffers.get(&buffers[first.buffer], range)?;
            for piece in near {
                let start = (piece.bytes.start - first.bytes.start) as usize;
                values.extend_from_slice(&bytes[start..][..length(&piece.bytes) as usize]);
            }
            left = rest;
        }
        Ok(vec![Buffer::from_vec(views), Buffer::from_vec(values)])
    }
}
