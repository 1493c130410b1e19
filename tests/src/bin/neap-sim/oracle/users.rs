//! Checks what users are told against the log.

use neap_protocol::CallError;
use neap_scheduler::{Change, JobId, JobKey, JobState, JobStatus, StageId};

use super::{Invariant, Oracle, Truth, tasks::tasks_of};

/// Words in a job's reason for waiting that show a situation which the log does not.
const REASONS: [(&str, &str); 7] = [
    ("is being cleared", "runs with a worker cleared for a task"),
    ("is set aside", "runs with a worker set aside"),
    ("has a higher priority", "runs with a job behind a higher priority"),
    ("wait for the secret", "runs with a job that waits for a secret"),
    ("`not_before`", "runs with a job that waits for its time"),
    ("queued at workers", "runs with a job whose last tasks are queued"),
    ("the rest wait while", "runs with a stage held back by failures"),
];

fn id_of(status: &JobStatus) -> JobId {
    status.job.parse().expect("a status has its job's number")
}

impl Truth {
    fn stages_of(&self, job: JobId) -> impl Iterator<Item = StageId> {
        let count = self.jobs.histories[&job].spec.stages.len() as u16;
        (0..count).map(move |position| StageId { job, position })
    }
}

impl Oracle {
    /// Nothing that a client hears may be ahead of the log.
    pub(crate) fn told(&self, status: &JobStatus) {
        let (truth, job) = (self.truth(), id_of(status));
        let is_durable = truth.jobs.histories.get(&job).is_some_and(|history| {
            let winners = |stage| truth.tasks.winners.range(tasks_of(stage)).count() as u64;
            let committed = truth.ledger.job(job).map(|job| job.committed_tasks());
            let committed = committed.unwrap_or_else(|| truth.stages_of(job).map(winners).sum());
            let has_ended_so = match status.state {
                JobState::Succeeded => truth.stages_of(job).all(|it| truth.jobs.has_succeeded(it)),
                JobState::Cancelled => history.was_cancelled || history.is_dropped,
                _ => true,
            };
            history.spec.name == status.name && committed >= status.tasks.succeeded && has_ended_so
        });
        self.check(Invariant::NothingLost, is_durable, || format!("a client is told {status:?}"));
        for why in status.stages.iter().flat_map(|stage| &stage.why) {
            self.check_no_secret(why);
            let seen = REASONS.iter().filter(|(words, _)| why.contains(words));
            seen.for_each(|(_, situation)| self.recorder.count_run(situation));
        }
        if status.late {
            self.recorder.count_run("runs with a job past its deadline");
        }
    }

    /// The first answer to a request under this key.
    pub(crate) fn answered(&self, key: JobKey, answer: Result<&JobStatus, &CallError>) {
        let (job, answer) = (self.job_with_key(key), answer.inspect(|it| self.told(it)).map(id_of));
        self.check(Invariant::OneJobPerKey, answer.is_ok_and(|it| Some(it) == job), || {
            format!("the key {key} is answered with {answer:?}, and belongs to {job:?}")
        });
    }

    /// The answer to a cancel.
    pub(crate) fn told_cancelled(&self, status: &JobStatus) {
        self.told(status);
        let history = &self.truth().jobs.histories[&id_of(status)];
        let is_durable =
            history.was_cancelled || history.is_dropped || status.state == JobState::Succeeded;
        self.check(Invariant::NothingLost, is_durable, || format!("{status:?} is not cancelled"));
    }

    /// The answer to an update.
    pub(crate) fn told_changed(&self, status: &JobStatus, change: Change) {
        self.told(status);
        let is_durable = self.truth().jobs.histories[&id_of(status)].changes.contains(&change);
        self.check(Invariant::NothingLost, is_durable, || format!("{change:?} is not on record"));
    }

    pub(crate) fn job_with_key(&self, key: JobKey) -> Option<JobId> {
        self.truth().jobs.keys.get(&key).copied()
    }

    /// Whether a job of this name has been dropped.
    pub(crate) fn has_dropped(&self, name: &str) -> bool {
        self.truth().jobs.histories.values().any(|it| it.is_dropped && it.spec.name == name)
    }

    /// For when every user is done.
    pub(crate) fn compare_with_leader(&self, statuses: &[JobStatus]) {
        let (truth, now) = (self.truth(), self.clock.now());
        let outline = |it: &JobStatus| {
            (it.job.clone(), it.state, it.budget, it.priority, it.deadline, it.stages.clone())
        };
        // A job may have been dropped while the answer was on its way.
        let kept = statuses.iter().filter(|it| !truth.jobs.histories[&id_of(it)].is_dropped);
        let told: Vec<_> = kept.map(outline).collect();
        let stored: Vec<_> =
            truth.ledger.jobs().map(|it| outline(&it.stored_status(now))).collect();
        self.check(Invariant::Replay, told == stored, || {
            format!("the leader says {told:?}, and the log {stored:?}")
        });
        for job in truth.ledger.jobs() {
            let goes_on = job.standing && job.has_ready_stage() && !job.over_budget;
            self.check(Invariant::JobsEnd, !goes_on && !truth.tasks.has_attempts(job.id), || {
                format!("job {} still has work, and its user was told that it had ended", job.id)
            });
        }
    }

    pub(crate) fn describe_jobs(&self) -> String {
        let truth = self.truth();
        let jobs = truth.ledger.jobs().map(|job| {
            let JobStatus { name, tasks, .. } = job.stored_status(self.clock.now());
            format!("{name} has {} of {} tasks done", tasks.succeeded, tasks.total)
        });
        format!("a client still waits; {}", jobs.collect::<Vec<_>>().join(", "))
    }
}
