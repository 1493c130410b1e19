//! Finds out whether a store honours conditional writes. Some accept them and ignore the condition.

use std::time::Duration;

use bytes::Bytes;
use neap_types::describe;
use object_store::{Error, PutMode, path::Path};

use crate::{
    failure::is_turned_away,
    requests::{Requests, within},
    retry::patiently,
};

/// With the clean-up, this stays under the 10 s that a probe promises.
const CHECK_TIME_MAX: Duration = Duration::from_secs(7);
const CLEAN_UP_TIME_MAX: Duration = Duration::from_millis(2500);

/// Why a store cannot be trusted with state.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ProbeError {
    /// The store failed, refused a request, or gave no answer in time.
    #[error("cannot write to the store")]
    Store(#[from] Error),
    /// The store took a write whose condition was false, or has no conditional writes.
    #[error(
        "the store does not honour conditional writes (If-Match and If-None-Match), so two \
         leaders could overwrite each other; keep the state in a store that does, such as S3 or \
         a recent MinIO, or in etcd"
    )]
    IgnoresConditions,
}

/// `path` must be this probe's alone.
pub(crate) async fn probe(requests: &Requests, path: &Path) -> Result<(), ProbeError> {
    let verdict = match within(CHECK_TIME_MAX, check(requests, path)).await {
        Err(ProbeError::Store(Error::NotImplemented { .. } | Error::NotSupported { .. })) => {
            Err(ProbeError::IgnoresConditions)
        }
        verdict => verdict,
    };
    let delete = || requests.delete(vec![path.clone()]);
    if matches!(verdict, Err(ProbeError::Store(_))) {
        // There is probably nothing to delete, and the user is waiting for the error.
        let _ = within(CLEAN_UP_TIME_MAX, delete()).await;
    } else if let Err(error) = within(CLEAN_UP_TIME_MAX, patiently(delete)).await {
        tracing::warn!("cannot delete `{path}`: {}", describe(&error));
    }
    verdict
}

/// `If-Match` on a missing object is left out: MinIO accepts it, and nothing here relies on it.
async fn check(requests: &Requests, path: &Path) -> Result<(), ProbeError> {
    let first = patiently(|| write(requests, path, "created", PutMode::Create)).await?;
    expect_turned_away(requests, path, PutMode::Create).await?;
    patiently(|| write(requests, path, "replaced", first.clone())).await?;
    expect_turned_away(requests, path, first).await
}

/// Also succeeds if an earlier try of the same write has landed.
async fn write(
    requests: &Requests,
    path: &Path,
    text: &'static str,
    mode: PutMode,
) -> Result<PutMode, Error> {
    match requests.put(path, Bytes::from(text), mode).await {
        Err(error) if is_turned_away(&error) => {
            let landed = requests.get(path).await?.filter(|object| object.bytes == text);
            landed.map(|object| object.unchanged).ok_or(error)
        }
        outcome => outcome,
    }
}

async fn expect_turned_away(
    requests: &Requests,
    path: &Path,
    mode: PutMode,
) -> Result<(), ProbeError> {
    let mode = &mode;
    let is_taken = patiently(|| async move {
        match requests.put(path, Bytes::from("unwanted"), mode.clone()).await {
            Ok(_) => Ok(true),
            Err(error) if is_turned_away(&error) => Ok(false),
            Err(error) => Err(error),
        }
    });
    if is_taken.await? { Err(ProbeError::IgnoresConditions) } else { Ok(()) }
}
