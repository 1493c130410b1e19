//! The rules of admission, as a function of the ledger and of what the folders hold.

use neap_protocol::{Attached, layout};
use neap_scheduler::{Job, JobId, JobKey, JobSpec, Scheduler, StageId};

use super::{Output, Plans, Wish, is_first};

pub(super) enum Verdict {
    Resume {
        job: JobId,
        first_key: JobKey,
        attached: Attached,
    },
    /// Cancel these unfinished jobs, clear the folders and start anew.
    Start {
        replacing: Vec<JobId>,
    },
}

/// A request, and what it is judged against.
pub(super) struct Case<'a> {
    scheduler: &'a Scheduler,
    wish: &'a Wish,
    spec: &'a JobSpec,
    plans: &'a Plans,
    /// Whether a new job may replace what its outputs hold. A retry never destroys a result.
    overwrites: bool,
}

/// The newest unfinished job that asks for the same work.
///
/// An output says which work is meant. Without one, a job that was submitted or cancelled, or
/// that runs with other variables, is not mistaken for another that runs the same command.
pub(super) fn earlier_job<'a>(scheduler: &'a Scheduler, wish: &Wish) -> Option<&'a Job> {
    let has_output = wish.spec.outputs().next().is_some();
    if wish.retries.is_some() || (wish.standing && !has_output) {
        return scheduler.ledger().job(wish.retries?).filter(|job| !job.replaced);
    }
    scheduler.ledger().unfinished_jobs().rev().find(|job| {
        let may_be_meant = if has_output {
            !job.replaced
        } else {
            job.is_resumable() && !job.standing && !wish.strangers.contains(&job.id)
        };
        may_be_meant && job.spec.difference(&wish.spec).is_none()
    })
}

/// Whether the job could go on if it were given again or retried.
fn is_open(job: &Job) -> bool {
    !job.replaced && !job.has_succeeded()
}

impl Output {
    fn is_of_another_state(&self, scheduler: &Scheduler) -> bool {
        self.survey.owner.is_some_and(|owner| Some(owner.state) != scheduler.ledger().id())
    }

    /// The job of this state that has claimed the folder.
    fn holder<'a>(&self, scheduler: &'a Scheduler) -> Option<&'a Job> {
        let key = self.survey.owner.filter(|_| !self.is_of_another_state(scheduler))?.key;
        scheduler.ledger().job(scheduler.ledger().job_with_key(key)?).filter(|job| job.key == key)
    }

    /// Tells the survey which files an unfinished owner has published.
    pub(super) fn credit(&mut self, scheduler: &Scheduler) {
        if let Some(job) = self.holder(scheduler) {
            // The folder may have been moved, or be reached by another path.
            let named = job.spec.outputs().find(|&(_, location)| location == self.location);
            let is_own = |id: StageId| named.is_none_or(|(it, _)| it == usize::from(id.position));
            for (id, _, stage) in job.each_stage().filter(|&(id, ..)| is_own(id)) {
                for (&index, part) in &stage.parts {
                    for (staged, file) in layout::files_of(job.key, id.task(index), part) {
                        self.survey.credit_winner(staged, &file.name, part.replaces);
                    }
                }
            }
        }
        let is_unrecorded = self.holder(scheduler).is_none_or(Job::has_succeeded);
        if self.survey.owner.is_some() && !self.survey.is_finished && is_unrecorded {
            self.survey.credit_parts();
        }
    }
}

impl<'a> Case<'a> {
    pub(super) fn new(scheduler: &'a Scheduler, wish: &'a Wish, plans: &'a Plans) -> Self {
        let overwrites = wish.spec.overwrite && wish.retries.is_none();
        Self { scheduler, wish, spec: &wish.spec, plans, overwrites }
    }

    /// Whether the job is being run, or waits for a service to run it.
    fn is_under_way(&self, job: &Job) -> bool {
        self.scheduler.is_active(job.id) || (job.standing && job.has_ready_stage())
    }

    pub(super) fn judge(&self, outputs: &mut [Output]) -> Result<Verdict, String> {
        outputs.iter_mut().for_each(|output| output.credit(self.scheduler));
        let earlier = earlier_job(self.scheduler, self.wish);
        if let Some(job) = earlier.filter(|job| self.may_resume(job, outputs)) {
            let joined = self.is_under_way(job);
            outputs.iter().try_for_each(|output| self.check_foreign(output))?;
            let attached = if joined { Attached::Joined } else { Attached::Resumed };
            return Ok(Verdict::Resume { job: job.id, first_key: job.key, attached });
        }
        if let Some(job) =
            earlier.filter(|job| self.wish.retries.is_some() && job.committed_tasks() > 0)
        {
            let cause = if self.has_other_input(job) {
                "its input has changed"
            } else {
                "its output is gone"
            };
            return Err(format!(
                "job {} cannot go on, because {cause}: give it anew, with --overwrite to start afresh",
                job.id
            ));
        }
        for output in &*outputs {
            self.check_holder(output)?;
            self.check_foreign(output)?;
        }
        self.check_nothing_is_cleared_in_vain(outputs)?;
        let holders = outputs.iter().filter_map(|output| output.holder(self.scheduler));
        let unfinished =
            holders.chain(earlier).filter(|job| is_open(job) && !self.is_under_way(job));
        Ok(Verdict::Start { replacing: unfinished.map(|job| job.id).collect() })
    }

    fn may_resume(&self, job: &Job, outputs: &[Output]) -> bool {
        // Repeating a command goes on with its job, even if it has always said to overwrite.
        let starts_over = self.spec.overwrite && !job.spec.overwrite && !self.is_under_way(job);
        let is_held =
            |output: &Output| output.holder(self.scheduler).is_some_and(|it| it.id == job.id);
        let can_be_refilled = |output: &Output| {
            let is_vacant = output.survey.owner.is_none() && output.survey.is_empty();
            is_vacant && !job.stages[output.position].has_succeeded()
        };
        !starts_over
            && !self.has_other_input(job)
            && (outputs.is_empty() || outputs.iter().any(is_held))
            && outputs.iter().all(|output| is_held(output) || can_be_refilled(output))
    }

    fn has_other_input(&self, job: &Job) -> bool {
        self.plans.iter().any(|(&position, now)| {
            let then = job.stages.get(position).and_then(|stage| stage.plan.as_ref());
            then.is_some_and(|then| {
                !now.as_ref().is_ok_and(|now| now.fingerprint == then.fingerprint)
            })
        })
    }

    fn check_nothing_is_cleared_in_vain(&self, outputs: &[Output]) -> Result<(), String> {
        let first_stages = self.plans.iter().filter(|&(&it, _)| is_first(&self.spec.stages[it]));
        match first_stages.filter_map(|(_, plan)| plan.as_ref().err()).next() {
            Some(error) if outputs.iter().any(|output| !output.survey.is_empty()) => {
                Err(format!("{error}. The output is left as it was"))
            }
            _ => Ok(()),
        }
    }

    fn check_holder(&self, output: &Output) -> Result<(), String> {
        let (location, holder) = (&output.location, output.holder(self.scheduler));
        if let Some(job) = holder.filter(|job| self.is_under_way(job)) {
            return Err(format!(
                "the output {location} is in use by job {}, which is running: wait for it, cancel it, or \
                 choose another folder",
                job.id
            ));
        }
        let has_work = |job: &&Job| is_open(job) && job.committed_tasks() > 0;
        let cause = if self.overwrites {
            return Ok(());
        } else if let Some(job) = holder.filter(has_work) {
            let changed = job.spec.difference(self.spec);
            let changed =
                changed.unwrap_or(if self.has_other_input(job) { "input" } else { "output" });
            format!(
                "belongs to the unfinished job {}, which has committed {} of its tasks and cannot \
                 resume because the {changed} has changed",
                job.id,
                job.committed_tasks()
            )
        } else if output.survey.is_finished {
            "already holds a finished result".to_owned()
        } else if output.is_of_another_state(self.scheduler) {
            "is in use by an unfinished job of another state, which may still be running".to_owned()
        } else if !output.survey.is_empty() && output.survey.foreign().is_empty() {
            "holds files of an earlier job".to_owned()
        } else {
            return Ok(());
        };
        Err(format!(
            "the output {location} {cause}: choose another folder, or add --overwrite to start afresh"
        ))
    }

    fn check_foreign(&self, output: &Output) -> Result<(), String> {
        let is_map = self.spec.stages[output.position].data().is_some();
        let would_mislead =
            |name: &str| name == layout::MANIFEST || (is_map && name.ends_with(".parquet"));
        let foreign = output.survey.foreign();
        let (name, remedy) =
            match (foreign.iter().find(|name| would_mislead(name)), foreign.first()) {
                (Some(name), _) => {
                    (name, "move it away, since readers would take it for the result")
                }
                (None, Some(name)) if !self.spec.overwrite => {
                    (name, "add --overwrite to write beside what is there")
                }
                _ => return Ok(()),
            };
        Err(format!(
            "the output {} is not empty, and holds {name:?}, which Neap did not write: choose \
             another folder, or {remedy}",
            output.location
        ))
    }
}
