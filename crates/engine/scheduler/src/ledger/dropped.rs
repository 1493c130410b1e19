//! What is left of a job after its record has been dropped.

use neap_types::Time;
use serde::{Deserialize, Serialize};

use super::Job;
use crate::{JobId, JobKey, JobState, JobStatus, TaskCounts};

/// Enough to answer whoever returns with one of its keys, so that the job does not run again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct DroppedJob {
    pub(crate) keys: Vec<JobKey>,
    /// Of its spec.
    pub(super) digest: u64,
    name: String,
    state: JobState,
    tasks: TaskCounts,
    submitted: Time,
    ended: Time,
}

impl DroppedJob {
    pub(super) fn of(job: Job) -> Self {
        let ended = job.last_active();
        let JobStatus { name, state, tasks, submitted, .. } = job.stored_status(ended);
        // Nothing can go on with it now.
        let state = if state == JobState::Paused { JobState::Cancelled } else { state };
        Self { digest: job.spec.digest(), keys: job.keys, name, state, tasks, submitted, ended }
    }

    pub(super) fn status(&self, id: JobId) -> JobStatus {
        JobStatus {
            tasks: self.tasks,
            ended: Some(self.ended),
            why: format!(
                "it has ended ({}), and its record and logs have been dropped",
                self.state
            ),
            ..JobStatus::blank(id, &self.name, self.state, self.submitted)
        }
    }
}
