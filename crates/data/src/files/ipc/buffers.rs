//! [`Buffers`]: the bytes of one message's buffers, in the file or in memory.

use std::collections::HashMap;
use std::io::Read as _;
use std::ops::Range;

use bytes::Bytes;

use super::message::{COMPRESSION_RATIO_MAX, Codec};
use super::{damaged, length, too_large};
use crate::Result;
use crate::files::read::Fetch;

/// Buffers with no more than padding between them are fetched together.
const GAP_BYTES_MAX: u64 = 64;
/// A compressed buffer starts with its full length.
const PREFIX_BYTES: u64 = 8;

/// A buffer is named by its range in the file.
pub(super) enum Buffers {
    Streamed(Fetch),
    /// Decompressed, if they were compressed.
    Held(HashMap<Range<u64>, Bytes>),
}

impl Buffers {
    /// Fetches and decompresses the buffers, which come in file order.
    pub(super) fn load(
        buffers: &[Range<u64>],
        codec: Option<Codec>,
        fetch: &dyn Fn(Range<u64>) -> Result<Bytes>,
        memory: u64,
    ) -> Result<Self> {
        let runs = join(buffers.iter().cloned());
        let stored: u64 = runs.iter().map(length).sum();
        let refuse = |more: u64| {
            let what = if codec.is_some() { "decompressing it" } else { "reading it" };
            Err(too_large(what, stored.saturating_add(more), memory))
        };
        if stored > memory {
            let mut full = 0_u64;
            for buffer in buffers.iter().filter(|_| codec.is_some()) {
                let prefix = fetch(buffer.start..buffer.end.min(buffer.start + PREFIX_BYTES))?;
                full = full.saturating_add(full_length(&prefix, length(buffer))?.unwrap_or(0));
            }
            return refuse(full);
        }
        let mut held = Vec::with_capacity(buffers.len());
        let mut left = buffers.iter().peekable();
        for run in runs {
            let bytes = fetch(run.clone())?;
            while let Some(buffer) = left.next_if(|buffer| buffer.end <= run.end) {
                let within = (buffer.start - run.start) as usize..(buffer.end - run.start) as usize;
                held.push((buffer.clone(), bytes.slice(within)));
            }
        }
        if let Some(codec) = codec {
            let lengths = held.iter().map(|(buffer, bytes)| full_length(bytes, length(buffer)));
            let lengths = lengths.collect::<Result<Vec<_>>>()?;
            let full = lengths.iter().flatten().copied().fold(0, u64::saturating_add);
            if full > memory - stored {
                return refuse(full);
            }
            for ((_, bytes), full) in held.iter_mut().zip(lengths) {
                let packed = &bytes[PREFIX_BYTES as usize..];
                *bytes = match full {
                    Some(full) => decompress(codec, packed, full)?,
                    // A slice would keep its compressed neighbours alive.
                    None => Bytes::copy_from_slice(packed),
                };
            }
        }
        Ok(Self::Held(held.into_iter().collect()))
    }

    /// The length of a buffer once it is decompressed.
    pub(super) fn length(&self, buffer: &Range<u64>) -> u64 {
        match self {
            Self::Streamed(_) => length(buffer),
            Self::Held(held) => held.get(buffer).map_or(0, |bytes| bytes.len() as u64),
        }
    }

    pub(super) fn check(&self, buffer: &Range<u64>, part: &Range<u64>) -> Result<()> {
        if part.is_empty() || part.end <= self.length(buffer) {
            return Ok(());
        }
        Err(damaged("values lie past the end of their buffer"))
    }

    pub(super) fn get(&self, buffer: &Range<u64>, part: Range<u64>) -> Result<Bytes> {
        self.check(buffer, &part)?;
        match self {
            _ if part.is_empty() => Ok(Bytes::new()),
            Self::Streamed(fetch) => fetch(buffer.start + part.start..buffer.start + part.end),
            Self::Held(held) => Ok(held[buffer].slice(part.start as usize..part.end as usize)),
        }
    }

    pub(super) fn held_bytes(&self) -> usize {
        match self {
            Self::Streamed(_) => 0,
            Self::Held(held) => held.values().map(Bytes::len).sum(),
        }
    }
}

/// Joins the ranges that touch or nearly do. They come in file order.
pub(super) fn join(ranges: impl IntoIterator<Item = Range<u64>>) -> Vec<Range<u64>> {
    let mut runs: Vec<Range<u64>> = Vec::new();
    for range in ranges {
        match runs.last_mut() {
            Some(run) if range.start <= run.end + GAP_BYTES_MAX => run.end = run.end.max(range.end),
            _ => runs.push(range),
        }
    }
    runs
}

/// There is none if the writer left the buffer as it was.
fn full_length(start: &[u8], stored: u64) -> Result<Option<u64>> {
    let prefix = start.first_chunk().ok_or_else(|| damaged("a compressed buffer has no length"))?;
    let claimed = i64::from_le_bytes(*prefix);
    match u64::try_from(claimed) {
        Ok(full) if full <= stored.saturating_mul(COMPRESSION_RATIO_MAX) => Ok(Some(full)),
        _ if claimed == -1 => Ok(None),
        _ => {
            Err(damaged(format!("a compressed buffer of {stored} bytes claims to hold {claimed}")))
        }
    }
}

fn decompress(codec: Codec, packed: &[u8], full: u64) -> Result<Bytes> {
    let mut bytes = Vec::new();
    if full == 0 {
        return Ok(bytes.into());
    }
    bytes.try_reserve_exact(full as usize + 1).map_err(|_| {
        damaged(format!("a buffer claims {full} bytes, more than this machine has"))
    })?;
    let outcome = match codec {
        // One byte more, to reach the frame's checksum and to notice a buffer that is too long.
        Codec::Lz4 => {
            lz4_flex::frame::FrameDecoder::new(packed).take(full + 1).read_to_end(&mut bytes)
        }
        Codec::Zstd => zstd::bulk::Decompressor::new()
            .and_then(|mut decoder| decoder.decompress_to_buffer(packed, &mut bytes)),
    };
    match outcome {
        Ok(found) if found as u64 == full => Ok(bytes.into()),
        Ok(_) => {
            Err(damaged(format!("a compressed buffer does not hold the {full} bytes it claims")))
        }
        Err(cause) => Err(damaged(format!("a buffer does not decompress: {cause}"))),
    }
}
