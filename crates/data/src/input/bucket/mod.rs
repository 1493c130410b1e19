//! [`Bucket`]: a place in the store that a URL names.

mod address;
#[cfg(feature = "aws")]
mod aws;
mod clients;
mod transfer;
#[cfg(any(feature = "aws", feature = "azure", feature = "gcp"))]
mod transport;
mod trouble;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use object_store::ObjectStore;
use object_store::path::Path as StorePath;
use tokio::time::{Instant, sleep};

use super::paths::split_scheme;
use crate::{Error, Result};
pub(super) use address::Address;
pub(super) use address::without_log_in;
use clients::Client;
use trouble::Trouble;

/// How long work that is under way waits for a store to come back.
const OUTAGE_MAX: Duration = Duration::from_secs(120);
const OUTAGE_PAUSE: Duration = Duration::from_millis(500);
/// What S3, GCS and Azure allow.
const KEY_BYTES_MAX: usize = 1024;

/// A place in the store that a URL such as `s3://BUCKET/PREFIX` names. It displays as that URL.
#[derive(Debug, Clone)]
pub struct Bucket {
    address: Address,
    client: Arc<Client>,
}

impl Bucket {
    /// Whether `text` is a URL other than `file://`, and so no local path.
    pub fn is_url(text: &str) -> bool {
        split_scheme(text).is_some_and(|(scheme, _)| !scheme.eq_ignore_ascii_case("file"))
    }

    /// The one spelling of a URL, which is also how its place displays. It needs no credentials.
    pub fn normalize(url: &str) -> Result<String> {
        Ok(Address::parse(url).map_err(|error| error.at(without_log_in(url)))?.to_string())
    }

    /// Takes the endpoint and the credentials from the environment. It makes no request.
    ///
    /// A request that fails for a passing reason is sent again for some seconds, so a conditional
    /// write may be turned away by its own first try.
    pub fn open(url: &str) -> Result<Self> {
        Self::connect(url, true).map_err(|error| error.at(without_log_in(url)))
    }

    /// As [`open`](Self::open), for a caller that repeats failed requests itself.
    pub fn open_without_retries(url: &str) -> Result<Self> {
        Self::connect(url, false).map_err(|error| error.at(without_log_in(url)))
    }

    /// Leaves it to the caller to name the place in an error.
    pub(super) fn connect(url: &str, with_retries: bool) -> Result<Self> {
        let address = Address::parse(url)?;
        Ok(Self { client: clients::get(&address, with_retries)?, address })
    }

    /// The whole bucket.
    pub fn store(&self) -> &Arc<dyn ObjectStore> {
        &self.client.store
    }

    /// The place within it.
    pub fn path(&self) -> &StorePath {
        &self.address.path
    }

    /// Where `name` lies below the place. It may have folders.
    pub fn join(&self, name: &str) -> Result<StorePath> {
        let key = StorePath::parse(format!("{}/{name}", self.path())).ok();
        key.filter(|key| key.as_ref().len() <= KEY_BYTES_MAX).ok_or_else(|| {
            Error::refused(format!(
                "{name:?} cannot be a name in a bucket, whose keys have at most {KEY_BYTES_MAX} \
                 bytes and no control characters; rename it"
            ))
        })
    }

    /// The cause of a failed request and its remedy, in one sentence.
    pub fn explain(&self, error: &object_store::Error) -> String {
        Trouble::of(error).explain(&self.address, &self.client)
    }

    /// The same as an error, which also says whether the trouble [may pass](Error::is_transient).
    pub fn error(&self, error: &object_store::Error) -> Error {
        let trouble = Trouble::of(error);
        let message = trouble.explain(&self.address, &self.client);
        if trouble.may_pass() { Error::transient(message) } else { Error::refused(message) }
    }

    /// Repeats `work` for as long as it fails for a passing reason, up to two minutes.
    pub async fn patiently<T, F: Future<Output = Result<T>>>(
        mut work: impl FnMut() -> F,
    ) -> Result<T> {
        let mut failing_since = None;
        loop {
            match work().await {
                Err(error)
                    if error.is_transient()
                        && failing_since.get_or_insert_with(Instant::now).elapsed()
                            < OUTAGE_MAX => {}
                outcome => return outcome,
            }
            sleep(OUTAGE_PAUSE).await;
        }
    }
}

impl fmt::Display for Bucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.address.fmt(f)
    }
}
