//! [`Crew`]: what the threads of one pass share, and how they wait.

use std::pin::pin;
use std::sync::Arc;
use std::thread;

use arrow::datatypes::SchemaRef;
use futures::FutureExt;
use futures::channel::oneshot;
use futures::future::{Either, Shared, select};
use tokio::runtime::{self, Handle, Runtime};

use super::stats::Meters;
use crate::buffers::Buffers;
use crate::{Error, Result};

/// Enough to decrypt several gigabytes a second.
const STORE_THREADS_MAX: usize = 8;

#[derive(Clone)]
pub(super) struct Crew {
    pub(super) schema: SchemaRef,
    pub(super) buffers: Buffers,
    pub(super) meters: Arc<Meters>,
    pub(super) threads: usize,
    pub(super) runtime: Option<Handle>,
    pub(super) owned: Option<Arc<OwnRuntime>>,
    pub(super) consumer_gone: Shared<oneshot::Receiver<()>>,
}

/// Requests go on while the consumer computes, whatever runtime that has. It ends with the last thread.
pub(super) struct OwnRuntime(Option<Runtime>);

impl Drop for OwnRuntime {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}

impl Crew {
    pub(super) fn with_own_runtime(mut self) -> Result<Self> {
        let threads = self.threads.min(STORE_THREADS_MAX);
        let runtime = runtime::Builder::new_multi_thread()
            .worker_threads(threads)
            .max_blocking_threads(2 * STORE_THREADS_MAX)
            .thread_name("neap-fetch")
            .enable_all()
            .build()
            .map_err(|cause| Error::io("start the threads that fetch", &cause))?;
        self.runtime = Some(runtime.handle().clone());
        self.owned = Some(Arc::new(OwnRuntime(Some(runtime))));
        Ok(self)
    }

    /// Runs `work` on `count` threads.
    pub(super) fn start(count: usize, work: impl Fn() + Clone + Send + 'static) -> Result<()> {
        (0..count).try_for_each(|_| {
            let spawned = thread::Builder::new().name("neap-load".to_owned()).spawn(work.clone());
            spawned.map(drop).map_err(|cause| Error::io("start a decoding thread", &cause))
        })
    }

    /// Blocks on a store or a stream, until the consumer goes.
    pub(super) fn wait<T>(&self, request: impl Future<Output = Result<T>>) -> Result<T> {
        let _context = self.runtime.as_ref().map(Handle::enter);
        let first = || {
            futures::executor::block_on(select(self.consumer_gone.clone(), pin!(request)).map(
                |first| match first {
                    Either::Left(_) => Err(Error::failed("the loader was dropped")),
                    Either::Right((reply, _)) => reply,
                },
            ))
        };
        self.meters.fetching.time(first)
    }
}
