//! One election, kept in one object. The main type is [`Election`].

mod campaign;
mod lease;
mod reign;
mod sighting;

use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use bytes::Bytes;
use neap_coordination::Leader;
use neap_types::describe;
use object_store::{PutMode, path::Path};
use tokio::{
    sync::Notify,
    time::{Instant, timeout},
};

use crate::{
    failure::{Failure, Transient},
    requests::{ANSWER_TIME_MAX, Requests, within},
    retry::patiently,
};
use lease::Lease;
pub(crate) use lease::Timing;
use sighting::{Sighting, StoredLease};

/// Callers that ask within this time of a read share its answer.
const REUSE_TIME_MAX: Duration = Duration::from_millis(100);

pub(crate) struct Election {
    requests: Requests,
    path: Path,
    memory: Mutex<Memory>,
    /// Held during a read that others may share.
    looking: tokio::sync::Mutex<()>,
    /// Tells this connection's waiters of its own writes, sooner than their next poll.
    written: Notify,
}

#[derive(Default)]
struct Memory {
    sighting: Option<Sighting>,
    /// A write has failed since the sighting, so that is probably out of date.
    is_in_doubt: bool,
    /// Counts this connection's writes. A read that one of them overtook is thrown away.
    writes: u64,
}

impl Election {
    pub(crate) fn new(requests: Requests, path: Path) -> Self {
        let (memory, looking) = Default::default();
        Self { requests, path, memory, looking, written: Notify::new() }
    }

    pub(crate) async fn leader(&self) -> Result<Option<Leader>, Failure> {
        Ok(patiently(|| self.look()).await?.leader())
    }

    pub(crate) async fn watch(
        &self,
        known: Option<&Leader>,
        timing: Timing,
    ) -> Result<Option<Leader>, Failure> {
        let sighting = self.wait_for(timing, |it| it.leader().as_ref() != known).await?;
        Ok(sighting.leader())
    }

    /// Polls until the lease is as wanted, through any failure that may pass.
    async fn wait_for(
        &self,
        timing: Timing,
        is_wanted: impl Fn(&Sighting) -> bool,
    ) -> Result<Sighting, Failure> {
        loop {
            let written = self.written.notified();
            match self.look().await {
                Ok(sighting) if is_wanted(&sighting) => return Ok(sighting),
                Ok(_) => {}
                Err(failure) if failure.is_transient() => {
                    tracing::debug!("cannot read `{}`: {}", self.path, describe(&failure));
                }
                Err(failure) => return Err(failure),
            }
            let _ = timeout(timing.poll_interval(), written).await;
        }
    }

    /// The lease as it was a moment ago, and never older than this connection's last write.
    async fn look(&self) -> Result<Sighting, Failure> {
        let called = Instant::now();
        within(ANSWER_TIME_MAX, async {
            let _turn = self.looking.lock().await;
            loop {
                let writes = {
                    let memory = self.memory();
                    if let Some(sighting) = &memory.sighting
                        && !memory.is_in_doubt
                        && sighting.checked + REUSE_TIME_MAX > called
                    {
                        return Ok(sighting.clone());
                    }
                    memory.writes
                };
                let asked = Instant::now();
                let stored = self.read().await?;
                let mut memory = self.memory();
                if memory.writes == writes {
                    let sighting = Sighting::read(stored, asked, memory.sighting.as_ref());
                    memory.is_in_doubt = false;
                    return Ok(memory.sighting.insert(sighting).clone());
                }
            }
        })
        .await
    }

    async fn read(&self) -> Result<StoredLease, Failure> {
        Ok(match self.requests.get(&self.path).await? {
            Some(object) => StoredLease {
                lease: Lease::decode(&self.path, &object.bytes)?,
                bytes: object.bytes,
                unchanged: object.unchanged,
                modified: Some(object.modified),
            },
            None => StoredLease {
                lease: Lease::default(),
                bytes: Bytes::new(),
                unchanged: PutMode::Create,
                modified: None,
            },
        })
    }

    /// Gives the condition for replacing what it wrote.
    async fn write(&self, lease: Lease, condition: PutMode) -> Result<PutMode, Failure> {
        let bytes = lease.encode();
        let outcome = self.requests.put(&self.path, bytes.clone(), condition).await;
        let mut memory = self.memory();
        memory.writes += 1;
        memory.is_in_doubt = outcome.is_err();
        let unchanged = outcome?;
        let stored = StoredLease { lease, bytes, unchanged: unchanged.clone(), modified: None };
        memory.sighting = Some(Sighting::written(stored));
        self.written.notify_waiters();
        Ok(unchanged)
    }

    fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
