//! The promises about time and placement, which can be kept only where nothing goes wrong.
//!
//! In a drill each job has one stage, and all workers have one size.

use std::{collections::BTreeMap, mem, sync::Arc, time::Duration};

use neap_scheduler::{AttemptId, JobId, StageId, TaskId};
use neap_types::{AgentId, Resources, Time};
use tokio::time::sleep;

use super::{
    Invariant, Oracle, Truth,
    tasks::{FAILURES_TO_STOP_EARLY, LOSSES_MAX},
};
use crate::scenario::Drill;

const LOOK_INTERVAL: Duration = Duration::from_millis(100);
/// Enough for a recall, with the commits and the messages around it.
const REACTION: Duration = Duration::from_secs(1);
/// How long equals may overtake a task before a worker is cleared for it.
const PATIENCE: Duration = Duration::from_secs(2);
/// Of two equals that both have tasks waiting, one may hold so many times as much as the other.
const SHARE_RATIO_MAX: u64 = 3;
/// A bad worker is tried again after pauses that grow fourfold, so a drill has only a few rounds.
const BAD_WORKER_ROUNDS: usize = 6;
/// Retries go first, so the first tasks of a doomed stage get several before enough others have failed.
const DOOMED_ATTEMPTS_MAX: usize = 10;
/// A task that was only queued on a lost worker gets a seat after this many.
const UNSEEN_KILLS: u32 = 2;

#[derive(Default)]
pub(super) struct Waits {
    /// When a priority last changed.
    changed: Time,
    /// For each job that has nothing running and that nobody outranks, since when.
    starved: BTreeMap<JobId, Time>,
    /// For each worker that has room for a waiting task, since when.
    idle: BTreeMap<AgentId, Time>,
    /// For two equals, the tasks that each had running, summed over the looks at which both waited.
    held: BTreeMap<(JobId, JobId), (u64, u64)>,
    /// How many attempts each job has begun.
    begun: BTreeMap<JobId, usize>,
    kills: u32,
}

impl Waits {
    pub(super) fn restart(&mut self, at: Time) {
        self.changed = at;
        self.starved.clear();
    }
}

/// An unfinished job whose time has come.
struct Contender<'a> {
    job: JobId,
    priority: i32,
    need: &'a Resources,
    /// For how long it has competed at this priority.
    age: Duration,
    running: u64,
    has_unbegun: bool,
    /// Whether some of its tasks have never been given to a worker.
    has_backlog: bool,
}

impl Oracle {
    /// Looks at the workers for as long as the run lasts.
    pub(crate) async fn watch_drill(self: Arc<Self>) {
        let Some(drill @ (Drill::EqualSizes | Drill::MixedSizes)) = self.scenario.drill else {
            return;
        };
        let tasks = self.scenario.scripts.values().flatten();
        let longest = tasks.map(|task| task.duration).max().unwrap_or_default();
        loop {
            sleep(LOOK_INTERVAL).await;
            let truth = &mut *self.truth();
            let mut waits = mem::take(&mut truth.waits);
            let contenders = self.contenders(truth, &waits);
            self.check_queues(truth);
            self.check_waits(&contenders, &mut waits, longest);
            // Among mixed sizes, room is kept free on purpose and shares cannot be even.
            if drill == Drill::EqualSizes {
                self.check_idleness(truth, &contenders, &mut waits);
                self.check_shares(&contenders, &mut waits, longest);
            }
            truth.waits = waits;
        }
    }

    pub(super) fn check_drill_start(&self, truth: &mut Truth, attempt: AttemptId, agent: &AgentId) {
        let (Some(drill), stage) = (self.scenario.drill, attempt.task.stage) else { return };
        truth.waits.starved.remove(&stage.job);
        truth.waits.idle.remove(agent);
        *truth.waits.begun.entry(stage.job).or_default() += 1;
        let seats = self.scenario.hands[0].resources.get("cpu") as usize / 1000;
        let (worker, begun) = (&truth.workers.0[agent], truth.waits.begun[&stage.job]);
        match drill {
            Drill::EqualSizes | Drill::MixedSizes => self.check_priority(truth, attempt),
            Drill::BadWorker if worker.flaw.is_some() => {
                let is_few = worker.begun <= BAD_WORKER_ROUNDS * (seats + 1);
                self.check(Invariant::BadWorkerIsHarmless, is_few, || {
                    format!("{agent} has failed {} attempts, and gets another", worker.begun - 1)
                });
            }
            Drill::DoomedStage => {
                let tasks = FAILURES_TO_STOP_EARLY + 2 * seats * self.scenario.hands.len();
                let is_early =
                    attempt.task.index as usize <= tasks && begun <= DOOMED_ATTEMPTS_MAX * tasks;
                self.check(Invariant::DoomedStageStops, is_early, || {
                    format!("{attempt:?} begins, after {begun} others have all failed or will")
                });
            }
            Drill::PoisonTask if self.is_poison(truth, attempt.task) => {
                truth.waits.kills += 1;
                let kills = truth.waits.kills;
                self.check(
                    Invariant::PoisonIsContained,
                    kills <= LOSSES_MAX + UNSEEN_KILLS,
                    || format!("{attempt:?} kills its worker number {kills}"),
                );
            }
            Drill::BadWorker | Drill::PoisonTask => {}
        }
    }

    pub(super) fn check_given_up(&self, truth: &Truth, task: TaskId) {
        let (invariant, is_right) = match self.scenario.drill {
            Some(Drill::BadWorker) => (Invariant::BadWorkerIsHarmless, false),
            Some(Drill::PoisonTask) => (Invariant::PoisonIsContained, self.is_poison(truth, task)),
            _ => return,
        };
        self.check(invariant, is_right, || format!("{task:?} fails through no fault of its own"));
    }

    fn is_poison(&self, truth: &Truth, task: TaskId) -> bool {
        self.scenario.scripts[&truth.jobs.spec(task.stage).name][task.index as usize].is_poison
    }

    fn contenders<'a>(&self, truth: &'a Truth, waits: &Waits) -> Vec<Contender<'a>> {
        let now = self.clock.now();
        let jobs = truth.ledger.jobs().map(|job| (job, StageId { job: job.id, position: 0 }));
        let open =
            jobs.filter(|&(job, stage)| job.has_ready_stage() && truth.jobs.opens(stage) <= now);
        open.map(|(job, stage)| {
            let spec = truth.jobs.spec(stage);
            let tasks = self.scenario.scripts[&spec.name].len();
            let running = truth.workers.0.values().flat_map(|worker| worker.running.keys());
            Contender {
                job: job.id,
                priority: job.priority,
                need: &spec.resources,
                age: now.since(truth.jobs.opens(stage).max(waits.changed)),
                running: running.filter(|attempt| attempt.task.stage == stage).count() as u64,
                has_unbegun: waits.begun.get(&job.id).is_none_or(|&begun| begun < tasks),
                has_backlog: truth.tasks.reached.get(&stage).is_none_or(|&reached| reached < tasks),
            }
        })
        .collect()
    }

    fn check_priority(&self, truth: &Truth, attempt: AttemptId) {
        let contenders = self.contenders(truth, &truth.waits);
        let Some(own) = contenders.iter().find(|it| it.job == attempt.task.stage.job) else {
            return;
        };
        // What it had been given before the other could take it does not count.
        let given = self.clock.now().since(truth.tasks.dispatched[&attempt].1);
        for higher in contenders.iter().filter(|it| it.priority > own.priority && it.has_backlog) {
            let is_overtaken = higher.need.fits(own.need) && higher.age > given + REACTION;
            self.check(Invariant::PriorityFirst, !is_overtaken, || {
                format!(
                    "{attempt:?} begins, and job {} has waited for {:?}",
                    higher.job, higher.age
                )
            });
        }
    }

    fn check_queues(&self, truth: &Truth) {
        let held = truth.tasks.held.iter().map(|(task, &number)| task.attempt(number));
        let queued = held.filter(|attempt| !truth.tasks.begun.contains(attempt));
        let Some((since, attempt)) = queued.map(|it| (truth.tasks.dispatched[&it].1, it)).min()
        else {
            return;
        };
        let waited = self.clock.now().since(since);
        self.check(Invariant::ShortQueues, waited <= REACTION, || {
            format!("{attempt:?} has been at its worker for {waited:?}, and has not begun")
        });
    }

    /// Each equal may be served first, which takes a worker's clearing and a task.
    fn check_waits(&self, contenders: &[Contender], waits: &mut Waits, longest: Duration) {
        let top = contenders.iter().map(|it| it.priority).max();
        let first = contenders.iter().filter(|it| Some(it.priority) == top);
        let starved: Vec<_> = first.filter(|it| it.has_unbegun && it.running == 0).collect();
        waits.starved.retain(|job, _| starved.iter().any(|it| it.job == *job));
        for &Contender { job, priority, .. } in starved {
            let now = self.clock.now();
            let waited = now.since(*waits.starved.entry(job).or_insert(now));
            let equals = contenders.iter().filter(|it| it.job != job && it.priority == priority);
            let bound = (PATIENCE + longest * 2) * equals.count() as u32 + longest + REACTION;
            self.check(Invariant::BoundedWait, waited <= bound, || {
                format!("job {job} has run nothing for {waited:?}; tasks take up to {longest:?}")
            });
        }
    }

    fn check_idleness(&self, truth: &Truth, contenders: &[Contender], waits: &mut Waits) {
        for (agent, worker) in &truth.workers.0 {
            let Some(waiting) =
                contenders.iter().find(|it| it.has_unbegun && worker.has_room_for(it.need))
            else {
                waits.idle.remove(agent);
                continue;
            };
            let now = self.clock.now();
            let idle = now.since(*waits.idle.entry(agent.clone()).or_insert(now));
            self.check(Invariant::NoIdleRoom, idle <= REACTION, || {
                format!("{agent} has had room for {idle:?}, and job {} waits", waiting.job)
            });
        }
    }

    fn check_shares(&self, contenders: &[Contender], waits: &mut Waits, longest: Duration) {
        // A newcomer must wait for running tasks, and on one slot each holds it for a task at a time.
        let settled =
            || contenders.iter().filter(|it| it.has_backlog && it.age > longest + REACTION);
        let slack = (3 * (longest + REACTION).as_millis() / LOOK_INTERVAL.as_millis()) as u64;
        for a in settled() {
            for b in settled().filter(|b| a.job < b.job && a.priority == b.priority) {
                let held = waits.held.entry((a.job, b.job)).or_default();
                *held = (held.0 + a.running, held.1 + b.running);
                let is_fair = held.0.max(held.1) <= held.0.min(held.1) * SHARE_RATIO_MAX + slack;
                self.check(Invariant::FairShare, is_fair, || {
                    format!("jobs {} and {} have held {held:?}", a.job, b.job)
                });
            }
        }
    }
}
