//! Keeps history from filling etcd. The main type is [`Space`].
//!
//! A deleted key keeps its space until the history is compacted. That takes the history from every
//! user of the etcd, so it waits until half of the quota is in use, which never happens where
//! somebody else compacts often enough.

use std::{
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
    time::Duration,
};

use etcd_client::{
    AlarmAction, AlarmOptions, AlarmType, Client, CompactionOptions, GetOptions, StatusResponse,
};
use futures::future::join_all;
use tokio::{sync::Mutex, time::timeout};

use super::{Connection, Pace, member::Member};
use crate::failure::{Failure, Kind};

/// Assumed of an etcd that does not report its quota, until it is seen to be full.
const DEFAULT_QUOTA_BYTES: i64 = 2 << 30;
const CHECKS_PER_QUOTA: i64 = 16;
/// Roughly what a write's keys and etcd's own framing add to its value.
const WRITE_OVERHEAD_BYTES: i64 = 512;
/// Left in the history where that is affordable, for other users' watches that lag.
const REVISIONS_KEPT: i64 = 1000;
/// A write waits this long for room, and is then told to try later.
const ROOM_WAIT_MAX: Duration = Duration::from_secs(8);
const STATUS_TIME_MAX: Duration = Duration::from_secs(2);
/// For a member to compact or defragment a database of some gigabytes.
const CHORE_TIME_MAX: Duration = Duration::from_secs(120);

#[derive(Default)]
pub(super) struct Space {
    /// Starts at 0, so that short-lived processes check too.
    bytes_until_check: AtomicI64,
    /// Held while tidying.
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    /// How large the database was when it was last full.
    full_bytes: Option<i64>,
    checked_revision: i64,
    /// A recovery compacted the history, and failed before it had defragmented every member.
    is_fragmented: bool,
}

impl Connection {
    /// Starts a check in the background, if one is due.
    pub(super) fn note_written(self: &Arc<Self>, bytes: usize) {
        let (weight, countdown) =
            (bytes as i64 + WRITE_OVERHEAD_BYTES, &self.space.bytes_until_check);
        if self.options.compacts_history && countdown.fetch_sub(weight, Relaxed) < weight {
            countdown.store(DEFAULT_QUOTA_BYTES / CHECKS_PER_QUOTA, Relaxed);
            let connection = self.clone();
            tokio::spawn(async move {
                if let Err(failure) = connection.compact_if_half_full().await {
                    tracing::debug!("cannot compact etcd's history: {failure}");
                }
            });
        }
    }

    /// Whether a write that was refused for lack of space is worth sending again.
    pub(super) async fn make_room(self: &Arc<Self>) -> Result<bool, Failure> {
        if !self.options.compacts_history {
            return Ok(false);
        }
        let connection = self.clone();
        // A task, so that it goes on when the caller stops waiting.
        let recovery = tokio::spawn(async move { connection.recover().await });
        match timeout(ROOM_WAIT_MAX, recovery).await {
            Ok(Ok(Ok(has_room))) => Ok(has_room),
            Ok(Ok(Err(failure))) if failure.is_transient() => Err(failure),
            Ok(Ok(Err(failure))) => {
                tracing::debug!("cannot make room in etcd: {failure}");
                Ok(false)
            }
            _ => {
                Err(Failure::new(Kind::Stalled, "etcd is full, and is being compacted; try later"))
            }
        }
    }

    async fn compact_if_half_full(&self) -> Result<(), Failure> {
        let mut known = self.space.known.lock().await;
        let status = self.send(Pace::QUICK, status).await.result?;
        let reported = Some(status.db_size_quota()).filter(|quota| *quota > 0);
        let quota = reported.or(known.full_bytes).unwrap_or(DEFAULT_QUOTA_BYTES);
        self.space.bytes_until_check.fetch_min(quota / CHECKS_PER_QUOTA, Relaxed);
        let newest = status.header().map_or(0, |header| header.revision());
        let revision = known.checked_revision.max(newest - REVISIONS_KEPT);
        known.checked_revision = newest;
        // Despite its name, this is the part of the database that is in use.
        if status.raft_used_db_size() > quota / 2 && revision > 0 {
            tracing::info!("etcd is half full; compacting its history up to revision {revision}");
            self.compact_history(revision, CompactionOptions::new()).await?;
        }
        Ok(())
    }

    /// The steps that etcd's manual gives for the NOSPACE alarm. False if they free too little.
    async fn recover(&self) -> Result<bool, Failure> {
        let mut known = self.space.known.lock().await;
        let alarmed = self.alarm(AlarmAction::Get, 0).await?;
        if alarmed.is_empty() {
            return Ok(true);
        }
        let (answering, full_bytes) = self.survey().await;
        let newest = self.read(Pace::QUICK, &self.root, GetOptions::new()).await?.revision;
        let physical = CompactionOptions::new().with_physical();
        known.is_fragmented |= self.compact_history(newest, physical).await?;
        // With no new history there is nothing to gain, and defragmenting stalls every reader.
        if !known.is_fragmented {
            return Ok(false);
        }
        tracing::warn!("etcd is full; its history was compacted, and it will be defragmented");
        // One at a time, since a member answers nothing meanwhile.
        for member in answering {
            let defragment =
                |it: Arc<Client>| async move { it.maintenance_client().defragment().await };
            within(CHORE_TIME_MAX, member.ask(defragment)).await?;
        }
        known.is_fragmented = false;
        let (_, bytes) = self.survey().await;
        if bytes >= full_bytes - full_bytes / 10 {
            return Ok(false);
        }
        known.full_bytes = Some(full_bytes);
        self.space.bytes_until_check.store(0, Relaxed);
        for member_id in alarmed {
            self.alarm(AlarmAction::Deactivate, member_id).await?;
        }
        Ok(true)
    }

    /// False if the history was already compacted that far. It is sent once, as a second try would
    /// answer before the first is done.
    async fn compact_history(
        &self,
        revision: i64,
        options: CompactionOptions,
    ) -> Result<bool, Failure> {
        let compact = |client: Arc<Client>| {
            let options = options.clone();
            async move { client.kv_client().compact(revision, Some(options)).await }
        };
        match within(CHORE_TIME_MAX, self.members[self.preferred()].ask(compact)).await {
            Ok(_) => Ok(true),
            Err(failure) if failure.kind == Kind::Compacted => Ok(false),
            Err(failure) => Err(failure),
        }
    }

    /// The members that answer, and the size of the largest of their databases.
    async fn survey(&self) -> (Vec<&Member>, i64) {
        let mut asked = Vec::new();
        for member in &self.members {
            asked.push(within(STATUS_TIME_MAX, member.ask(status)));
        }
        let statuses = join_all(asked).await;
        let bytes = statuses.iter().flatten().map(StatusResponse::db_size).max().unwrap_or(0);
        let answering = self.members.iter().zip(statuses).filter(|(_, status)| status.is_ok());
        (answering.map(|(member, _)| member).collect(), bytes)
    }

    /// Gives the ids of the members whose NOSPACE alarm was found or cleared.
    async fn alarm(&self, action: AlarmAction, member_id: u64) -> Result<Vec<u64>, Failure> {
        let request = |client: Arc<Client>| async move {
            let mut options = AlarmOptions::new();
            options.with_member(member_id);
            client.maintenance_client().alarm(action, AlarmType::Nospace, Some(options)).await
        };
        let reply = self.send(Pace::QUICK, request).await.result?;
        Ok(reply.alarms().iter().map(|alarm| alarm.member_id()).collect())
    }
}

async fn status(client: Arc<Client>) -> Result<StatusResponse, etcd_client::Error> {
    client.maintenance_client().status().await
}

async fn within<T>(
    time: Duration,
    work: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    let stalled = |_| Failure::new(Kind::Stalled, "a member of etcd stalled while making room");
    timeout(time, work).await.map_err(stalled)?
}
