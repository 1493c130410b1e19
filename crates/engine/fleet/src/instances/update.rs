//! Changes to the records, and why one can be refused. The main type is [`Update`].

use std::sync::Arc;

use neap_storage::JournalError;
use neap_types::{AgentId, MachineId, OfferingId, RequestId};
use serde::{Deserialize, Serialize};

use super::{Entry, InstanceId, Kind, Stamp, Status};

/// A move to the [`Status`] of the same name, with the facts that it brings.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
#[allow(missing_docs, reason = "`Status` and `Instance` describe the same names")]
pub enum Change {
    Queued { offering: OfferingId },
    Requested { request: RequestId, offering: OfferingId },
    Allocated { machine: MachineId, offering: OfferingId, kind: Kind },
    Installing,
    Running { agent: AgentId },
    StopRequested,
    Draining,
    Stopped,
    AllocationTimedOut,
    InstallFailed,
    Terminating { machine: MachineId },
    TerminationFailed,
    Terminated,
    AllocationFailed,
}

impl Change {
    /// The status that it leads to.
    pub fn status(&self) -> Status {
        match self {
            Self::Queued { .. } => Status::Queued,
            Self::Requested { .. } => Status::Requested,
            Self::Allocated { .. } => Status::Allocated,
            Self::Installing => Status::Installing,
            Self::Running { .. } => Status::Running,
            Self::StopRequested => Status::StopRequested,
            Self::Draining => Status::Draining,
            Self::Stopped => Status::Stopped,
            Self::AllocationTimedOut => Status::AllocationTimedOut,
            Self::InstallFailed => Status::InstallFailed,
            Self::Terminating { .. } => Status::Terminating,
            Self::TerminationFailed => Status::TerminationFailed,
            Self::Terminated => Status::Terminated,
            Self::AllocationFailed => Status::AllocationFailed,
        }
    }

    pub(crate) fn machine(&self) -> Option<&MachineId> {
        match self {
            Self::Allocated { machine, .. } | Self::Terminating { machine } => Some(machine),
            _ => None,
        }
    }
}

/// One move of one instance.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Update {
    /// The instance that moves.
    pub instance: InstanceId,
    /// Where it moves to.
    pub change: Change,
    /// Why, for its history.
    pub reason: Arc<str>,
    /// Whether this makes the instance.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub insert: bool,
}

impl Update {
    /// Moves an instance that is on record.
    pub fn new(instance: InstanceId, change: Change, reason: impl Into<Arc<str>>) -> Self {
        Self { instance, change, reason: reason.into(), insert: false }
    }

    /// Makes an instance, which must start as queued, allocated or terminating.
    pub fn insert(instance: InstanceId, change: Change, reason: impl Into<Arc<str>>) -> Self {
        Self { insert: true, ..Self::new(instance, change, reason) }
    }
}

/// Updates that were committed together.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Batch {
    /// Its time, and the version that it brought the records to.
    pub stamp: Stamp,
    /// In the order in which they were applied.
    pub updates: Vec<Update>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) entries: Vec<Entry>,
}

/// Why a batch was not accepted.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum UpdateError {
    /// The records have changed since they were read.
    #[error("the records are at version {found}, not {expected}")]
    VersionMismatch {
        /// The version that the batch named.
        expected: u64,
        /// The version that the records have.
        found: u64,
    },
    /// The life cycle has no such move.
    #[error("instance {instance} cannot move from {from:?} to {to:?}")]
    IllegalMove {
        /// The instance that was to move.
        instance: InstanceId,
        /// The status that it has.
        from: Status,
        /// The status that it was to take.
        to: Status,
    },
    /// The instance is not on record, and the update is not an insert.
    #[error("instance {0} is not on record")]
    UnknownInstance(InstanceId),
    /// An insert names an instance that is on record.
    #[error("instance {0} is already on record")]
    AlreadyExists(InstanceId),
    /// An insert is in a status that no instance starts in.
    #[error("instance {0} cannot start as {1:?}")]
    IllegalInsert(InstanceId, Status),
    /// The update names a machine that is not the instance's.
    #[error("instance {0} does not have the machine {1}")]
    WrongMachine(InstanceId, MachineId),
    /// An earlier batch made this launch, and its arguments must never change.
    #[error("the launch {0} is already under way")]
    RequestInUse(RequestId),
    /// A provider could not take this id as its token.
    #[error("a request id must be 1 to 64 ASCII characters, and `{0}` is not")]
    BadRequestId(RequestId),
    /// The write failed, and this manager can write no more.
    #[error(transparent)]
    Journal(#[from] JournalError),
    /// A subscriber panicked, and this manager can write no more.
    #[error("the instance manager has crashed")]
    Crashed,
}
