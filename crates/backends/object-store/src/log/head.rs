//! The object that says what a log holds. The main type is [`Head`]. Nothing here makes a request.

use bytes::Bytes;
use object_store::path::Path;
use serde::{Deserialize, Serialize};

use super::records;
use crate::{
    failure::Failure,
    format::{decode_line, encode_line},
};

/// A writer can learn what became of its append until this many others have appended.
const RECEIPTS_MAX: usize = 8;

/// A log is its snapshot, then its segments, then its tail.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Head {
    pub(super) version: u64,
    pub(super) snapshot: Option<SnapshotName>,
    /// Oldest first. One may begin with records that the part before it has too.
    pub(super) segments: Vec<SegmentName>,
    /// The last append of each recent writer, oldest first.
    receipts: Vec<Receipt>,
    /// The newest records, which are stored in the head itself.
    #[serde(skip)]
    pub(super) tail: Vec<Bytes>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct SnapshotName {
    pub(super) through: u64,
    pub(super) id: String,
}

/// Names an object that holds the records from `first` to `last`.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct SegmentName {
    pub(super) first: u64,
    pub(super) last: u64,
    pub(super) id: String,
}

/// Says which call wrote a record. Its bytes would not: a rival may send the same.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Receipt {
    pub(super) version: u64,
    pub(super) writer: String,
    pub(super) call: String,
}

impl SnapshotName {
    pub(super) fn key(&self) -> String {
        format!("snapshot-{:020}-{}", self.through, self.id)
    }
}

impl SegmentName {
    pub(super) fn key(&self) -> String {
        format!("segment-{:020}-{:020}-{}", self.first, self.last, self.id)
    }
}

impl Head {
    /// The last record that the snapshot replaces.
    pub(super) fn base(&self) -> u64 {
        self.snapshot.as_ref().map_or(0, |snapshot| snapshot.through)
    }

    /// The version that the tail follows.
    pub(super) fn tail_base(&self) -> u64 {
        self.version - self.tail.len() as u64
    }

    pub(super) fn append(&mut self, record: Bytes, receipt: Receipt) {
        self.version += 1;
        self.tail.push(record);
        self.receipts.retain(|other| other.writer != receipt.writer);
        self.receipts.push(receipt);
        self.receipts.drain(..self.receipts.len().saturating_sub(RECEIPTS_MAX));
    }

    /// Whether the log took the append with this receipt, or `None` if it no longer remembers.
    pub(super) fn has_taken(&self, receipt: &Receipt) -> Option<bool> {
        if self.receipts.contains(receipt) {
            return Some(true);
        }
        let may_be_forgotten = self.receipts.len() >= RECEIPTS_MAX
            && self.receipts.iter().all(|kept| kept.version > receipt.version);
        (!may_be_forgotten).then_some(false)
    }

    /// Lets a stored segment stand in for the start of the tail, if that is what it holds.
    pub(super) fn adopt(&mut self, segment: SegmentName) {
        let tail_base = self.tail_base();
        if segment.first <= tail_base + 1 && (tail_base + 1..=self.version).contains(&segment.last)
        {
            self.tail.drain(..(segment.last - tail_base) as usize);
            self.segments.push(segment);
        }
    }

    /// The snapshot must be newer than the head's, and no newer than its version.
    pub(super) fn compact(&mut self, snapshot: SnapshotName) {
        self.tail.drain(..snapshot.through.saturating_sub(self.tail_base()) as usize);
        self.segments.retain(|segment| segment.last > snapshot.through);
        self.snapshot = Some(snapshot);
    }

    /// Whether neither this head nor any later one can name the object with this key.
    ///
    /// That it is not named now is not enough, since objects are stored before they are named.
    pub(super) fn has_outlived(&self, key: &str) -> bool {
        let Some(snapshot) = &self.snapshot else { return false };
        let last = match key.split('-').collect::<Vec<_>>()[..] {
            ["segment", _, last, _] | ["snapshot", last, _] => last,
            _ => return false,
        };
        last.parse().is_ok_and(|last: u64| last <= snapshot.through) && key != snapshot.key()
    }

    pub(super) fn encode(&self) -> Bytes {
        records::encode(encode_line(self), &self.tail)
    }

    pub(super) fn decode(path: &Path, bytes: Bytes) -> Result<Self, Failure> {
        let line_end = bytes.iter().position(|&byte| byte == b'\n');
        let line_length = line_end.map_or(bytes.len(), |end| end + 1);
        let mut head: Self = decode_line(path, &bytes[..line_length])?;
        head.tail = records::decode(bytes.slice(line_length..))
            .ok_or_else(|| Failure::damaged(path, "its last record is cut short"))?;
        if !head.is_whole() {
            return Err(Failure::damaged(path, "its parts do not add up to its version"));
        }
        Ok(head)
    }

    fn is_whole(&self) -> bool {
        let reached = self.segments.iter().try_fold(self.base(), |reached, segment| {
            let before = segment.first.checked_sub(1)?;
            (before <= reached && reached < segment.last).then_some(segment.last)
        });
        let version = reached.and_then(|reached| reached.checked_add(self.tail.len() as u64));
        version == Some(self.version) && self.version < u64::MAX
    }
}
