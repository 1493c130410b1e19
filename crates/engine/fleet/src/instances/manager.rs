//! The only writer of the records. The main type is [`InstanceManager`].

use std::{
    fmt,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use futures::FutureExt;
use neap_storage::{Journal, JournalError, JournalOptions, Storage, replay};
use neap_types::Clock;
use tokio::{
    sync::{mpsc, oneshot, watch},
    task::JoinHandle,
};

use super::{Batch, Entry, Records, Update, UpdateError};

const LOG: &str = "fleet";

type Subscriber = Box<dyn FnMut(&Batch) + Send>;

/// Keeps the [`Records`] in the log `fleet`. Readers and subscribers see only what is durable.
pub struct InstanceManager {
    shared: Arc<Shared>,
    proposals: mpsc::Sender<Proposal>,
    task: JoinHandle<()>,
}

struct Shared {
    storage: Arc<dyn Storage>,
    journal: Journal<Records>,
    clock: Clock,
    records: watch::Sender<Arc<Records>>,
    subscribers: Mutex<Vec<Subscriber>>,
}

struct Proposal {
    expected: u64,
    updates: Vec<Update>,
    entries: Vec<Entry>,
    answer: oneshot::Sender<Result<u64, UpdateError>>,
}

impl InstanceManager {
    /// Takes the log over, so that its previous manager can write no more.
    pub async fn take_over(
        storage: Arc<dyn Storage>,
        options: JournalOptions,
        clock: Clock,
    ) -> Result<Self, JournalError> {
        let (journal, records) = Journal::take_over(storage.clone(), LOG.into(), options).await?;
        let records = watch::Sender::new(Arc::new(records));
        let subscribers = Mutex::default();
        let shared = Arc::new(Shared { storage, journal, clock, records, subscribers });
        let (proposals, queue) = mpsc::channel(1);
        Ok(Self { task: tokio::spawn(shared.clone().serve(queue)), shared, proposals })
    }

    /// Reads the committed records without disturbing their manager.
    pub async fn inspect(storage: &dyn Storage) -> Result<Records, JournalError> {
        replay(storage, &LOG.into()).await
    }

    /// The instances and their version.
    pub fn read(&self) -> Arc<Records> {
        self.shared.records.borrow().clone()
    }

    /// Commits all of `updates` or none, if the records are still at `expected`, and gives the new
    /// version. Each update sees those before it. If this is cancelled, they may still be committed.
    pub async fn update(&self, expected: u64, updates: Vec<Update>) -> Result<u64, UpdateError> {
        self.update_with_books(expected, updates, Vec::new()).await
    }

    pub(crate) async fn update_with_books(
        &self,
        expected: u64,
        updates: Vec<Update>,
        entries: Vec<Entry>,
    ) -> Result<u64, UpdateError> {
        let (answer, answered) = oneshot::channel();
        let proposal = Proposal { expected, updates, entries, answer };
        self.proposals.send(proposal).await.map_err(|_| UpdateError::Crashed)?;
        answered.await.map_err(|_| UpdateError::Crashed)?
    }

    /// Calls `subscriber` with each later batch: once, in order, and after its commit.
    ///
    /// It holds up the next batch, so it should only take a note or wake a task. It may read the
    /// records, but must not subscribe.
    pub fn subscribe(&self, subscriber: impl FnMut(&Batch) + Send + 'static) {
        self.shared.subscribers().push(Box::new(subscriber));
    }

    /// Waits until the log can be written no more, and says why. Safe to cancel.
    pub async fn stopped(&self) -> JournalError {
        self.shared.journal.stopped().await
    }

    /// The storage's last error, while a write is being retried.
    pub fn trouble(&self) -> Option<String> {
        self.shared.journal.trouble()
    }
}

impl Shared {
    /// A task of its own, so that a caller who gives up cannot leave a batch logged but not applied.
    async fn serve(self: Arc<Self>, mut queue: mpsc::Receiver<Proposal>) {
        while let Some(Proposal { expected, updates, entries, answer }) = queue.recv().await {
            let _ = answer.send(self.commit(expected, updates, entries).await);
        }
    }

    async fn commit(
        &self,
        expected: u64,
        updates: Vec<Update>,
        entries: Vec<Entry>,
    ) -> Result<u64, UpdateError> {
        let records = self.records.borrow().clone();
        if records.version() != expected {
            return Err(UpdateError::VersionMismatch { expected, found: records.version() });
        }
        if let Some(error) = self.journal.stopped().now_or_never() {
            return Err(self.explain(error, expected).await);
        }
        let (next, batch) = records.after(updates, entries, self.clock.now())?;
        if let Err(error) = self.journal.durable(self.journal.record([&batch])).await {
            return Err(self.explain(error, expected).await);
        }
        self.records.send_replace(Arc::new(next));
        self.subscribers().iter_mut().for_each(|subscriber| subscriber(&batch));
        Ok(batch.stamp.version)
    }

    /// Tells a race that was lost from a write that failed while the version stood still.
    async fn explain(&self, error: JournalError, expected: u64) -> UpdateError {
        if matches!(error, JournalError::Fenced { .. })
            && let Ok(records) = InstanceManager::inspect(&*self.storage).await
            && records.version() != expected
        {
            return UpdateError::VersionMismatch { expected, found: records.version() };
        }
        error.into()
    }

    fn subscribers(&self) -> MutexGuard<'_, Vec<Subscriber>> {
        self.subscribers.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for InstanceManager {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl fmt::Debug for InstanceManager {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("InstanceManager").field("version", &self.read().version()).finish()
    }
}
