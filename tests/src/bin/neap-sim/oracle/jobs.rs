//! Checks the scheduler's log, and what users are told, against what attempts truly did.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use neap_scheduler::{AttemptId, Event, JobState, JobStatus, Outcome, Product, StageId, TaskId};
use neap_storage::State;
use neap_types::{AgentId, Time};

use super::{Invariant, Oracle, Truth};

#[derive(Default)]
pub(super) struct Tasks {
    /// The worker of each attempt that is on record, until the attempt truly begins.
    dispatched: BTreeMap<AttemptId, AgentId>,
    started: BTreeMap<AttemptId, Time>,
    /// As the log has it, with any time for which a fault held an attempt up.
    pub(super) longest: BTreeMap<StageId, Duration>,
    outcomes: BTreeMap<AttemptId, Outcome>,
    pub(super) winners: BTreeMap<TaskId, Winner>,
    /// The winners, and those whose files a rewrite is to replace.
    pub(super) accepted: BTreeSet<AttemptId>,
    rewriting: BTreeSet<TaskId>,
    /// True failures that are on record, since the job was last given.
    failures: BTreeMap<TaskId, u32>,
}

pub(super) struct Winner {
    pub(super) attempt: AttemptId,
    pub(super) product: Option<Product>,
}

impl Oracle {
    pub(crate) fn attempt_began(&self, attempt: AttemptId, agent: &AgentId) {
        self.recorder.count("attempts");
        let owner = self.truth().tasks.dispatched.remove(&attempt);
        self.check(Invariant::DispatchIsDurable, owner.as_ref() == Some(agent), || {
            format!("{agent} began {attempt:?}, which the log gives to {owner:?}")
        });
    }

    pub(crate) fn attempt_ended(&self, attempt: AttemptId, outcome: &Outcome) {
        self.truth().tasks.outcomes.insert(attempt, outcome.clone());
    }

    pub(super) fn committed_event(&self, truth: &mut Truth, event: &Event) {
        let tasks = &mut truth.tasks;
        match event {
            Event::Submitted { job, key, .. } => {
                let is_new =
                    truth.ledger.job(*job).is_none() && truth.ledger.job_with_key(*key).is_none();
                self.check(Invariant::NoRerun, is_new, || format!("job {job} is submitted twice"));
            }
            Event::Resumed { job, .. } => tasks.failures.retain(|task, _| task.stage.job != *job),
            Event::Started { attempts, agent, at } => {
                for attempt in attempts.iter() {
                    self.check(Invariant::NoRerun, tasks.is_open(attempt.task), || {
                        format!("{attempt:?} starts, and its task has a winner")
                    });
                    // An attempt that is adopted starts again on record only.
                    if tasks.started.insert(attempt, *at).is_none() {
                        tasks.dispatched.insert(attempt, agent.clone());
                    }
                }
            }
            Event::Returned { attempts } => {
                attempts.iter().for_each(|attempt| _ = tasks.started.remove(&attempt));
            }
            Event::Accepted { attempts, product, at, .. } => {
                for attempt in attempts.iter() {
                    let took = tasks.started.get(&attempt).map(|&started| at.since(started));
                    let longest = tasks.longest.entry(attempt.task.stage).or_default();
                    *longest = took.unwrap_or_default().max(*longest);
                    self.accepted(tasks, attempt, product);
                }
            }
            Event::Failed { attempt, .. } => {
                let has_failed = matches!(tasks.outcomes.get(attempt), Some(Outcome::Failed(_)));
                *tasks.failures.entry(attempt.task).or_default() += u32::from(has_failed);
            }
            Event::Uniting { stage, tasks: indexes, .. } => {
                self.recorder.count("stages with parts to rewrite");
                tasks.rewriting.extend(indexes.iter().map(|&index| stage.task(index)));
            }
            // Nothing in this world removes a file but Neap itself.
            Event::Revoked { task } => self.check(Invariant::NothingLost, false, || {
                format!("the files of the winner of {task:?} are gone")
            }),
            Event::StageSucceeded { stage, .. } => {
                self.check(Invariant::NothingLost, self.is_complete(truth, *stage), || {
                    format!("{stage:?} succeeds, and a task of it has no winner")
                });
            }
            Event::StageFailed { stage, failure, .. } => {
                let retries = truth.ledger.stage(*stage).map_or(0, |(spec, _)| spec.retries);
                let mut failures = tasks.failures.range(stage.task(0)..=stage.task(u32::MAX));
                self.check(Invariant::StopsForCause, failures.any(|(_, &it)| it > retries), || {
                    format!("{stage:?} fails with retries left: {}", failure.cause)
                });
            }
            Event::OverBudget { job } => self.paused_by_budget(truth, *job),
            _ => {}
        }
        truth.ledger.apply(event);
    }

    fn accepted(&self, tasks: &mut Tasks, attempt: AttemptId, product: &Option<Product>) {
        let outcome = tasks.outcomes.get(&attempt);
        let has_succeeded = matches!(outcome, Some(Outcome::Succeeded(it)) if it == product);
        self.check(Invariant::OneWinner, has_succeeded && tasks.is_open(attempt.task), || {
            format!("{attempt:?} is accepted, after it came to {outcome:?}")
        });
        tasks.rewriting.remove(&attempt.task);
        tasks.accepted.insert(attempt);
        tasks.winners.insert(attempt.task, Winner { attempt, product: product.clone() });
    }

    pub(super) fn is_complete(&self, truth: &Truth, stage: StageId) -> bool {
        truth.ledger.stage(stage).is_some_and(|(spec, _)| {
            let count = self.scenario.scripts[&spec.name].len() as u32;
            (0..count).all(|index| !truth.tasks.is_open(stage.task(index)))
        })
    }

    /// Nothing that a client hears may be ahead of the log.
    pub(crate) fn told(&self, status: &JobStatus) {
        let truth = self.truth();
        let is_durable = truth.ledger.find(&status.job).is_some_and(|job| {
            job.spec.name == status.name
                && job.committed_tasks() >= status.tasks.succeeded
                && (status.state != JobState::Succeeded || job.has_succeeded())
        });
        self.check(Invariant::NothingLost, is_durable, || format!("a client is told {status:?}"));
    }

    /// For when every job has settled.
    pub(crate) fn compare_with_leader(&self, statuses: &[JobStatus]) {
        let outline = |it: &JobStatus| (it.job.clone(), it.state, it.budget, it.stages.clone());
        let told: Vec<_> = statuses.iter().map(outline).collect();
        let stored: Vec<_> = self
            .truth()
            .ledger
            .jobs()
            .map(|it| outline(&it.stored_status(Time::default())))
            .collect();
        self.check(Invariant::Replay, told == stored, || {
            format!("the leader says {told:?}, and the log {stored:?}")
        });
    }

    pub(crate) fn describe_jobs(&self) -> String {
        let truth = self.truth();
        let jobs = truth.ledger.jobs().map(|job| {
            let JobStatus { name, tasks, .. } = job.stored_status(Time::default());
            format!("{name} has {} of {} tasks done", tasks.succeeded, tasks.total)
        });
        format!("a client still waits; {}", jobs.collect::<Vec<_>>().join(", "))
    }
}

impl Tasks {
    fn is_open(&self, task: TaskId) -> bool {
        !self.winners.contains_key(&task) || self.rewriting.contains(&task)
    }
}
