//! The backend under test. The main type is [`Fixture`].

use std::{fmt, sync::Arc, time::Duration};

use bytes::Bytes;
use futures::{FutureExt, future::LocalBoxFuture};
use neap_types::describe;
use tokio::time::{Instant, sleep, timeout};

use crate::{Contents, LogName, Storage, StorageError, Version};

/// An empty backend, for one test alone.
pub struct Fixture {
    connect: Box<dyn Fn() -> LocalBoxFuture<'static, Arc<dyn Storage>>>,
    patience: Duration,
}

impl Fixture {
    /// Each call of `connect` opens the same backend anew, as another process would. Whatever
    /// `connect` owns, such as a server or a folder, lasts until the test ends.
    pub fn new<S: Storage, F: Future<Output = S> + 'static>(
        connect: impl Fn() -> F + 'static,
    ) -> Self {
        let connect = move || connect().map(|it| Arc::new(it) as Arc<dyn Storage>).boxed_local();
        Self { connect: Box::new(connect), patience: Duration::from_secs(60) }
    }

    /// How long to wait for any one thing before the test fails (default 60 s).
    #[must_use]
    pub fn patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    pub(super) async fn open(&self, log: &str) -> Log {
        Log { storage: (self.connect)().await, name: log.into(), patience: self.patience }
    }
}

impl fmt::Debug for Fixture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Fixture").field("patience", &self.patience).finish_non_exhaustive()
    }
}

/// One log through one connection. A conflict is `None`, and any other lasting error fails the test.
#[derive(Clone)]
pub(super) struct Log {
    storage: Arc<dyn Storage>,
    name: LogName,
    patience: Duration,
}

impl Log {
    pub(super) fn sibling(&self, name: &str) -> Self {
        Self { name: name.into(), ..self.clone() }
    }

    pub(super) async fn append(&self, expected: u64, record: impl Into<Bytes>) -> Option<u64> {
        let record = record.into();
        let append = || self.storage.append(&self.name, Version(expected), record.clone());
        self.call("an append", append).await.map(|version| version.0)
    }

    pub(super) async fn load(&self) -> Contents {
        let contents = self.call("a load", || self.storage.load(&self.name)).await;
        contents.expect("a load reported a conflict")
    }

    pub(super) async fn compact(&self, through: u64, snapshot: impl Into<Bytes>) -> Option<()> {
        let snapshot = snapshot.into();
        let compact = || self.storage.compact(&self.name, Version(through), snapshot.clone());
        self.call("a compaction", compact).await
    }

    async fn call<T, F: Future<Output = Result<T, StorageError>>>(
        &self,
        what: &str,
        call: impl Fn() -> F,
    ) -> Option<T> {
        let began = Instant::now();
        loop {
            match timeout(self.patience, call()).await {
                Ok(Ok(answer)) => return Some(answer),
                Ok(Err(StorageError::Conflict)) => return None,
                Ok(Err(StorageError::Unavailable(_))) if began.elapsed() < self.patience => {
                    sleep(Duration::from_millis(10)).await;
                }
                Ok(Err(error)) => panic!("{what} failed: {}", describe(&error)),
                Err(_) => panic!("waited {:?} in vain for {what}", self.patience),
            }
        }
    }
}
