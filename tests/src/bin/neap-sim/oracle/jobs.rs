//! Checks what the scheduler's log says of jobs, and remembers them after it has dropped them.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use neap_scheduler::{Change, Event, JobId, JobKey, JobSpec, Kept, StageId, StageSpec};
use neap_storage::State;
use neap_types::{Term, Time};

use super::{Invariant, Oracle, Truth};

#[derive(Default)]
pub(super) struct Jobs {
    pub(super) histories: BTreeMap<JobId, History>,
    pub(super) keys: BTreeMap<JobKey, JobId>,
    succeeded: BTreeSet<StageId>,
    /// The terms that a service has won.
    services: BTreeSet<u64>,
}

pub(super) struct History {
    pub(super) spec: Arc<JobSpec>,
    pub(super) submitted: Time,
    /// When it was last given or cancelled, or got a result.
    active: Time,
    is_standing: bool,
    is_cancelled: bool,
    pub(super) was_cancelled: bool,
    pub(super) is_dropped: bool,
    pub(super) changes: Vec<Change>,
}

impl Jobs {
    pub(super) fn count(&self) -> usize {
        self.histories.len()
    }

    pub(super) fn spec(&self, stage: StageId) -> &StageSpec {
        &self.histories[&stage.job].spec.stages[usize::from(stage.position)]
    }

    /// When the stage's tasks may start, as far as the clock goes.
    pub(super) fn opens(&self, stage: StageId) -> Time {
        let submitted = self.histories[&stage.job].submitted;
        self.spec(stage).not_before.map_or(submitted, |it| it.resolve(submitted).max(submitted))
    }

    pub(super) fn has_succeeded(&self, stage: StageId) -> bool {
        self.succeeded.contains(&stage)
    }

    /// The newest stage that publishes there.
    pub(super) fn stage_of(&self, output: &str) -> Option<StageId> {
        self.histories.iter().rev().find_map(|(&job, history)| {
            let (position, _) = history.spec.outputs().find(|&(_, it)| it == output)?;
            Some(StageId { job, position: position as u16 })
        })
    }

    /// Why the leader of `term` must not start a new attempt of the stage.
    pub(super) fn objection(&self, stage: StageId, term: u64) -> Option<&'static str> {
        let History { spec, is_standing, is_cancelled, is_dropped, .. } =
            &self.histories[&stage.job];
        let is_done = |name: &String| {
            let mut stages = spec.stages.iter().zip(0..);
            stages.any(|(it, position)| {
                it.name == *name && self.has_succeeded(StageId { position, ..stage })
            })
        };
        match () {
            () if *is_cancelled || *is_dropped => Some("its job is cancelled or dropped"),
            () if !self.spec(stage).after.iter().all(is_done) => Some("it waits for another stage"),
            // In this world no command attaches to a standing job.
            () if *is_standing && !self.services.contains(&term) => Some("no service leads"),
            () => None,
        }
    }

    fn history(&mut self, job: JobId) -> &mut History {
        self.histories.get_mut(&job).expect("a job is submitted first")
    }

    fn touch(&mut self, job: JobId, at: Time) -> &mut History {
        let history = self.history(job);
        history.active = history.active.max(at);
        history
    }
}

impl Oracle {
    pub(crate) fn won(&self, term: Term, is_service: bool) {
        self.truth().jobs.services.extend(is_service.then_some(term.0));
    }

    pub(super) fn committed_event(&self, truth: &mut Truth, term: u64, event: &Event) {
        self.committed_for_tasks(truth, term, event);
        let jobs = &mut truth.jobs;
        match *event {
            Event::Submitted { job, key, ref spec, standing, at } => {
                self.recorder.count(if standing { "jobs left standing" } else { "jobs attached" });
                let history = History {
                    spec: spec.clone(),
                    submitted: at,
                    active: at,
                    is_standing: standing,
                    is_cancelled: false,
                    was_cancelled: false,
                    is_dropped: false,
                    changes: Vec::new(),
                };
                let is_new = jobs.histories.insert(job, history).is_none();
                self.check(Invariant::NoRerun, is_new, || format!("job {job} is submitted twice"));
                self.use_key(jobs, key, job);
            }
            Event::Resumed { job, key, ref spec, standing, at } => {
                let history = jobs.touch(job, at);
                self.recorder.count(match history.is_cancelled {
                    true => "jobs resumed after a cancel",
                    false => "jobs resumed otherwise",
                });
                (history.spec, history.is_standing, history.is_cancelled) =
                    (spec.clone(), standing, false);
                self.use_key(jobs, key, job);
            }
            Event::Cancelled { job, replaced, at } => {
                self.recorder.count(if replaced { "jobs replaced" } else { "jobs cancelled" });
                let history = jobs.history(job);
                history.active = if history.is_cancelled { history.active } else { at };
                (history.is_cancelled, history.was_cancelled) = (true, true);
            }
            Event::Changed { job, change, at } => {
                jobs.history(job).changes.push(change);
                self.recorder.count("jobs updated");
                truth.waits.restart(at);
            }
            Event::Accepted { attempts, at, .. } => _ = jobs.touch(attempts.stage().job, at),
            Event::StageFailed { stage, at, .. } => _ = jobs.touch(stage.job, at),
            Event::StageSucceeded { stage, at } => {
                jobs.touch(stage.job, at);
                jobs.succeeded.insert(stage);
                self.check(Invariant::NothingLost, self.is_complete(truth, stage), || {
                    format!("{stage:?} succeeds, and a task of it has no winner")
                });
            }
            Event::OverBudget { job } => self.paused_by_budget(truth, job),
            Event::Dropped { job } => self.dropped(truth, job),
            _ => {}
        }
        truth.ledger.apply(event);
    }

    fn use_key(&self, jobs: &mut Jobs, key: JobKey, job: JobId) {
        let earlier = jobs.keys.insert(key, job);
        self.check(Invariant::OneJobPerKey, earlier.is_none(), || {
            format!("the key {key} is used for job {job}, and was for {earlier:?}")
        });
    }

    fn dropped(&self, truth: &mut Truth, job: JobId) {
        self.recorder.count("jobs dropped");
        let has_work = truth.tasks.has_attempts(job)
            || truth.ledger.job(job).is_some_and(|it| it.standing && it.has_ready_stage());
        let history = truth.jobs.history(job);
        let age = self.clock.now().since(history.active);
        let is_old = self.scenario.keep_jobs.is_some_and(|keep| age >= keep);
        self.check(Invariant::Retention, is_old && !has_work, || {
            format!("job {job} is dropped after {age:?} at rest; it has work: {has_work}")
        });
        history.is_dropped = true;
    }

    /// Takes in the removal of all logs and shipped files but these.
    pub(crate) fn swept(&self, kept: &Kept) {
        let truth = self.truth();
        // The files of a later job are safe for their youth.
        for job in truth.ledger.jobs().filter(|job| job.id < kept.next_job) {
            let mut bundles = job.spec.stages.iter().flat_map(|stage| &stage.files);
            let is_kept =
                kept.jobs.contains(&job.id) && bundles.all(|it| kept.bundles.contains(&it.hash));
            self.check(Invariant::Retention, is_kept, || format!("job {} loses its files", job.id));
        }
    }
}
