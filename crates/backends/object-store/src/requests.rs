//! Single requests to a store, each with a deadline. The main type is [`Requests`].

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::{
    Error, ObjectStore, ObjectStoreExt, PutMode, Result, UpdateVersion, path::Path,
};

use crate::failure::{is_missing_bucket, timed_out};

/// For a request with next to no body.
pub(crate) const ANSWER_TIME_MAX: Duration = Duration::from_secs(5);
/// A body earns time at this rate, which a home connection's upload still beats.
const BYTES_PER_SECOND_MIN: u64 = 256 * 1024;
/// For listing or deleting, which take a request for each thousand keys.
const BULK_TIME_MAX: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub(crate) struct Requests {
    store: Arc<dyn ObjectStore>,
}

pub(crate) struct Object {
    pub(crate) bytes: Bytes,
    /// The condition for replacing just these bytes.
    pub(crate) unchanged: PutMode,
    /// By the store's clock.
    pub(crate) modified: SystemTime,
}

impl Requests {
    pub(crate) fn new(store: Arc<dyn ObjectStore>) -> Self {
        Self { store }
    }

    pub(crate) async fn get(&self, path: &Path) -> Result<Option<Object>> {
        let reply = match within(ANSWER_TIME_MAX, self.store.get(path)).await {
            Err(error @ Error::NotFound { .. }) if !is_missing_bucket(&error) => return Ok(None),
            reply => reply?,
        };
        let meta = reply.meta.clone();
        Ok(Some(Object {
            bytes: within(time_for(meta.size), reply.bytes()).await?,
            unchanged: PutMode::Update(UpdateVersion { e_tag: meta.e_tag, version: meta.version }),
            modified: meta.last_modified.into(),
        }))
    }

    /// Gives the condition for replacing what it wrote.
    ///
    /// Even a failed condition does not show that nothing was written: a client that retries may
    /// have been turned away by its own first try.
    pub(crate) async fn put(&self, path: &Path, bytes: Bytes, mode: PutMode) -> Result<PutMode> {
        let time = time_for(bytes.len() as u64);
        let reply = within(time, self.store.put_opts(path, bytes.into(), mode.into())).await?;
        Ok(PutMode::Update(reply.into()))
    }

    pub(crate) async fn list(&self, folder: &Path) -> Result<Vec<Path>> {
        let listing = within(BULK_TIME_MAX, self.store.list_with_delimiter(Some(folder))).await?;
        Ok(listing.objects.into_iter().map(|object| object.location).collect())
    }

    /// Succeeds for objects that are already gone.
    pub(crate) async fn delete(&self, paths: Vec<Path>) -> Result<()> {
        let mut outcomes = self.store.delete_stream(stream::iter(paths).map(Ok).boxed());
        within(BULK_TIME_MAX, async {
            loop {
                match outcomes.try_next().await {
                    Ok(None) => return Ok(()),
                    Ok(Some(_)) | Err(Error::NotFound { .. }) => {}
                    Err(error) => return Err(error),
                }
            }
        })
        .await
    }
}

/// Fails `work` if it takes longer than `time`.
pub(crate) async fn within<T, E: From<Error>>(
    time: Duration,
    work: impl Future<Output = Result<T, E>>,
) -> Result<T, E> {
    tokio::time::timeout(time, work).await.unwrap_or_else(|_| Err(timed_out(time).into()))
}

fn time_for(bytes: u64) -> Duration {
    ANSWER_TIME_MAX + Duration::from_secs(bytes / BYTES_PER_SECOND_MIN)
}
