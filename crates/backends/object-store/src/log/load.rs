//! Reads a head, and then everything that it names at once.

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, future::try_join, stream};
use neap_storage::{Contents, Snapshot, StorageError, Version};

use super::{
    Log,
    head::{Head, SegmentName},
    records,
};
use crate::{failure::Failure, retry::patiently};

/// At 50 ms a request, this loads 40 MiB of the smallest segments in a second.
const FETCHES_AT_ONCE: usize = 32;
/// Only a load that compactions keep overtaking needs more than two.
const TRIES_MAX: usize = 16;

impl Log {
    pub(crate) async fn load(&self) -> Result<Contents, StorageError> {
        let mut current = self.read_head().await?;
        for _ in 0..TRIES_MAX {
            let damage = match self.fetch_contents(&current.head).await {
                Ok(contents) => {
                    // An append often follows. If one is under way, it knows better.
                    if let Ok(mut known) = self.known.try_lock() {
                        *known = Some(current);
                    }
                    return Ok(contents);
                }
                Err(damage @ Failure::Damaged { .. }) => damage,
                Err(failure) => return Err(failure.into()),
            };
            // Objects are deleted only after a newer snapshot is in place.
            let newer = self.read_head().await?;
            if newer.head.snapshot == current.head.snapshot {
                return Err(damage.into());
            }
            current = newer;
        }
        Err(StorageError::Unavailable("the log is compacted faster than it can be read".into()))
    }

    async fn fetch_contents(&self, head: &Head) -> Result<Contents, Failure> {
        let segments = stream::iter(head.segments.clone())
            .map(|segment| self.fetch_segment(segment))
            .buffered(FETCHES_AT_ONCE)
            .try_collect::<Vec<_>>();
        let (snapshot, segments) = try_join(self.fetch_snapshot(head), segments).await?;
        let mut records = Vec::new();
        for (name, segment) in head.segments.iter().zip(segments) {
            let already_held = head.base() + records.len() as u64 + 1 - name.first;
            records.extend(segment.into_iter().skip(already_held as usize));
        }
        records.extend_from_slice(&head.tail);
        Ok(Contents { snapshot, records })
    }

    async fn fetch_snapshot(&self, head: &Head) -> Result<Option<Snapshot>, Failure> {
        let Some(name) = &head.snapshot else { return Ok(None) };
        Ok(Some(Snapshot { through: Version(name.through), bytes: self.fetch(&name.key()).await? }))
    }

    async fn fetch_segment(&self, name: SegmentName) -> Result<Vec<Bytes>, Failure> {
        let key = name.key();
        records::decode(self.fetch(&key).await?)
            .filter(|records| records.len() as u64 == name.last - name.first + 1)
            .ok_or_else(|| Failure::damaged(&self.path(&key), "its records do not match its name"))
    }

    async fn fetch(&self, key: &str) -> Result<Bytes, Failure> {
        let path = self.path(key);
        let object = patiently(|| self.requests.get(&path)).await?;
        object.map(|object| object.bytes).ok_or_else(|| Failure::damaged(&path, "it is missing"))
    }
}
