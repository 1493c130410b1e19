//! [`Pages`]: the bytes of one row group, fetched as the decoder comes to them.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use bytes::Bytes;
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};

use crate::{Error, Result};

/// Below this, a request costs more than the bytes do.
const READ_AHEAD_BYTES_MIN: u64 = 32 * 1024;

/// Blocks until a range of the file is in memory.
pub(crate) type Fetch = Box<dyn Fn(Range<u64>) -> Result<Bytes> + Send + Sync>;

/// Holds one window of bytes for each column, so that a row group of any size can be decoded.
#[derive(Clone)]
pub(super) struct Pages(Arc<Shared>);

struct Shared {
    fetch: Fetch,
    spans: Vec<Span>,
    read_ahead: u64,
    /// The decoder reduces errors to text, so the first one is kept here.
    failure: OnceLock<Error>,
}

struct Span {
    range: Range<u64>,
    /// Where the bytes in memory start, and the bytes.
    window: Mutex<(u64, Bytes)>,
}

impl Pages {
    /// Reads `chunks`, holding about `budget` bytes at a time.
    pub(super) fn new(fetch: Fetch, mut chunks: Vec<Range<u64>>, budget: u64) -> Self {
        chunks.sort_by_key(|chunk| chunk.start);
        let mut read_ahead = (budget / chunks.len().max(1) as u64).max(READ_AHEAD_BYTES_MIN);
        if chunks.iter().map(|chunk| chunk.end - chunk.start).sum::<u64>() <= budget {
            // Everything fits, so neighbours share one request.
            chunks.dedup_by(|next, merged| {
                let touches = next.start <= merged.end;
                if touches {
                    merged.end = merged.end.max(next.end);
                }
                touches
            });
            read_ahead = budget;
        }
        let spans =
            chunks.into_iter().map(|range| Span { range, window: Mutex::default() }).collect();
        Self(Arc::new(Shared { fetch, spans, read_ahead, failure: OnceLock::new() }))
    }

    /// The error of a fetch that failed, if one did.
    pub(super) fn failure(&self) -> Option<Error> {
        self.0.failure.get().cloned()
    }

    /// At least `length` bytes from `start` on.
    fn bytes_from(&self, start: u64, length: u64) -> io::Result<Bytes> {
        let Shared { fetch, spans, read_ahead, failure } = &*self.0;
        let end = start.saturating_add(length);
        let span = spans[..spans.partition_point(|span| span.range.start <= start)].last();
        let Some(Span { range, window }) = span.filter(|span| end <= span.range.end) else {
            return Err(io::Error::other("a page lies outside its column"));
        };
        let (held_from, held) = &mut *window.lock().unwrap_or_else(PoisonError::into_inner);
        if start < *held_from || end > *held_from + held.len() as u64 {
            let fits_whole = range.end - range.start <= *read_ahead;
            let wanted = if fits_whole {
                range.clone()
            } else {
                start..range.end.min(end.max(start + read_ahead))
            };
            (*held_from, *held) = (wanted.start, Bytes::new());
            *held = fetch(wanted)
                .map_err(|error| io::Error::other(failure.get_or_init(|| error).clone()))?;
        }
        Ok(held.slice((start - *held_from) as usize..))
    }
}

impl Length for Pages {
    fn len(&self) -> u64 {
        self.0.spans.last().map_or(0, |span| span.range.end)
    }
}

impl ChunkReader for Pages {
    type T = HeaderReader;

    fn get_read(&self, start: u64) -> Result<HeaderReader, ParquetError> {
        Ok(HeaderReader { pages: self.clone(), next: start, bytes: Bytes::new() })
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        Ok(self.bytes_from(start, length as u64)?.slice(..length))
    }
}

/// Reads a page header, whose length is not known beforehand.
pub(super) struct HeaderReader {
    pages: Pages,
    /// The offset that follows `bytes`.
    next: u64,
    bytes: Bytes,
}

impl Read for HeaderReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.bytes.is_empty() {
            self.bytes = self.pages.bytes_from(self.next, 1)?;
            self.next += self.bytes.len() as u64;
        }
        bytes::Buf::reader(&mut self.bytes).read(buffer)
    }
}
