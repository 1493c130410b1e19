//! Taking jobs in, readying their stages and stopping them.

use std::{sync::Arc, time::Duration};

use neap_types::Time;

use super::{Effect, Order, Scheduler};
use crate::{
    Event, Failure, JobId, JobKey, JobSpec, JobStatus, Plan, Source, Stage, StageId, StageSpec,
    ledger::TaskStatus,
};

/// A waiting command is back with a new leader well within this.
const RETURN_GRACE: Duration = Duration::from_secs(1);

impl Scheduler {
    /// Records a valid job. It runs once it is attached.
    pub fn submit(&mut self, now: Time, key: JobKey, spec: Arc<JobSpec>) -> JobId {
        let job = self.ledger.next_job();
        self.record(Event::Submitted { job, key, spec, at: now });
        job
    }

    /// Goes on with a job under a spec that has no [`JobSpec::difference`] from its own.
    pub fn resume(&mut self, job: JobId, key: JobKey, spec: Arc<JobSpec>) {
        self.record(Event::Resumed { job, key, spec });
        self.recheck_outputs(job);
    }

    /// Ends an unfinished job for good.
    pub fn cancel(&mut self, now: Time, job: JobId) {
        if self.ledger.job(job).is_some_and(|job| job.is_resumable()) {
            self.record(Event::Cancelled { job, at: now });
            self.winding_down.insert(job, now);
        }
    }

    /// Lets the job run.
    pub fn attach(&mut self, job: JobId) {
        self.attached.insert(job);
        self.winding_down.remove(&job);
        // The fleet should see all of the job's work at once, or it would plan for a part.
        self.prepare_stages();
    }

    /// Stops the job's attempts and starts no more. What is committed stays.
    pub fn detach(&mut self, now: Time, job: JobId) {
        self.attached.remove(&job);
        if !self.ledger.job(job).is_some_and(|job| job.is_resumable()) {
            self.confinements.remove(&job);
        }
        self.winding_down.insert(job, now);
    }

    /// Whether the job may run.
    pub fn is_attached(&self, job: JobId) -> bool {
        self.attached.contains(&job)
    }

    /// The job as a user sees it.
    pub fn status(&self, job: JobId) -> Option<JobStatus> {
        let record = self.ledger.job(job)?;
        let busy = record.running_tasks() > 0 || self.is_publishing(job);
        let rows = |position| self.rows_in_progress(StageId { job, position });
        Some(record.status(self.is_attached(job), busy, rows))
    }

    /// Whether the job has nothing left to do until it is given again. Cheaper than its status.
    pub fn is_settled(&self, job: JobId) -> bool {
        self.ledger.job(job).is_none_or(|record| {
            let may_go_on = || (0..record.stages.len()).any(|position| record.is_ready(position));
            record.running_tasks() == 0
                && !self.is_publishing(job)
                && !(self.may_run(job) && may_go_on())
        })
    }

    /// Takes in a stage's tasks, or the reason why its input cannot be read.
    pub fn planned(&mut self, now: Time, stage: StageId, plan: Result<Plan, String>) {
        self.preparing.remove(&stage);
        if self.ledger.stage(stage).is_some_and(|(_, stage)| stage.plan.is_none()) {
            match plan {
                Ok(plan) => self.record(Event::Planned { stage, plan }),
                Err(cause) => self.fail_stage(now, stage, Failure::new(cause)),
            }
        }
    }

    /// The ready stages of the jobs that may run.
    pub(super) fn running_stages(&self) -> impl Iterator<Item = (StageId, &StageSpec, &Stage)> {
        let jobs = self.attached.iter().filter_map(|&job| self.ledger.job(job));
        jobs.filter(|job| !job.over_budget)
            .flat_map(|job| job.each_stage().filter(|(id, ..)| job.is_ready(id.position.into())))
    }

    /// Whether the stage has not ended and its job is not cancelled.
    pub(super) fn is_unfinished(&self, stage: StageId) -> bool {
        self.ledger.job(stage.job).is_some_and(|job| job.cancelled.is_none())
            && self.ledger.stage(stage).is_some_and(|(_, stage)| stage.ended.is_none())
    }

    pub(super) fn fail_stage(&mut self, now: Time, stage: StageId, failure: Failure) {
        if self.is_unfinished(stage) {
            self.record(Event::StageFailed { stage, failure, at: now });
        }
    }

    pub(super) fn prepare_stages(&mut self) {
        let unplanned = self.running_stages().filter(|(_, _, stage)| stage.plan.is_none());
        let counts = unplanned.map(|(id, spec, _)| match spec.source {
            Source::Count(count) => (id, Some(count)),
            Source::Data(_) => (id, None),
        });
        for (stage, count) in counts.collect::<Vec<_>>() {
            if let Some(count) = count {
                self.record(Event::Planned { stage, plan: Plan::counted(count) });
            } else if self.preparing.insert(stage) {
                self.effects.push_back(Effect::Prepare(stage));
            }
        }
    }

    pub(super) fn stop_unwanted_attempts(&mut self, now: Time) {
        let ledger = &self.ledger;
        self.winding_down
            .retain(|&job, _| ledger.job(job).is_some_and(|it| it.running_tasks() > 0));
        // A killed command gets longer to return while nobody else wants its workers.
        let is_room_wanted = !self.winding_down.is_empty()
            && now >= self.took_over + RETURN_GRACE
            && self.waiting(now).next().is_some();
        let mut unwanted = Vec::new();
        for job in self.attached.iter().chain(self.winding_down.keys()) {
            let stopped = self.winding_down.get(job).is_some_and(|&at| at <= now || is_room_wanted);
            let stages = ledger.job(*job).into_iter().flat_map(|job| job.each_stage());
            for (id, _, stage) in stages.filter(|(_, _, stage)| stage.running > 0) {
                if stopped || !self.is_unfinished(id) {
                    unwanted.extend(stage.open.iter().filter_map(|(&index, task)| {
                        let TaskStatus::Running { agent, .. } = &task.status else { return None };
                        Some((agent.clone(), id.task(index).attempt(task.attempts)))
                    }));
                }
            }
        }
        for (agent, attempt) in unwanted {
            if self.workers.get_mut(&agent).is_some_and(|worker| worker.begin_stopping(attempt)) {
                self.order(&agent, Order::Stop(attempt));
            }
        }
    }
}
