//! Keeps a log short by replacing its records with snapshots.
//!
//! A snapshot is made by replaying a private copy of the log, so the leader's state is never locked
//! or cloned, and a snapshot always equals the records that it replaces.

use std::sync::Arc;

use bytes::Bytes;
use neap_types::{Cause, describe};
use tokio::task::JoinSet;

use super::{
    State,
    frame::{self, Header, Kind},
    replay::rebuild,
};
use crate::{Contents, LogName, Snapshot, Storage};

/// What a record weighs beyond its bytes: each is a row, a key or a request to load.
const RECORD_OVERHEAD_BYTES: usize = 1024;
/// A log this small replays in about a millisecond, which is not worth another thread.
const INLINE_BYTES_MAX: usize = 256 * 1024;

pub(super) struct Compactor {
    storage: Arc<dyn Storage>,
    log: LogName,
    snapshot_bytes: usize,
    copy: Contents,
    /// Of the records since the last snapshot was begun.
    weight: usize,
    /// At most one. A set, because dropping it stops the task.
    running: JoinSet<Option<Snapshot>>,
}

impl Compactor {
    pub(super) fn new(
        storage: Arc<dyn Storage>,
        log: LogName,
        snapshot_bytes: usize,
        copy: Contents,
    ) -> Self {
        let weight = copy.records.iter().map(|record| record.len() + RECORD_OVERHEAD_BYTES).sum();
        Self { storage, log, snapshot_bytes, copy, weight, running: JoinSet::new() }
    }

    /// Takes note of a durable record, and starts a snapshot if one is due.
    pub(super) fn committed<S: State>(&mut self, header: Header, record: Bytes) {
        self.weight += record.len() + RECORD_OVERHEAD_BYTES;
        self.copy.records.push(record);
        if let Some(Ok(Some(snapshot))) = self.running.try_join_next() {
            self.copy.records.drain(..(snapshot.through.0 - self.copy.base().0) as usize);
            self.copy.snapshot = Some(snapshot);
        }
        // Waiting for as many bytes as the snapshot has keeps the cost per event constant.
        let last_bytes = self.copy.snapshot.as_ref().map_or(0, |snapshot| snapshot.bytes.len());
        if self.running.is_empty() && self.weight >= self.snapshot_bytes.max(last_bytes) {
            self.weight = 0;
            let header = Header { kind: Kind::Snapshot, ..header };
            let (storage, log) = (self.storage.clone(), self.log.clone());
            self.running.spawn(compact::<S>(storage, log, header, self.copy.clone()));
        }
    }
}

/// A failure only leaves the log longer until the next snapshot.
async fn compact<S: State>(
    storage: Arc<dyn Storage>,
    log: LogName,
    header: Header,
    contents: Contents,
) -> Option<Snapshot> {
    let bytes = encode::<S>(log.clone(), header, contents)
        .await
        .inspect_err(
            |error| tracing::error!(%log, "cannot make a snapshot: {}", describe(&**error)),
        )
        .ok()?;
    if let Err(error) = storage.compact(&log, header.version, bytes.clone()).await {
        tracing::warn!(%log, "cannot store a snapshot: {}", describe(&error));
    }
    Some(Snapshot { through: header.version, bytes })
}

async fn encode<S: State>(
    log: LogName,
    header: Header,
    contents: Contents,
) -> Result<Bytes, Cause> {
    let frames = contents.snapshot.iter().map(|snapshot| &snapshot.bytes).chain(&contents.records);
    let is_small = frames.map(Bytes::len).sum::<usize>() <= INLINE_BYTES_MAX;
    let work = move || Ok(frame::encode_state(header, &rebuild::<S>(&log, &contents)?)?);
    if is_small { work() } else { tokio::task::spawn_blocking(work).await? }
}
