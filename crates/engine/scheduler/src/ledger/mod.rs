//! The scheduler's durable state. The main type is [`Ledger`].

mod event;
mod job;
mod stage;

use std::collections::BTreeMap;

use neap_storage::State;
use neap_types::{AgentId, MachineId, Resources};
use serde::{Deserialize, Serialize};

use crate::{JobId, JobKey, StageId, StageSpec};
pub use event::Event;
pub use job::Job;
pub use stage::{Part, Stage};
pub(crate) use stage::{Task, TaskStatus};

/// Every job and worker, as the journal has them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ledger {
    id: Option<u64>,
    last_job: u64,
    jobs: BTreeMap<JobId, Job>,
    members: BTreeMap<AgentId, Member>,
}

/// A worker that has joined.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Member {
    /// The machine it runs on; none if it was started by hand.
    pub machine: Option<MachineId>,
    /// What it offers.
    pub resources: Resources,
    /// Whether it is closed to work.
    pub retired: bool,
}

impl Ledger {
    /// The name of the log that holds it.
    pub const LOG: &str = "jobs";

    /// The random id that tells this state from every other, once it has had a leader.
    pub fn id(&self) -> Option<u64> {
        self.id
    }

    /// Every job, oldest first.
    pub fn jobs(&self) -> impl DoubleEndedIterator<Item = &Job> {
        self.jobs.values()
    }

    /// One job.
    pub fn job(&self, job: JobId) -> Option<&Job> {
        self.jobs.get(&job)
    }

    /// The job that was submitted or resumed under `key`.
    pub fn job_with_key(&self, key: JobKey) -> Option<&Job> {
        self.jobs().rev().find(|job| job.keys.contains(&key))
    }

    /// The job with this number, or else the newest with this name.
    pub fn find(&self, number_or_name: &str) -> Option<&Job> {
        let numbered = number_or_name.parse().ok().and_then(|job| self.job(job));
        numbered.or_else(|| self.jobs().rev().find(|job| job.spec.name == number_or_name))
    }

    /// One stage: what was asked for, and how far it is.
    pub fn stage(&self, stage: StageId) -> Option<(&StageSpec, &Stage)> {
        let (job, position) = (self.job(stage.job)?, usize::from(stage.position));
        job.spec.stages.get(position).zip(job.stages.get(position))
    }

    pub(crate) fn members(&self) -> &BTreeMap<AgentId, Member> {
        &self.members
    }

    pub(crate) fn next_job(&self) -> JobId {
        JobId(self.last_job + 1)
    }

    fn change_job(&mut self, job: JobId, change: impl FnOnce(&mut Job)) {
        self.jobs.get_mut(&job).map(change);
    }

    fn change_stage(&mut self, stage: StageId, change: impl FnOnce(&mut Stage)) {
        self.change_job(stage.job, |job| {
            job.stages.get_mut(usize::from(stage.position)).map(change);
        });
    }
}

impl State for Ledger {
    type Event = Event;

    const FORMAT: u16 = 1;

    fn apply(&mut self, event: &Event) {
        match event {
            Event::Founded { id } => self.id = Some(*id),
            Event::StillLeading => {}
            Event::Submitted { job, key, spec, at } => {
                self.last_job = job.0;
                self.jobs.insert(*job, Job::new(*job, *key, spec.clone(), *at));
            }
            Event::Resumed { job, key, spec } => {
                self.change_job(*job, |job| job.resume(*key, spec.clone()));
            }
            Event::Cancelled { job, at } => self.change_job(*job, |job| job.cancelled = Some(*at)),
            Event::BudgetSet { job, budget } => {
                self.change_job(*job, |job| job.set_budget(*budget))
            }
            Event::OverBudget { job } => self.change_job(*job, |job| job.over_budget = true),
            Event::Planned { stage, plan } => {
                self.change_stage(*stage, |stage| stage.plan = Some(plan.clone()));
            }
            Event::Started { attempt, agent, at } => {
                self.change_stage(attempt.task.stage, |it| it.start(*attempt, agent.clone(), *at));
            }
            Event::Accepted { attempt, product, at } => {
                self.change_stage(attempt.task.stage, |it| {
                    it.accept(*attempt, product.as_ref(), *at)
                });
            }
            Event::Failed { attempt, retry_at } => {
                self.change_stage(attempt.task.stage, |it| it.fail(attempt.task.index, *retry_at));
            }
            Event::Lost { attempt, charged } => {
                self.change_stage(attempt.task.stage, |it| it.lose(attempt.task.index, *charged));
            }
            Event::Revoked { task } => self.change_stage(task.stage, |it| it.revoke(task.index)),
            Event::Uniting { stage, schema, tasks } => {
                self.change_stage(*stage, |stage| stage.unite(schema.clone(), tasks));
            }
            Event::StageSucceeded { stage, at } => self.change_stage(*stage, |it| it.succeed(*at)),
            Event::StageFailed { stage, failure, at } => self.change_stage(*stage, |stage| {
                stage.failure = Some(failure.clone());
                stage.ended = Some(*at);
            }),
            Event::Joined { agent, member } => {
                self.members.insert(agent.clone(), member.clone());
            }
            Event::Retired { agent } => {
                if let Some(member) = self.members.get_mut(agent) {
                    member.retired = true;
                }
            }
            Event::Left { agent } => {
                self.members.remove(agent);
            }
        }
    }
}
