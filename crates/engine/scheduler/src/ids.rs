//! Names for jobs and their parts.

use std::{fmt, num::ParseIntError, ops::RangeInclusive, str::FromStr};

use neap_types::AccountId;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// Numbers the jobs of one state, from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct JobId(pub u64);

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl JobId {
    /// The name under which the fleet charges it.
    pub fn account(self) -> AccountId {
        self.to_string().into()
    }

    /// Every stage that it could have.
    pub fn stages(self) -> RangeInclusive<StageId> {
        StageId { job: self, position: 0 }..=StageId { job: self, position: u16::MAX }
    }
}

impl FromStr for JobId {
    type Err = ParseIntError;

    fn from_str(text: &str) -> Result<Self, ParseIntError> {
        text.parse().map(Self)
    }
}

/// A number that a client picks, so that submitting twice makes one job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct JobKey(pub u64);

impl JobKey {
    const NAMED: u64 = 1 << 63;

    /// The key of one command, from a random number.
    pub fn random(number: u64) -> Self {
        Self(number & !Self::NAMED)
    }

    /// The key that a user has named. A state never forgets it.
    pub fn named(name: &str) -> Self {
        let mut start = [0; 8];
        start.copy_from_slice(&Sha256::digest(name)[..8]);
        Self(u64::from_be_bytes(start) | Self::NAMED)
    }

    /// Whether it came from [`JobKey::named`].
    pub fn is_named(self) -> bool {
        self.0 & Self::NAMED != 0
    }
}

impl fmt::Display for JobKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

/// One stage of a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "(JobId, u16)", into = "(JobId, u16)")]
pub struct StageId {
    /// The job it belongs to.
    pub job: JobId,
    /// Its place in the job, from 0.
    pub position: u16,
}

/// One task of a stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "(JobId, u16, u32)", into = "(JobId, u16, u32)")]
pub struct TaskId {
    /// The stage it belongs to.
    pub stage: StageId,
    /// Its place in the stage, from 0.
    pub index: u32,
}

/// One try at a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "(JobId, u16, u32, u32)", into = "(JobId, u16, u32, u32)")]
pub struct AttemptId {
    /// The task it tries.
    pub task: TaskId,
    /// Counts the task's attempts, from 1. Reused only if a worker has handed it back unstarted.
    pub number: u32,
}

impl StageId {
    /// The task at `index`.
    pub fn task(self, index: u32) -> TaskId {
        TaskId { stage: self, index }
    }
}

impl TaskId {
    /// The attempt with this number.
    pub fn attempt(self, number: u32) -> AttemptId {
        AttemptId { task: self, number }
    }
}

// Ids are in every record and message, so they are written as flat arrays.

impl From<(JobId, u16)> for StageId {
    fn from((job, position): (JobId, u16)) -> Self {
        Self { job, position }
    }
}

impl From<StageId> for (JobId, u16) {
    fn from(stage: StageId) -> Self {
        (stage.job, stage.position)
    }
}

impl From<(JobId, u16, u32)> for TaskId {
    fn from((job, position, index): (JobId, u16, u32)) -> Self {
        StageId { job, position }.task(index)
    }
}

impl From<TaskId> for (JobId, u16, u32) {
    fn from(TaskId { stage, index }: TaskId) -> Self {
        (stage.job, stage.position, index)
    }
}

impl From<(JobId, u16, u32, u32)> for AttemptId {
    fn from((job, position, index, number): (JobId, u16, u32, u32)) -> Self {
        StageId { job, position }.task(index).attempt(number)
    }
}

impl From<AttemptId> for (JobId, u16, u32, u32) {
    fn from(AttemptId { task, number }: AttemptId) -> Self {
        (task.stage.job, task.stage.position, task.index, number)
    }
}
