//! [`Cores`]: threads and memory for the computing that opening files takes.

use std::num::NonZero;
use std::sync::{Arc, OnceLock};

use futures::executor::ThreadPool;
use futures::task::SpawnExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::panics::without_panic;
use crate::{Error, Result};

/// Keeps scanning off the async threads. The threads start at first use and end with the last clone.
#[derive(Debug, Clone)]
pub(crate) struct Cores {
    pool: Arc<OnceLock<Result<ThreadPool>>>,
    threads: usize,
    memory: Arc<Semaphore>,
    memory_bytes: u32,
}

pub(crate) fn core_count() -> usize {
    std::thread::available_parallelism().map_or(1, NonZero::get)
}

impl Cores {
    pub(crate) fn new(threads: usize, memory: usize) -> Self {
        let memory_bytes = u32::try_from(memory).unwrap_or(u32::MAX).max(1);
        let memory = Arc::new(Semaphore::new(memory_bytes as usize));
        Self { pool: Arc::default(), threads, memory, memory_bytes }
    }

    pub(crate) fn threads(&self) -> usize {
        self.threads
    }

    /// Starts `work` at once. Dropping the future abandons it, unless it has begun.
    pub(crate) fn run<T, F>(&self, work: F) -> impl Future<Output = Result<T>> + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce() -> Result<T> + Send + 'static,
    {
        let pool = self.pool.get_or_init(|| {
            let pool =
                ThreadPool::builder().pool_size(self.threads).name_prefix("neap-scan").create();
            pool.map_err(|cause| Error::io("start a thread", &cause))
        });
        let started = pool.as_ref().map_err(Error::clone).and_then(|pool| {
            pool.spawn_with_handle(async { without_panic(work) })
                .map_err(|cause| Error::failed(cause.to_string()))
        });
        async { started?.await }
    }

    /// Waits until `bytes` of the memory that all files share are free, or all of it if that is less.
    ///
    /// A future that holds a share must be able to give it back without waiting for another.
    pub(crate) async fn reserve(&self, bytes: u64) -> Option<OwnedSemaphorePermit> {
        let bytes = u32::try_from(bytes).unwrap_or(u32::MAX).min(self.memory_bytes);
        self.memory.clone().acquire_many_owned(bytes).await.ok()
    }
}
