//! One client's way to a shared store, on which things go wrong. The main type is [`Flaky`].

use std::{
    fmt,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use async_trait::async_trait;
use futures::stream::BoxStream;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta,
    ObjectStore, ObjectStoreExt, PutMode, PutMultipartOptions, PutOptions, PutPayload, PutResult,
    Result, memory::InMemory, path::Path,
};
use tokio::time::sleep;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Faults {
    /// Of requests that fail, from 0 to 1.
    pub(crate) share: f64,
    pub(crate) delay: Duration,
    pub(crate) is_down: bool,
    pub(crate) is_forbidden: bool,
    /// How far the client's clock is ahead of the store's.
    pub(crate) skew: Duration,
    pub(crate) ignores_if_match: bool,
    pub(crate) ignores_if_none_match: bool,
}

#[derive(Debug)]
pub(crate) struct Flaky {
    store: Arc<InMemory>,
    faults: Mutex<Faults>,
    dice: Mutex<fastrand::Rng>,
    requests: AtomicUsize,
}

impl Flaky {
    pub(crate) fn new(store: &Arc<InMemory>, seed: u64, faults: Faults) -> Arc<Self> {
        let dice = Mutex::new(fastrand::Rng::with_seed(seed));
        Arc::new(Self { store: store.clone(), faults: faults.into(), dice, requests: 0.into() })
    }

    pub(crate) fn set(&self, faults: Faults) {
        *self.faults.lock().unwrap() = faults;
    }

    /// The gets, puts and listings since it was last asked.
    pub(crate) fn take_requests(&self) -> usize {
        self.requests.swap(0, Ordering::Relaxed)
    }

    fn faults(&self) -> Faults {
        *self.faults.lock().unwrap()
    }

    fn roll(&self, sides: u64) -> u64 {
        self.dice.lock().unwrap().u64(..sides)
    }

    /// Lets other requests overtake this one, and says whether it is to fail.
    async fn admit(&self) -> Result<bool> {
        self.requests.fetch_add(1, Ordering::Relaxed);
        let faults = self.faults();
        if !faults.delay.is_zero() {
            sleep(faults.delay).await;
        }
        for _ in 0..self.roll(4) {
            tokio::task::yield_now().await;
        }
        if faults.is_forbidden {
            return Err(Error::PermissionDenied { path: "any".into(), source: "403".into() });
        }
        if faults.is_down {
            return Err(failed("the store is down"));
        }
        Ok(self.dice.lock().unwrap().f64() < faults.share)
    }
}

fn failed(how: &str) -> Error {
    Error::Generic { store: "flaky", source: how.into() }
}

/// Like MinIO, it takes `If-Match` for true when the object is missing.
async fn land(
    store: Arc<InMemory>,
    path: Path,
    payload: PutPayload,
    mut mode: PutMode,
) -> Result<PutResult> {
    if matches!(mode, PutMode::Update(_)) && store.head(&path).await.is_err() {
        mode = PutMode::Create;
    }
    store.put_opts(&path, payload, mode.into()).await
}

#[async_trait]
impl ObjectStore for Flaky {
    async fn put_opts(
        &self,
        path: &Path,
        payload: PutPayload,
        options: PutOptions,
    ) -> Result<PutResult> {
        let is_faulty = self.admit().await?;
        let mode = match options.mode {
            PutMode::Create if self.faults().ignores_if_none_match => PutMode::Overwrite,
            PutMode::Update(_) if self.faults().ignores_if_match => PutMode::Overwrite,
            mode => mode,
        };
        let write = || land(self.store.clone(), path.clone(), payload.clone(), mode.clone());
        if !is_faulty {
            return write().await;
        }
        match self.roll(5) {
            0 => Err(failed("503")),
            1 => Err(Error::AlreadyExists { path: path.to_string(), source: "409".into() }),
            2 => write().await.and(Err(failed("the reply is lost"))),
            // The reply is lost, and the client tries again by itself.
            3 => write().await.and(write().await),
            _ => {
                let (lateness, write) = (Duration::from_millis(self.roll(20)), write());
                tokio::spawn(async move {
                    sleep(lateness).await;
                    write.await
                });
                Err(failed("the write is still on its way"))
            }
        }
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        if self.admit().await? {
            return Err(failed("503"));
        }
        let mut reply = self.store.get_opts(path, options).await?;
        reply.meta.last_modified -= self.faults().skew;
        Ok(reply)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        if self.admit().await? {
            return Err(failed("503"));
        }
        self.store.list_with_delimiter(prefix).await
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.store.list(prefix)
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        self.store.delete_stream(paths)
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        self.store.put_multipart_opts(path, options).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.store.copy_opts(from, to, options).await
    }
}

impl fmt::Display for Flaky {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Flaky")
    }
}
