//! The value that stands for a record or a snapshot. The main type is [`Entry`].

use std::hash::{BuildHasher, RandomState};

use etcd_client::KeyValue;

use crate::{
    failure::Failure,
    format::{self, damaged},
};

/// Up to this, the bytes are in the entry itself, and a write is one transaction.
pub(super) const INLINE_BYTES_MAX: usize = 256 << 10;
/// Leaves room for keys and framing within etcd's 1.5 MiB request limit.
pub(super) const SEGMENT_BYTES: usize = 1 << 20;

/// Stored as the write's id, the length, and the bytes unless they are in segments.
pub(super) struct Entry<'a> {
    /// Random. It tells a writer's own entry from a rival's, and keeps their segments apart.
    write_id: u64,
    pub(super) length: usize,
    pub(super) inline: Option<&'a [u8]>,
}

impl<'a> Entry<'a> {
    pub(super) fn new(bytes: &'a [u8]) -> Self {
        let inline = (bytes.len() <= INLINE_BYTES_MAX).then_some(bytes);
        Self { write_id: RandomState::new().hash_one(()), length: bytes.len(), inline }
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        let (id, length) = (self.write_id.to_be_bytes(), (self.length as u64).to_be_bytes());
        format::encode(&[&id, &length, self.inline.unwrap_or_default()])
    }

    pub(super) fn decode(stored: &'a KeyValue) -> Result<Self, Failure> {
        Self::from_body(format::decode(stored)?).ok_or_else(|| damaged(stored))
    }

    pub(super) fn is_stored_as(&self, stored: &KeyValue) -> bool {
        Entry::decode(stored).is_ok_and(|entry| entry.write_id == self.write_id)
    }

    /// What the keys of this write's segments start with, given what those of its slot do.
    pub(super) fn segments_key(&self, slot: &str) -> String {
        format!("{slot}{:016x}/", self.write_id)
    }

    pub(super) fn segment_key(&self, slot: &str, index: usize) -> String {
        format!("{}{index:06}", self.segments_key(slot))
    }

    fn from_body(body: &'a [u8]) -> Option<Self> {
        let (write_id, rest) = body.split_first_chunk()?;
        let (length, rest) = rest.split_first_chunk()?;
        let length = usize::try_from(u64::from_be_bytes(*length)).ok()?;
        let inline = (rest.len() == length).then_some(rest);
        let entry = Self { write_id: u64::from_be_bytes(*write_id), length, inline };
        (inline.is_some() || rest.is_empty()).then_some(entry)
    }
}
