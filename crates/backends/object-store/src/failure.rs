//! What went wrong, and whether trying again can help. The main type is [`Failure`].

use std::{fmt::Display, io, time::Duration};

use neap_coordination::CoordinationError;
use neap_storage::StorageError;
use object_store::{Error, path::Path};

use crate::format::FORMAT;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error(transparent)]
    Store(#[from] Error),
    #[error(
        "the object `{path}` is damaged ({problem}); \
         restore the state from a backup, or start with a new one"
    )]
    Damaged { path: Path, problem: String },
    #[error(
        "the object `{path}` has format {found}, and this program reads up to {}; upgrade it",
        FORMAT
    )]
    TooNew { path: Path, found: u32 },
}

impl Failure {
    pub(crate) fn damaged(path: &Path, problem: impl Display) -> Self {
        Self::Damaged { path: path.clone(), problem: problem.to_string() }
    }
}

/// An error that says whether to try again.
pub(crate) trait Transient {
    /// Whether the same request may work later with nobody doing anything.
    fn is_transient(&self) -> bool;

    /// Whether it came only when a deadline passed.
    fn is_timeout(&self) -> bool;
}

impl Transient for Error {
    fn is_transient(&self) -> bool {
        match self {
            // A missing object is not an error here, so what is not found is the bucket.
            Self::NotFound { .. }
            | Self::PermissionDenied { .. }
            | Self::Unauthenticated { .. }
            | Self::NotImplemented { .. }
            | Self::NotSupported { .. }
            | Self::InvalidPath { .. } => false,
            other => !is_missing_bucket(other) && !is_bad_token(other),
        }
    }

    fn is_timeout(&self) -> bool {
        let Self::Generic { source, .. } = self else { return false };
        source.downcast_ref::<io::Error>().is_some_and(|it| it.kind() == io::ErrorKind::TimedOut)
    }
}

impl Transient for Failure {
    fn is_transient(&self) -> bool {
        matches!(self, Self::Store(error) if error.is_transient())
    }

    fn is_timeout(&self) -> bool {
        matches!(self, Self::Store(error) if error.is_timeout())
    }
}

/// For a call that has not tried to change a head.
impl From<Failure> for StorageError {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Store(error) if error.is_transient() => Self::Unavailable(error.into()),
            Failure::Store(error) => Self::Refused(error.into()),
            unreadable => Self::Unreadable(unreadable.into()),
        }
    }
}

impl From<Failure> for CoordinationError {
    fn from(failure: Failure) -> Self {
        let kind = if failure.is_transient() { Self::Unavailable } else { Self::Refused };
        kind(match failure {
            Failure::Store(error) => error.into(),
            unreadable => unreadable.into(),
        })
    }
}

/// `object_store` reports a missing bucket as a missing object, or even as a failed condition.
/// Only the reply's body, which it quotes, tells them apart.
pub(crate) fn is_missing_bucket(error: &Error) -> bool {
    let text = error.to_string();
    text.contains("<Code>NoSuchBucket</Code>") || text.contains("<Code>ContainerNotFound</Code>")
}

/// S3 answers 400 to these, where other wrong credentials get 403.
fn is_bad_token(error: &Error) -> bool {
    let text = error.to_string();
    text.contains("<Code>ExpiredToken</Code>") || text.contains("<Code>InvalidToken</Code>")
}

/// Whether a write's condition was false, or the write met another (S3's 409).
pub(crate) fn is_turned_away(error: &Error) -> bool {
    matches!(error, Error::AlreadyExists { .. } | Error::Precondition { .. })
        && !is_missing_bucket(error)
}

pub(crate) fn timed_out(after: Duration) -> Error {
    let source = io::Error::new(io::ErrorKind::TimedOut, format!("timed out after {after:.1?}"));
    Error::Generic { store: "bucket", source: source.into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn expired_credentials_are_no_outage() {
        for (code, is_transient) in
            [("ExpiredToken", false), ("InvalidToken", false), ("SlowDown", true)]
        {
            let source = format!("<Error><Code>{code}</Code></Error>").into();
            assert_eq!(
                Error::Generic { store: "S3", source }.is_transient(),
                is_transient,
                "{code}"
            );
        }
    }
}
