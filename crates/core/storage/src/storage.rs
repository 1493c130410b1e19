//! The [`Storage`] trait: a set of named, versioned logs.

use std::{
    fmt::{self, Debug},
    sync::Arc,
};

use async_trait::async_trait;
use bytes::Bytes;
use neap_types::Cause;

/// A set of named, versioned logs. A backend hides its own size limits, and ends a call that gets
/// no answer with an error.
#[async_trait]
pub trait Storage: Debug + Send + Sync + 'static {
    /// Adds one record, atomically and durably, if the log is still at `expected`. An empty log
    /// is at 0, and a success adds 1.
    ///
    /// A stale writer is refused even after the slot it aims at was compacted away.
    async fn append(
        &self,
        log: &LogName,
        expected: Version,
        record: Bytes,
    ) -> Result<Version, StorageError>;

    /// The newest snapshot and every record after it. It holds every append that has succeeded,
    /// and never has a gap, even while `compact` runs.
    async fn load(&self, log: &LogName) -> Result<Contents, StorageError>;

    /// Replaces the records up to `through` with a snapshot. The log's version does not change.
    ///
    /// It does nothing if the log has a snapshot as new, and fails with [`StorageError::Conflict`]
    /// if the log has not reached `through`.
    async fn compact(
        &self,
        log: &LogName,
        through: Version,
        snapshot: Bytes,
    ) -> Result<(), StorageError>;
}

/// Names a log within one [`Storage`]. Any text will do.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LogName(Arc<str>);

impl LogName {
    /// The name as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<&str> for LogName {
    fn from(name: &str) -> Self {
        Self(name.into())
    }
}

impl fmt::Display for LogName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// How many records a log has ever had. The record that brought a log to version 3 is record 3.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version(pub u64);

impl Version {
    /// The version after one more record.
    #[must_use]
    pub const fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.0)
    }
}

/// Stands in for a log's first records.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Snapshot {
    /// The last record that it replaces.
    pub through: Version,
    /// What `compact` was given.
    pub bytes: Bytes,
}

/// A whole log.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Contents {
    /// The newest snapshot.
    pub snapshot: Option<Snapshot>,
    /// Every record after the snapshot, oldest first.
    pub records: Vec<Bytes>,
}

impl Contents {
    /// The version that the records follow.
    pub fn base(&self) -> Version {
        self.snapshot.as_ref().map_or(Version(0), |snapshot| snapshot.through)
    }

    /// The log's version.
    pub fn version(&self) -> Version {
        Version(self.base().0 + self.records.len() as u64)
    }
}

/// A failed call, sorted by what the caller should do next.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StorageError {
    /// The log is at another version, and this call wrote nothing.
    #[error("the log is at another version")]
    Conflict,
    /// This call wrote nothing. Try later.
    #[error("the storage is unavailable")]
    Unavailable(#[source] Cause),
    /// The write may have landed, or still may.
    #[error("the storage did not confirm a write")]
    OutcomeUnknown(#[source] Cause),
    /// What is stored cannot be read as a log, and trying again will not help.
    #[error("the storage is unreadable")]
    Unreadable(#[source] Cause),
    /// This call wrote nothing, and trying again will not help until somebody acts.
    #[error("the storage refuses the request")]
    Refused(#[source] Cause),
}
