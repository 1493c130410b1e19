//! The facts in the scheduler's journal.

use std::sync::Arc;

use neap_types::{AgentId, Money, Time};
use serde::{Deserialize, Serialize};

use super::Member;
use crate::{AttemptId, Failure, JobId, JobKey, JobSpec, Plan, Product, StageId, TaskId};

/// A fact already decided. This is a stored format: add to it, and never change what is there.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "each variant's comment covers its fields")]
pub enum Event {
    /// The state got the random id by which output folders know it.
    Founded { id: u64 },
    /// Nothing changed. Only a leader that has no successor can write it.
    StillLeading,
    /// A new job.
    Submitted { job: JobId, key: JobKey, spec: Arc<JobSpec>, at: Time },
    /// The same work was given again. Failed tasks get their retries back.
    Resumed { job: JobId, key: JobKey, spec: Arc<JobSpec> },
    /// The job will never run again.
    Cancelled { job: JobId, at: Time },
    /// The job has another budget, and may go on.
    BudgetSet { job: JobId, budget: Option<Money> },
    /// The job's budget pays for no more, and it is paused.
    OverBudget { job: JobId },
    /// The stage was cut into tasks.
    Planned { stage: StageId, plan: Plan },
    /// The attempt belongs to this worker, newly or again.
    Started { attempt: AttemptId, agent: AgentId, at: Time },
    /// The attempt is the task's winner.
    Accepted { attempt: AttemptId, product: Option<Product>, at: Time },
    /// The attempt used up a retry. With no `retry_at` the task has none left.
    Failed { attempt: AttemptId, retry_at: Option<Time> },
    /// The attempt was stopped or its worker went, and the task waits again. `charged` counts it
    /// towards the limit of workers that one task may take down.
    Lost { attempt: AttemptId, charged: bool },
    /// The task's winner is gone or cannot be published, and the task waits again.
    Revoked { task: TaskId },
    /// These tasks' parts are to be rewritten to the stage's united schema.
    Uniting { stage: StageId, schema: Arc<str>, tasks: Vec<u32> },
    /// Every task has a winner, and the output is sealed.
    StageSucceeded { stage: StageId, at: Time },
    /// The stage stops until the job is resumed.
    StageFailed { stage: StageId, failure: Failure, at: Time },
    /// A worker joined.
    Joined { agent: AgentId, member: Member },
    /// The worker is closed to work.
    Retired { agent: AgentId },
    /// The worker is forgotten.
    Left { agent: AgentId },
}
