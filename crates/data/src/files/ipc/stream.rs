//! Opens a saved stream, which has no footer, by hopping from one header to the next.

use std::ops::Range;

use bytes::Bytes;

use super::index::Index;
use super::{IpcFile, MESSAGE_MARK, METADATA_BYTES_MAX, damaged, message, truncated};
use crate::Result;
use crate::input::Source;

const PREFIX_BYTES: u64 = 8;
const READ_AHEAD_BYTES: u64 = 512 * 1024;
/// How much of the end of the stream is fetched with its end mark, for the digest.
const TAIL_BYTES: u64 = 4096;

pub(super) async fn read(source: &Source, head: Bytes) -> Result<IpcFile> {
    let size = source.object.size;
    let mut window = Window { source, start: 0, bytes: head.clone(), ahead: READ_AHEAD_BYTES };
    let mut index: Option<Index> = None;
    let mut start = 0;
    loop {
        // The format lets a stream just stop, but so does one whose writer was killed.
        if size - start < PREFIX_BYTES {
            return Err(truncated(format!("its stream stops at byte {size} without an end mark")));
        }
        let place = |error: crate::Error| error.at(format!("the message at byte {start}"));
        let cut_short = || truncated(format!("the message at byte {start} goes past its end"));
        let back = if size - start == PREFIX_BYTES { TAIL_BYTES.min(start) } else { 0 };
        let tail = window.get(start - back..start + PREFIX_BYTES).await?;
        let Some(&[a, b, c, d]) = tail[back as usize..].strip_prefix(MESSAGE_MARK) else {
            return Err(place(damaged("it does not start with a mark")));
        };
        let header_bytes = u64::from(u32::from_le_bytes([a, b, c, d]));
        let body_start = start + PREFIX_BYTES + header_bytes;
        if header_bytes == 0 {
            let mut index = index.ok_or_else(|| damaged("it has no schema"))?;
            if body_start < size {
                return Err(crate::Error::failed(format!(
                    "the file goes on after its Arrow stream ends at byte {body_start}; \
                     save each stream to a file of its own"
                )));
            }
            index.digest.update(&head);
            index.digest.update(&tail);
            return Ok(index.finish());
        }
        if header_bytes > METADATA_BYTES_MAX {
            return Err(place(damaged(format!("it claims a header of {header_bytes} bytes"))));
        }
        if body_start > size {
            return Err(cut_short());
        }
        let bytes = window.get(start..body_start).await?;
        let message = message::parse(&bytes).map_err(place)?;
        let body_bytes = u64::try_from(message.bodyLength())
            .map_err(|_| place(damaged("its length is negative")))?;
        if body_bytes > size - body_start {
            return Err(cut_short());
        }
        let end = body_start + body_bytes;
        match &mut index {
            None => index = Some(Index::new(message.header_as_schema())?),
            Some(index) => {
                index.add(&message, start, body_start..end).map_err(place)?;
                index.digest.update(&bytes);
            }
        }
        // The next message is probably like this one. Reading through it pays only if several fit.
        let are_small = body_bytes <= READ_AHEAD_BYTES / 4;
        window.ahead = if are_small { READ_AHEAD_BYTES } else { 2 * header_bytes + 1024 };
        start = end;
    }
}

/// The bytes that were fetched last.
struct Window<'a> {
    source: &'a Source,
    start: u64,
    bytes: Bytes,
    ahead: u64,
}

impl Window<'_> {
    async fn get(&mut self, range: Range<u64>) -> Result<Bytes> {
        if range.start < self.start || range.end > self.start + self.bytes.len() as u64 {
            let end = (range.end + self.ahead).min(self.source.object.size);
            self.bytes = self.source.fetch(range.start..end).await?;
            self.start = range.start;
        }
        Ok(self.bytes.slice((range.start - self.start) as usize..(range.end - self.start) as usize))
    }
}
