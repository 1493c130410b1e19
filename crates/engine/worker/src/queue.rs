//! One stage's attempts on a worker, until they end. The main type is [`Queue`].

use std::{collections::VecDeque, sync::Arc};

use neap_protocol::StageContext;
use neap_scheduler::{AttemptId, Finished, Outcome, Progress};
use tokio::{sync::Notify, time::Instant};

use crate::{
    Assignment, Batch, StageRunner,
    batch::{BATCH_MAX, Cursor},
    reports::Reports,
};

/// A batch is about this much work at most, since its outcomes come together. That is enough for
/// several of the shortest commands to share one hand-over.
const BATCH_NANOS_MAX: u64 = 10_000_000;
/// With less work than this, handing a batch over would cost as much as running it.
const BATCH_NANOS_MIN: u64 = 250_000;
/// A queue is run and reported in about this many pieces, so that it is topped up before it runs dry.
const PIECES: usize = 4;

pub(crate) struct Queue {
    pub(crate) context: Arc<StageContext>,
    pub(crate) readiness: Readiness,
    pub(crate) seats: u32,
    pub(crate) waiting: VecDeque<Assignment>,
    /// When it was last served, in turns. The longest wait goes first.
    pub(crate) turn: u64,
    taken: Vec<Seat>,
    /// Each keeps a seat until it is acknowledged, since it may be the end of its stage.
    pub(crate) failed: Vec<AttemptId>,
    /// How many attempts the last batch ran, and the nanoseconds of each.
    pace: (usize, u64),
    unreported: usize,
}

pub(crate) enum Readiness {
    Unprepared,
    Preparing,
    Ready(Arc<dyn StageRunner>),
}

/// A running batch, and how much of it the queue has taken in.
struct Seat {
    batch: Arc<Batch>,
    finished: usize,
    /// The attempts from here on are back in the queue.
    kept: usize,
    micros: u64,
    /// About when its present attempt began.
    since: Instant,
}

impl Queue {
    pub(crate) fn new(context: Arc<StageContext>) -> Self {
        Self {
            context,
            readiness: Readiness::Unprepared,
            seats: 1,
            waiting: VecDeque::new(),
            turn: 0,
            taken: Vec::new(),
            failed: Vec::new(),
            pace: (0, u64::MAX),
            unreported: 0,
        }
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.waiting.is_empty() && self.taken.is_empty()
    }

    pub(crate) fn wants_seat(&self) -> bool {
        !self.waiting.is_empty() && self.taken.len() + self.failed.len() < self.seats as usize
    }

    /// Takes a seat for the next attempts.
    pub(crate) fn next_batch(&mut self, changed: Arc<Notify>) -> Arc<Batch> {
        let (last, nanos) = self.pace;
        let share = self.waiting.len().div_ceil(self.seats as usize);
        let lasting = |time: u64| (time / nanos.max(1)) as usize;
        let wanted = (share / PIECES).clamp(lasting(BATCH_NANOS_MIN), lasting(BATCH_NANOS_MAX));
        // An attempt with something to report ends its batch, and sending the rest was then a waste.
        let size = wanted.min(last * 2).clamp(1, BATCH_MAX).min(share);
        let batch = Arc::new(Batch::new(self.waiting.drain(..size).collect(), changed));
        let since = Instant::now();
        self.taken.push(Seat { batch: batch.clone(), finished: 0, kept: size, micros: 0, since });
        batch
    }

    /// Takes in what the running batches have finished or given back.
    pub(crate) fn collect(&mut self, reports: &mut Reports) {
        let mut depth = 0;
        for seat in self.taken.iter_mut().rev() {
            let assignments = seat.batch.assignments();
            for (outcome, micros) in seat.batch.take_ended() {
                let Some(Assignment(attempt, _)) = assignments.get(seat.finished) else { break };
                if !matches!(outcome, Outcome::Succeeded(_)) {
                    reports.hurry();
                }
                self.failed.extend(matches!(outcome, Outcome::Failed(_)).then_some(*attempt));
                reports.finish(Finished(*attempt, outcome, micros));
                seat.finished += 1;
                seat.micros = seat.micros.saturating_add(micros);
                seat.since = Instant::now();
                self.unreported += 1;
            }
            let limit = seat.batch.cursor().limit;
            for assignment in assignments[limit..seat.kept].iter().rev() {
                self.waiting.push_front(assignment.clone());
            }
            seat.kept = limit;
            depth += limit.saturating_sub(seat.finished + 1);
        }
        if self.unreported > 0 && self.unreported * (PIECES - 1) >= depth + self.waiting.len() {
            reports.hurry();
        }
    }

    pub(crate) fn note_report(&mut self) {
        self.unreported = 0;
    }

    /// Frees the seat of a batch whose runner has returned.
    pub(crate) fn vacate(&mut self, batch: &Arc<Batch>, reports: &mut Reports) {
        batch.cut(0);
        self.collect(reports);
        let Some(place) = self.taken.iter().position(|it| Arc::ptr_eq(&it.batch, batch)) else {
            return;
        };
        let Seat { finished, micros, .. } = self.taken.remove(place);
        if finished > 0 {
            self.pace = (finished, micros.saturating_mul(1000) / finished as u64);
        }
    }

    /// Hands back up to `count` attempts from the end.
    pub(crate) fn recall(&mut self, count: usize, reports: &mut Reports) {
        if count > self.waiting.len() {
            self.taken.iter().for_each(|seat| seat.batch.cut(1));
            self.collect(reports);
        }
        let kept = self.waiting.len().saturating_sub(count);
        self.waiting.drain(kept..).for_each(|Assignment(attempt, _)| reports.hand_back(attempt));
    }

    /// Ends the attempt, or hands it back if it has not started.
    pub(crate) fn stop(&mut self, attempt: AttemptId, reports: &mut Reports) {
        let holder = self.taken.iter().find_map(|seat| {
            let held = &seat.batch.assignments()[..seat.kept];
            Some((seat.batch.clone(), held.iter().position(|it| it.0 == attempt)?))
        });
        if let Some((batch, position)) = holder {
            batch.cut(position);
            let Cursor { started, limit } = batch.cursor();
            if limit == 0 || started == position + 1 {
                batch.stop();
            }
            self.collect(reports);
        }
        if let Some(place) = self.waiting.iter().position(|it| it.0 == attempt) {
            self.waiting.remove(place);
            reports.hand_back(attempt);
        }
    }

    pub(crate) fn stop_all(&mut self, reports: &mut Reports) {
        self.taken.iter().for_each(|seat| seat.batch.stop());
        self.recall(usize::MAX, reports);
    }

    pub(crate) fn running(&self) -> impl Iterator<Item = Progress> {
        self.taken.iter().filter_map(|Seat { batch, finished, since, .. }| {
            let position = batch.cursor().started.checked_sub(1).filter(|it| it >= finished)?;
            let (attempt, millis) = (batch.assignments()[position].0, since.elapsed().as_millis());
            Some(Progress { attempt, rows: batch.rows_read(), millis: millis as u64 })
        })
    }
}
