//! [`Unpacker`]: takes stored bytes as they arrive, and gives them back uncompressed, a little at a time.

use std::io::{self, BufRead, ErrorKind, Read};

use bytes::{Buf, Bytes};
use flate2::bufread::MultiGzDecoder;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

const STEP_BYTES: usize = 64 * 1024;
/// From what `zstd -19` uses to what `zstd --long` does.
pub(super) const WINDOW_BYTES_USUAL: u64 = 8 << 20;
pub(super) const WINDOW_BYTES_MAX: u64 = 128 << 20;

/// The outcome of asking for more from something that is fed by its caller.
pub(super) enum Next<T> {
    Item(T),
    Hungry,
    End,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Packing {
    Plain,
    Gzip,
    Zstd { window: u64 },
}

impl Packing {
    /// Goes by the bytes, because browsers unpack a download and keep its name.
    pub(super) fn of(head: &[u8]) -> Self {
        match *head {
            [0x1f, 0x8b, ..] => Self::Gzip,
            // Without the flag for a single segment, the next byte gives the window.
            [0x28, 0xb5, 0x2f, 0xfd, flags, size, ..] if flags & 0x20 == 0 => {
                let base = 1 << (10 + (size >> 3));
                Self::Zstd { window: base + base / 8 * u64::from(size & 7) }
            }
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
                let content = zstd::zstd_safe::get_frame_content_size(head).ok().flatten();
                Self::Zstd {
                    window: content.filter(|&size| size > 0).unwrap_or(WINDOW_BYTES_USUAL),
                }
            }
            _ => Self::Plain,
        }
    }

    /// About how much memory unpacking takes.
    pub(super) fn held_bytes(self) -> u64 {
        match self {
            Self::Plain => 0,
            Self::Gzip => 2 * STEP_BYTES as u64,
            Self::Zstd { window } => window.min(WINDOW_BYTES_MAX) + 4 * STEP_BYTES as u64,
        }
    }
}

pub(super) enum Unpacker {
    Plain(Feed),
    Gzip(Box<MultiGzDecoder<Feed>>),
    Zstd(zstd::Decoder<'static, Feed>),
}

impl Unpacker {
    /// A zstd frame that claims a window of more than about `memory` is an error.
    pub(super) fn new(packing: Packing, memory: u64) -> Result<Self> {
        let feed = Feed::default();
        Ok(match packing {
            Packing::Plain => Self::Plain(feed),
            Packing::Gzip => Self::Gzip(Box::new(MultiGzDecoder::new(feed))),
            Packing::Zstd { window } => {
                let window_log = memory.clamp(WINDOW_BYTES_USUAL, WINDOW_BYTES_MAX).ilog2();
                if window > 1 << window_log {
                    return Err(Error::failed(format!(
                        "unpacking it takes {} MiB, over the limit of {} MiB; compress it without --long or --ultra",
                        window >> 20,
                        1 << (window_log - 20)
                    )));
                }
                let cannot = |cause| Error::io("start zstd", &cause);
                let mut decoder = zstd::Decoder::with_buffer(feed).map_err(cannot)?;
                decoder.window_log_max(window_log).map_err(cannot)?;
                Self::Zstd(decoder)
            }
        })
    }

    /// Only for one that is new or hungry.
    pub(super) fn feed(&mut self, bytes: Bytes, is_last: bool) {
        let feed = match self {
            Self::Plain(feed) => feed,
            Self::Gzip(decoder) => decoder.get_mut(),
            Self::Zstd(decoder) => decoder.get_mut(),
        };
        *feed = Feed { bytes, is_last };
    }

    pub(super) fn next(&mut self) -> Result<Next<Bytes>, String> {
        let (name, decoder): (_, &mut dyn Read) = match self {
            Self::Plain(Feed { bytes, .. }) if !bytes.is_empty() => {
                return Ok(Next::Item(bytes.split_to(bytes.len().min(STEP_BYTES))));
            }
            Self::Plain(feed) => return Ok(if feed.is_last { Next::End } else { Next::Hungry }),
            Self::Gzip(decoder) => ("gzip", decoder),
            Self::Zstd(decoder) => ("zstd", decoder),
        };
        let mut bytes = vec![0; STEP_BYTES];
        match decoder.read(&mut bytes) {
            Ok(0) => Ok(Next::End),
            Ok(count) => Ok(Next::Item(Bytes::from(bytes).slice(..count))),
            Err(cause) if cause.kind() == ErrorKind::WouldBlock => Ok(Next::Hungry),
            Err(cause) => Err(format!(
                "the {name} data is cut short or damaged ({cause}); copy or compress the file again"
            )),
        }
    }
}

/// Says that it would block when it is empty. Both decoders can go on after that.
#[derive(Default)]
pub(super) struct Feed {
    bytes: Bytes,
    is_last: bool,
}

impl BufRead for Feed {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.bytes.is_empty() && !self.is_last {
            return Err(ErrorKind::WouldBlock.into());
        }
        Ok(&self.bytes)
    }

    fn consume(&mut self, count: usize) {
        self.bytes.advance(count);
    }
}

impl Read for Feed {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}
