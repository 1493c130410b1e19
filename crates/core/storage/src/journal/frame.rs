//! The stored form of a record or a snapshot: a header, a payload and a checksum.
//!
//! | Bytes | Field, little-endian |
//! | --- | --- |
//! | 4 | `NEAP` |
//! | 2 | the format of the frame |
//! | 2 | the format of the payload, [`State::FORMAT`] |
//! | 1 | the kind |
//! | 8 | the writer's term |
//! | 8 | the writer's id |
//! | 8 | the version that the frame brings the log to |
//! | any | the payload |
//! | 4 | the CRC-32 of everything before it |
//!
//! Every format keeps the first six bytes and the checksum, so damage never looks like a new format.

use std::fmt;

use bytes::{Buf, BufMut, Bytes};
use neap_types::Term;

use super::{JournalError, State};
use crate::{LogName, Version};

const MAGIC: &[u8; 4] = b"NEAP";
const FORMAT: u16 = 1;
const HEADER_BYTES: usize = 33;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// No payload.
    Takeover = 1,
    /// Events as lines of JSON.
    Events = 2,
    /// The state as JSON.
    Snapshot = 3,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Header {
    pub(super) kind: Kind,
    pub(super) term: Term,
    pub(super) writer: u64,
    pub(super) version: Version,
}

/// Where a frame was found.
#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    pub(super) log: &'a LogName,
    pub(super) version: Version,
    pub(super) is_snapshot: bool,
}

impl Place<'_> {
    pub(super) fn damaged(self, problem: impl fmt::Display) -> JournalError {
        let (log, place) = (self.log.clone(), self.to_string());
        JournalError::Damaged { log, place, problem: problem.to_string() }
    }

    fn check_format(self, found: u16, supported: u16) -> Result<(), JournalError> {
        if found <= supported {
            return Ok(());
        }
        Err(JournalError::TooNew {
            log: self.log.clone(),
            place: self.to_string(),
            found,
            supported,
        })
    }
}

impl fmt::Display for Place<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = if self.is_snapshot { "the snapshot through record" } else { "record" };
        write!(f, "{what} {}", self.version)
    }
}

pub(super) fn encode<S: State>(header: Header, payload: &[u8]) -> Bytes {
    let mut frame = begin::<S>(header, payload.len());
    frame.put_slice(payload);
    finish(frame)
}

/// Writes straight into the frame, since a copy would be as large as the state.
pub(super) fn encode_state<S: State>(header: Header, state: &S) -> serde_json::Result<Bytes> {
    let mut frame = begin::<S>(header, 0);
    serde_json::to_writer(&mut frame, state)?;
    Ok(finish(frame))
}

fn begin<S: State>(header: Header, payload_bytes: usize) -> Vec<u8> {
    let mut frame = Vec::with_capacity(HEADER_BYTES + payload_bytes + size_of::<u32>());
    frame.put_slice(MAGIC);
    frame.put_u16_le(FORMAT);
    frame.put_u16_le(S::FORMAT);
    frame.put_u8(header.kind as u8);
    frame.put_u64_le(header.term.0);
    frame.put_u64_le(header.writer);
    frame.put_u64_le(header.version.0);
    frame
}

fn finish(mut frame: Vec<u8>) -> Bytes {
    frame.put_u32_le(crc32fast::hash(&frame));
    frame.into_boxed_slice().into()
}

pub(super) fn decode<'a, S: State>(
    place: Place<'_>,
    frame: &'a [u8],
) -> Result<(Header, &'a [u8]), JournalError> {
    let (body, checksum) = frame.split_last_chunk().ok_or_else(|| place.damaged("it is empty"))?;
    if crc32fast::hash(body) != u32::from_le_bytes(*checksum) {
        return Err(place.damaged("its checksum does not match"));
    }
    let mut rest =
        body.strip_prefix(MAGIC).ok_or_else(|| place.damaged("Neap did not write it"))?;
    let short = |_| place.damaged("its header is cut short");
    place.check_format(rest.try_get_u16_le().map_err(short)?, FORMAT)?;
    place.check_format(rest.try_get_u16_le().map_err(short)?, S::FORMAT)?;
    let kind = match (rest.try_get_u8().map_err(short)?, place.is_snapshot) {
        (1, false) => Kind::Takeover,
        (2, false) => Kind::Events,
        (3, true) => Kind::Snapshot,
        _ => return Err(place.damaged("it is of the wrong kind")),
    };
    let term = Term(rest.try_get_u64_le().map_err(short)?);
    let writer = rest.try_get_u64_le().map_err(short)?;
    let version = Version(rest.try_get_u64_le().map_err(short)?);
    if version != place.version {
        return Err(place.damaged(format!("it was written as record {version}")));
    }
    Ok((Header { kind, term, writer, version }, rest))
}
