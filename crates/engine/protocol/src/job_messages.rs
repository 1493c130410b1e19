//! What a command and the controller say to each other.

use std::{ffi::OsString, fmt, sync::Arc};

use neap_scheduler::{JobKey, JobSpec, JobStatus};
use serde::{Deserialize, Serialize};

/// A job, and the command that waits for it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AttachRequest {
    /// The sender's [`PROTOCOL`](crate::PROTOCOL).
    pub protocol: u32,
    /// The same for every request of one command, so that it finds its job under a new leader.
    pub key: JobKey,
    /// The work.
    pub spec: JobSpec,
    /// What the tasks start with.
    pub environment: Environment,
    /// Bounds the local pool while the command is attached.
    pub workers: Option<WorkerRange>,
}

/// Environment variables. They may be secret, so they are never journalled and never show in `Debug`.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Environment(pub Arc<[(OsString, OsString)]>);

impl fmt::Debug for Environment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Environment({} variables)", self.0.len())
    }
}

/// The fewest and the most workers, both included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WorkerRange {
    /// Kept even when idle.
    pub min: u32,
    /// Never exceeded.
    pub max: u32,
}

impl fmt::Display for WorkerRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}..{}", self.min, self.max)
    }
}

/// How an attached job is doing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobUpdate {
    /// What the request led to.
    pub attached: Attached,
    /// The job.
    pub status: JobStatus,
    /// The whole fleet.
    pub workers: WorkerCounts,
    /// What holds the fleet or the journal back, if anything does.
    pub problem: Option<String>,
    /// Whether this is the last update.
    pub settled: bool,
}

/// What an [`AttachRequest`] led to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Attached {
    /// A new job.
    New,
    /// An unfinished or failed job goes on.
    Resumed,
    /// Another command is already waiting for the same work.
    Joined,
}

/// The fleet's machines by how far they are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct WorkerCounts {
    /// Wanted, and not yet taking work.
    pub starting: u32,
    /// Taking work.
    pub running: u32,
    /// Being ended.
    pub stopping: u32,
}
