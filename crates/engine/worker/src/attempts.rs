//! The attempts that a worker holds, and which of them runs next. The main type is [`Attempts`].

use std::{collections::BTreeMap, sync::Arc};

use futures::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use neap_protocol::{Report, StageContext};
use neap_scheduler::{AttemptId, Failure, Finished, Outcome, Room, StageId};
use tokio::sync::Notify;

use crate::{
    Assignment, Batch, Runner, StageRunner, Unfit,
    queue::{Queue, Readiness},
    reports::{Due, Reports},
};

/// Twice what a controller queues on its whole fleet. More is handed back.
const HELD_MAX: usize = 1 << 17;
/// A controller says to forget its stages long before this.
const STAGES_MAX: usize = 1 << 14;

pub(crate) struct Attempts {
    runner: Arc<dyn Runner>,
    whole: Room,
    room: Room,
    queues: BTreeMap<StageId, Queue>,
    /// The stages that may have attempts. Most described ones have none.
    active: Vec<StageId>,
    preparing: FuturesUnordered<BoxFuture<'static, Prepared>>,
    running: FuturesUnordered<BoxFuture<'static, Ran>>,
    changed: Arc<Notify>,
    turns: u64,
    reports: Reports,
}

struct Prepared(StageId, Arc<StageContext>, Result<Arc<dyn StageRunner>, Unfit>);
struct Ran(StageId, Arc<StageContext>, Arc<Batch>);

/// An instruction that makes no sense on this link.
pub(crate) struct OutOfStep;

impl Attempts {
    pub(crate) fn new(runner: Arc<dyn Runner>, room: Room) -> Self {
        Self {
            runner,
            whole: room.clone(),
            room,
            queues: BTreeMap::new(),
            active: Vec::new(),
            preparing: FuturesUnordered::new(),
            running: FuturesUnordered::new(),
            changed: Arc::default(),
            turns: 0,
            reports: Reports::default(),
        }
    }

    pub(crate) fn describe(
        &mut self,
        stage: StageId,
        context: Arc<StageContext>,
    ) -> Result<(), OutOfStep> {
        let queue = self.queues.entry(stage).or_insert_with(|| Queue::new(context.clone()));
        if queue.context != context {
            // A queue has one description, and those that wait were ordered under the other.
            queue.recall(usize::MAX, &mut self.reports);
            (queue.context, queue.readiness) = (context, Readiness::Unprepared);
        }
        if self.queues.len() > STAGES_MAX { Err(OutOfStep) } else { Ok(()) }
    }

    pub(crate) fn forget_stages(&mut self) {
        self.queues.retain(|_, queue| !queue.is_idle());
        self.active.retain(|stage| self.queues.contains_key(stage));
    }

    pub(crate) fn queue(&mut self, assignment: Assignment, seats: u32) -> Result<(), OutOfStep> {
        let Assignment(attempt, _) = assignment;
        let stage = attempt.task.stage;
        let queue = self.queues.get_mut(&stage).ok_or(OutOfStep)?;
        queue.seats = seats.max(1);
        if !self.reports.hold(attempt) {
            return Ok(());
        }
        if self.reports.held() > HELD_MAX {
            self.reports.hand_back(attempt);
            return Ok(());
        }
        if queue.is_idle() && !self.active.contains(&stage) {
            self.turns += 1;
            queue.turn = self.turns;
            self.active.push(stage);
        }
        queue.waiting.push_back(assignment);
        Ok(())
    }

    pub(crate) fn recall(&mut self, stage: StageId, count: u32) {
        if let Some(queue) = self.queues.get_mut(&stage) {
            queue.recall(count as usize, &mut self.reports);
        }
    }

    pub(crate) fn recall_all(&mut self) {
        self.each_active(|queue, reports| queue.recall(usize::MAX, reports));
    }

    pub(crate) fn stop(&mut self, attempt: AttemptId) {
        if let Some(queue) = self.queues.get_mut(&attempt.task.stage) {
            queue.stop(attempt, &mut self.reports);
        }
    }

    pub(crate) fn acknowledge(&mut self, attempt: AttemptId) {
        self.reports.acknowledge(attempt);
        if let Some(queue) = self.queues.get_mut(&attempt.task.stage) {
            queue.failed.retain(|&failed| failed != attempt);
        }
    }

    pub(crate) fn stop_all(&mut self) {
        self.each_active(Queue::stop_all);
    }

    /// Starts whatever has a seat and fits, a batch for each stage in turn.
    pub(crate) fn start_what_fits(&mut self) {
        self.active.retain(|stage| self.queues.get(stage).is_some_and(|queue| !queue.is_idle()));
        while let Some(stage) = self.next_in_turn() {
            let Some(queue) = self.queues.get_mut(&stage) else { return };
            let context = queue.context.clone();
            if let Readiness::Ready(runner) = &queue.readiness {
                let (runner, batch) = (runner.clone(), queue.next_batch(self.changed.clone()));
                self.turns += 1;
                queue.turn = self.turns;
                self.room.take(&context.resources, 1);
                self.running.push(Box::pin(async move {
                    runner.run(&batch).await;
                    Ran(stage, context, batch)
                }));
            } else {
                queue.readiness = Readiness::Preparing;
                let (runner, first) = (self.runner.clone(), queue.waiting[0].clone());
                let fits = self.whole.holds(&context.resources);
                self.preparing.push(Box::pin(async move {
                    let prepared = if fits {
                        runner.prepare(context.clone(), first).await
                    } else {
                        Err(Unfit::Declined(format!("is too small for {}", context.resources)))
                    };
                    Prepared(stage, context, prepared)
                }));
            }
        }
    }

    fn next_in_turn(&self) -> Option<StageId> {
        let queues = self.active.iter().filter_map(|stage| self.queues.get_key_value(stage));
        let able = queues.filter(|(_, queue)| match queue.readiness {
            Readiness::Unprepared => !queue.waiting.is_empty(),
            Readiness::Preparing => false,
            Readiness::Ready(_) => queue.wants_seat() && self.room.holds(&queue.context.resources),
        });
        able.min_by_key(|(_, queue)| queue.turn).map(|(&stage, _)| stage)
    }

    /// Drives the attempts until something has changed. Safe to cancel.
    pub(crate) async fn advance(&mut self) {
        tokio::select! {
            biased;
            Some(ran) = self.running.next() => self.vacate(ran),
            Some(prepared) = self.preparing.next() => self.take_prepared(prepared),
            () = self.changed.notified() => {}
        }
        self.changed.notified().now_or_never();
        self.each_active(Queue::collect);
    }

    fn vacate(&mut self, Ran(stage, context, batch): Ran) {
        self.room.give_back(&context.resources, 1);
        if let Some(queue) = self.queues.get_mut(&stage) {
            queue.vacate(&batch, &mut self.reports);
        }
    }

    fn take_prepared(&mut self, Prepared(stage, context, prepared): Prepared) {
        let queue = self.queues.get_mut(&stage).filter(|it| Arc::ptr_eq(&it.context, &context));
        let Some(queue) = queue else { return };
        queue.readiness = Readiness::Unprepared;
        match prepared {
            Ok(runner) => queue.readiness = Readiness::Ready(runner),
            Err(Unfit::Declined(reason)) => {
                queue.recall(usize::MAX, &mut self.reports);
                self.reports.decline(stage, reason);
            }
            Err(Unfit::Failed(cause)) => {
                if let Some(Assignment(attempt, _)) = queue.waiting.pop_front() {
                    self.reports.finish(Finished(attempt, Outcome::Failed(Failure::new(cause)), 0));
                    self.reports.hurry();
                }
            }
        }
    }

    fn each_active(&mut self, mut visit: impl FnMut(&mut Queue, &mut Reports)) {
        for stage in &self.active {
            if let Some(queue) = self.queues.get_mut(stage) {
                visit(queue, &mut self.reports);
            }
        }
    }

    pub(crate) fn is_running_any(&self) -> bool {
        !self.running.is_empty()
    }

    pub(crate) fn seats(&self) -> Vec<(StageId, u32)> {
        let busy = self.queues.iter().filter(|(_, queue)| !queue.is_idle());
        busy.map(|(&stage, queue)| (stage, queue.seats)).collect()
    }

    pub(crate) fn reports(&mut self) -> &mut Reports {
        &mut self.reports
    }

    pub(crate) fn due(&self) -> Due {
        self.reports.due()
    }

    pub(crate) fn report(&mut self, is_heartbeat: bool) -> Report {
        let mut report = self.reports.next();
        self.each_active(|queue, _| {
            queue.note_report();
            report.running.extend(is_heartbeat.then(|| queue.running()).into_iter().flatten());
        });
        report
    }
}
