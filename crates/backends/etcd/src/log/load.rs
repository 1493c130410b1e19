//! Reads a whole log.
//!
//! Entries never change, so any that are found belong to the extent that was read first. Reading at
//! that extent's revision only keeps a snapshot from deleting them meanwhile.

use bytes::Bytes;
use etcd_client::{GetOptions, KeyValue};
use neap_storage::{Contents, Snapshot, Version};

use super::{
    Extent, Log, Series,
    entry::{Entry, INLINE_BYTES_MAX},
};
use crate::{
    connection::{Pace, REPLY_BYTES_MAX},
    failure::{Failure, Kind},
    format::{damaged, missing},
    keys::just_after,
};

/// The largest page is half of the largest reply.
const PAGE_ENTRIES: u64 = (REPLY_BYTES_MAX / INLINE_BYTES_MAX / 2) as u64;
/// Asks etcd for its newest revision, which no compaction of the history takes away.
const NEWEST: i64 = 0;

impl Log<'_> {
    pub(crate) async fn load(&self) -> Result<Contents, Failure> {
        let mut extent = self.extent().await?;
        loop {
            match self.contents(&extent).await {
                Err(failure) if failure.kind == Kind::Compacted => {}
                result => return result,
            }
            let failure = match self.contents(&Extent { revision: NEWEST, ..extent }).await {
                Err(failure) if failure.kind == Kind::Unreadable => failure,
                result => return result,
            };
            // What is missing is damage, unless a newer snapshot has replaced it.
            let base = extent.base;
            extent = self.extent().await?;
            if extent.base == base {
                return Err(failure);
            }
        }
    }

    async fn contents(&self, extent: &Extent) -> Result<Contents, Failure> {
        let Extent { base, head, revision } = *extent;
        let mut contents = Contents::default();
        if base > 0 {
            let bytes = self.page(Series::Snapshots, base, base, revision).await?.pop();
            contents.snapshot = bytes.map(|bytes| Snapshot { through: Version(base), bytes });
        }
        for first in (base + 1..=head).step_by(PAGE_ENTRIES as usize) {
            let last = head.min(first.saturating_add(PAGE_ENTRIES - 1));
            contents.records.extend(self.page(Series::Records, first, last, revision).await?);
        }
        Ok(contents)
    }

    async fn page(
        &self,
        series: Series,
        first: u64,
        last: u64,
        revision: i64,
    ) -> Result<Vec<Bytes>, Failure> {
        let end = just_after(&self.entry_key(series, last));
        let range = GetOptions::new().with_range(end).with_revision(revision);
        let found = self.connection.read(Pace::BULK, &self.entry_key(series, first), range).await?;
        let mut values = found.values.into_iter();
        let mut page = Vec::new();
        for version in first..=last {
            let key = self.entry_key(series, version);
            let stored = values.next().filter(|stored| stored.key() == key.as_bytes());
            let stored = stored.ok_or_else(|| missing(&key))?;
            page.push(self.bytes_of(&stored, series, version, revision).await?);
        }
        Ok(page)
    }

    async fn bytes_of(
        &self,
        stored: &KeyValue,
        series: Series,
        version: u64,
        revision: i64,
    ) -> Result<Bytes, Failure> {
        let entry = Entry::decode(stored)?;
        if let Some(bytes) = entry.inline {
            return Ok(Bytes::copy_from_slice(bytes));
        }
        let segments = self.segments_key(series, version);
        // Not reserved ahead, since a damaged entry may claim any length.
        let (mut bytes, mut index) = (Vec::new(), 0);
        while bytes.len() < entry.length {
            let key = entry.segment_key(&segments, index);
            let options = GetOptions::new().with_revision(revision);
            let found = self.connection.read(Pace::BULK, &key, options).await?;
            bytes.extend_from_slice(found.values.first().ok_or_else(|| missing(&key))?.value());
            index += 1;
        }
        if bytes.len() == entry.length { Ok(bytes.into()) } else { Err(damaged(stored)) }
    }
}
