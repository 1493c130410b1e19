//! A state kept in memory and written through to a log. The main type is [`Journal`].
//!
//! One append is in flight at a time, and whatever is recorded meanwhile becomes the next record.

mod compactor;
mod error;
mod frame;
mod replay;
mod writer;

use std::{
    fmt,
    marker::PhantomData,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use neap_types::Term;
use serde::{Serialize, de::DeserializeOwned};
use tokio::{sync::Notify, task::JoinHandle};

use crate::{LogName, Storage};
pub use error::JournalError;
pub use replay::replay;
use writer::Writer;

/// What a journal rebuilds by applying events in order.
pub trait State: Default + Serialize + DeserializeOwned + Send + 'static {
    /// A fact already decided. Applying it must not depend on a policy, a clock or chance.
    type Event: Serialize + DeserializeOwned + Send;

    /// The version of the stored form of this state and its events. Raise it when an older
    /// program would misread them; that program then refuses the log.
    const FORMAT: u16;

    /// Changes the state as the event says.
    fn apply(&mut self, event: &Self::Event);
}

/// Counts the events recorded through one [`Journal`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position(u64);

/// How a journal takes over and keeps its log.
#[derive(Clone, Debug)]
pub struct JournalOptions {
    term: Option<Term>,
    snapshot_bytes: usize,
    patience: Duration,
}

impl Default for JournalOptions {
    fn default() -> Self {
        Self { term: None, snapshot_bytes: 1 << 20, patience: Duration::from_secs(30) }
    }
}

impl JournalOptions {
    /// Takes over for an elected leader. Without this, the term is the one after the log's.
    #[must_use]
    pub fn term(self, term: Term) -> Self {
        Self { term: Some(term), ..self }
    }

    /// Snapshots once the records outweigh both this (default 1 MiB) and the last snapshot.
    #[must_use]
    pub fn snapshot_bytes(self, snapshot_bytes: usize) -> Self {
        Self { snapshot_bytes, ..self }
    }

    /// How long to keep trying a storage that fails before the journal stops (default 30 s).
    #[must_use]
    pub fn patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }
}

/// The only writer of a log, until another takes it over.
///
/// The caller applies each event to its own state, records it here, and holds back whatever
/// depends on it until [`Journal::durable`] says so. Dropping the journal is like a crash: events
/// that are not yet durable may or may not be kept, but only ever as a prefix.
pub struct Journal<S> {
    shared: Arc<Shared>,
    term: Term,
    task: JoinHandle<()>,
    state: PhantomData<fn() -> S>,
}

#[derive(Default)]
struct Shared {
    backlog: Mutex<Backlog>,
    recorded: Notify,
    progress: Mutex<Progress>,
    /// Not a `watch` channel: that wakes its receivers in a random order, so a run would not repeat.
    progressed: Notify,
}

impl Shared {
    fn backlog(&self) -> MutexGuard<'_, Backlog> {
        self.backlog.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn progress(&self) -> MutexGuard<'_, Progress> {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Tells the waiters that a position is durable, or that no later one will be.
    fn report(&self, outcome: Result<Position, JournalError>) {
        match outcome {
            Ok(position) => self.progress().durable = position,
            Err(error) => self.progress().stopped = Some(error),
        }
        self.progressed.notify_waiters();
    }
}

/// The events of the next record, as lines of JSON.
#[derive(Default)]
struct Backlog {
    lines: Vec<u8>,
    last: Position,
}

#[derive(Default)]
struct Progress {
    durable: Position,
    stopped: Option<JournalError>,
    trouble: Option<String>,
}

impl<S: State> Journal<S> {
    /// Past this the caller should take no new input, which bounds memory while a storage is slow.
    const BACKLOG_BYTES_MAX: usize = 4 << 20;

    /// Appends a takeover record, so that the previous writer's next append fails, and gives the
    /// state up to that record.
    ///
    /// Fails with [`JournalError::Fenced`] if a higher term has written to the log.
    pub async fn take_over(
        storage: Arc<dyn Storage>,
        log: LogName,
        options: JournalOptions,
    ) -> Result<(Self, S), JournalError> {
        let shared = Arc::new(Shared::default());
        let (writer, state) = Writer::<S>::take_over(storage, log, options, shared.clone()).await?;
        let term = writer.term();
        Ok((Self { shared, term, task: tokio::spawn(writer.run()), state: PhantomData }, state))
    }

    /// The term that this journal writes under.
    pub fn term(&self) -> Term {
        self.term
    }

    /// Queues events, all for the same record, and gives the position of the last. Never waits.
    pub fn record<'a>(&self, events: impl IntoIterator<Item = &'a S::Event>) -> Position {
        let mut backlog = self.shared.backlog();
        let (start, before) = (backlog.lines.len(), backlog.last);
        for event in events {
            backlog.last.0 += 1;
            if let Err(error) = serde_json::to_writer(&mut backlog.lines, event) {
                // The caller has applied an event that the log will lack, so nothing may follow it.
                backlog.lines.truncate(start);
                self.shared.report(Err(JournalError::Unencodable(Arc::new(error))));
                break;
            }
            backlog.lines.push(b'\n');
        }
        if backlog.last > before {
            self.shared.recorded.notify_one();
        }
        backlog.last
    }

    /// The position of the last event recorded.
    pub fn recorded(&self) -> Position {
        self.shared.backlog().last
    }

    /// Whether so much waits to be written that the caller should take no new input.
    pub fn is_backlogged(&self) -> bool {
        self.shared.backlog().lines.len() > Self::BACKLOG_BYTES_MAX
    }

    /// Waits until `position` is durable, and gives the last position that is. Safe to cancel.
    pub async fn durable(&self, position: Position) -> Result<Position, JournalError> {
        self.wait_for(|progress| match &progress.stopped {
            _ if progress.durable >= position => Some(Ok(progress.durable)),
            stopped => stopped.clone().map(Err),
        })
        .await
    }

    /// Waits until the journal can write no more, and says why. Safe to cancel.
    pub async fn stopped(&self) -> JournalError {
        self.wait_for(|progress| progress.stopped.clone()).await
    }

    /// The storage's last error, while an append is being retried.
    pub fn trouble(&self) -> Option<String> {
        self.shared.progress().trouble.clone()
    }

    async fn wait_for<T>(&self, answer: impl Fn(&Progress) -> Option<T>) -> T {
        loop {
            let progressed = self.shared.progressed.notified();
            if let Some(answer) = answer(&self.shared.progress()) {
                return answer;
            }
            progressed.await;
        }
    }
}

impl<S> Drop for Journal<S> {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl<S> fmt::Debug for Journal<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Journal").field("term", &self.term).finish_non_exhaustive()
    }
}
