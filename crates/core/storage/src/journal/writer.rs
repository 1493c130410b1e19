//! The task that appends a journal's records, one at a time.

use std::{
    hash::{BuildHasher, RandomState},
    marker::PhantomData,
    mem,
    sync::Arc,
    time::Duration,
};

use backon::{ExponentialBuilder, Retryable};
use bytes::Bytes;
use neap_types::{Term, describe};
use tokio::time::Instant;

use super::{
    JournalError, JournalOptions, Shared, State,
    compactor::Compactor,
    frame::{self, Header, Kind},
    replay::{last_term, rebuild},
};
use crate::{Contents, LogName, Storage, StorageError, Version};

pub(super) struct Writer<S> {
    log: PatientLog,
    /// Of the last record written.
    header: Header,
    compactor: Compactor,
    state: PhantomData<fn() -> S>,
}

impl<S: State> Writer<S> {
    pub(super) async fn take_over(
        storage: Arc<dyn Storage>,
        name: LogName,
        options: JournalOptions,
        shared: Arc<Shared>,
    ) -> Result<(Self, S), JournalError> {
        let log = PatientLog { storage, name, patience: options.patience, shared };
        // Only ever compared for equality, so being random does not make a run unrepeatable.
        let writer = RandomState::new().hash_one(());
        loop {
            let contents = log.load().await?;
            let last = last_term::<S>(&log.name, &contents)?;
            let term = options.term.unwrap_or(Term(last.0 + 1));
            if term < last {
                return Err(log.fenced());
            }
            let version = contents.version().next();
            let header = Header { kind: Kind::Takeover, term, writer, version };
            let record = frame::encode::<S>(header, &[]);
            // Replaying comes after the append, to give a busy predecessor less time to win the race.
            if log.append(version, &record).await? {
                let state = rebuild(&log.name, &contents)?;
                let (storage, name) = (log.storage.clone(), log.name.clone());
                let mut compactor = Compactor::new(storage, name, options.snapshot_bytes, contents);
                compactor.committed::<S>(header, record);
                return Ok((Self { log, header, compactor, state: PhantomData }, state));
            }
        }
    }

    pub(super) fn term(&self) -> Term {
        self.header.term
    }

    pub(super) async fn run(mut self) {
        let shared = self.log.shared.clone();
        loop {
            shared.recorded.notified().await;
            let (lines, last) = {
                let mut backlog = shared.backlog();
                (mem::take(&mut backlog.lines), backlog.last)
            };
            if shared.progress().stopped.is_some() {
                return;
            }
            if !lines.is_empty() {
                shared.report(self.commit(&lines).await.map(|()| last));
            }
        }
    }

    async fn commit(&mut self, lines: &[u8]) -> Result<(), JournalError> {
        self.header =
            Header { kind: Kind::Events, version: self.header.version.next(), ..self.header };
        let record = frame::encode::<S>(self.header, lines);
        if !self.log.append(self.header.version, &record).await? {
            return Err(self.log.fenced());
        }
        self.compactor.committed::<S>(self.header, record);
        Ok(())
    }
}

/// One log of a storage, with failures retried and unknown outcomes settled.
struct PatientLog {
    storage: Arc<dyn Storage>,
    name: LogName,
    patience: Duration,
    shared: Arc<Shared>,
}

impl PatientLog {
    fn fenced(&self) -> JournalError {
        JournalError::Fenced { log: self.name.clone() }
    }

    async fn load(&self) -> Result<Contents, JournalError> {
        let loaded = self.retry(|| self.storage.load(&self.name), |_| {}).await;
        loaded.map_err(|error| JournalError::storage(&self.name, error))
    }

    /// Whether `record` became record `version`, or a rival's did.
    async fn append(&self, version: Version, record: &Bytes) -> Result<bool, JournalError> {
        let mut may_have_landed = false;
        let append = || self.storage.append(&self.name, Version(version.0 - 1), record.clone());
        let note = |error: &StorageError| {
            may_have_landed |= matches!(error, StorageError::OutcomeUnknown(_));
        };
        match self.retry(append, note).await {
            Ok(_) => Ok(true),
            Err(StorageError::Conflict) if may_have_landed => {
                // Only a rival compacts past our last confirmed record, so a gone slot is lost too.
                let contents = self.load().await?;
                let index = version.0.checked_sub(contents.base().0 + 1);
                Ok(index.and_then(|index| contents.records.get(index as usize)) == Some(record))
            }
            Err(StorageError::Conflict) => Ok(false),
            Err(error) => Err(JournalError::storage(&self.name, error)),
        }
    }

    async fn retry<T, F: Future<Output = Result<T, StorageError>>>(
        &self,
        call: impl FnMut() -> F,
        mut note: impl FnMut(&StorageError),
    ) -> Result<T, StorageError> {
        let back_off = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(10))
            .with_max_delay(Duration::from_secs(1))
            .without_max_times();
        // The back-off's own limit counts only its pauses, and a call may be slow to fail.
        let began = Instant::now();
        let outcome = call
            .retry(back_off)
            .when(|error| {
                matches!(error, StorageError::Unavailable(_) | StorageError::OutcomeUnknown(_))
                    && began.elapsed() < self.patience
            })
            .notify(|error, _| {
                note(error);
                self.shared.progress().trouble = Some(describe(error));
            })
            .await;
        self.shared.progress().trouble = None;
        outcome
    }
}
