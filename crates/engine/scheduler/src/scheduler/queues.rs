//! Queueing short tasks ahead at workers, and taking them back.
//!
//! A seat that had to ask for each task would idle for two commits and a round trip every time. So it
//! is given about one quantum of work in advance, which is also the longest that anybody else waits
//! because of it.

use std::{cmp::Reverse, collections::BTreeSet, time::Duration};

use neap_types::{AgentId, Time};

use super::{Order, Scheduler, placement::Round};
use crate::{AttemptId, StageId};

const QUANTUM_MIN: Duration = Duration::from_millis(40);
/// Topping a queue up takes about two commits, and it should never run dry meanwhile.
const COMMITS_IN_A_QUANTUM: u32 = 6;
/// A queue that has not moved for this many quanta, or holds as many, is taken back.
const QUANTA_MAX: u32 = 4;
/// Keeps a message, and the cost of a lost worker, small.
const LANE_QUEUE_MAX: u64 = 2048;
/// Keeps the leader's memory and its snapshots small, however large the fleet.
const FLEET_QUEUE_MAX: u64 = 65_536;
/// A few quick tasks say little about the rest, so each earns only this many places in a queue.
const PLACES_PER_SUCCESS: u64 = 8;
/// A task that was on this many lost workers gets a seat of its own, where it can be watched.
const EXPOSURES_MAX: u32 = 2;

impl Scheduler {
    /// Says how long a commit takes of late.
    pub fn set_commit_latency(&mut self, latency: Duration) {
        self.commit_latency = latency;
    }

    pub(super) fn tend_queues(&mut self, round: &Round) {
        let changed = round.changed.iter().filter_map(|agent| self.workers.get_key_value(agent));
        let lanes = changed.flat_map(|(agent, it)| it.lanes.keys().map(|&it| (agent.clone(), it)));
        let lanes: BTreeSet<_> = lanes.chain(round.granted.iter().cloned()).collect();
        let waiting: Vec<_> = self.placeable_stages(round.now).map(|(stage, _)| stage).collect();
        for lane in lanes {
            let (is_new, (agent, stage)) = (round.granted.contains(&lane), lane);
            if !self.may_queue(round.now, &agent, stage) {
                self.recall(&agent, stage, u32::MAX);
            } else if waiting.binary_search(&stage).is_ok() {
                // A seat that others want is filled once, and given out afresh when it has run dry.
                match self.strongest_rival(&agent, stage, &waiting) {
                    Some(rival) if rival > self.priority(stage.job) => {
                        self.recall(&agent, stage, u32::MAX)
                    }
                    Some(rival) if rival == self.priority(stage.job) && !is_new => {}
                    _ => self.fill(round.now, &agent, stage),
                }
            }
        }
        self.spread_queues(round);
    }

    /// Takes back what waits behind tasks that have turned out long, so that the fleet sees it.
    pub(super) fn review_queues(&mut self, now: Time) {
        let longest = self.quantum() * QUANTA_MAX;
        if self.next_queue_review.is_some_and(|at| at <= now) {
            self.next_queue_review = None;
            let lanes = self
                .queued_stages()
                .flat_map(|stage| self.queues(stage).map(move |it| (stage, it.1)));
            for (stage, agent) in lanes.collect::<Vec<_>>() {
                let Some(lane) = self.workers.get(&agent).and_then(|it| it.lanes.get(&stage))
                else {
                    continue;
                };
                let pace = self.pulses.get(&stage).map_or(Duration::ZERO, |pulse| pulse.pace);
                let is_too_deep = pace.saturating_mul(lane.queued() / lane.seats) > longest;
                if is_too_deep || !self.may_queue(now, &agent, stage) {
                    self.recall(&agent, stage, u32::MAX);
                }
            }
        }
        // One that has been recalled needs no second look until its worker answers.
        if self.next_queue_review.is_none()
            && self.queued_stages().any(|stage| self.queues(stage).next().is_some())
        {
            self.next_queue_review = Some(now + longest);
        }
    }

    /// Asks for up to `count` of the lane's queue, unless an answer is already on its way.
    pub(super) fn recall(&mut self, agent: &AgentId, stage: StageId, count: u32) {
        let worker = self.workers.get_mut(agent).filter(|worker| worker.connected);
        let Some(lane) = worker.and_then(|worker| worker.lanes.get_mut(&stage)) else { return };
        let count = count.min(lane.queued());
        if count > 0 && !std::mem::replace(&mut lane.is_recalled, true) {
            self.order(agent, Order::Recall(stage, count));
        }
    }

    fn quantum(&self) -> Duration {
        QUANTUM_MIN.max(self.commit_latency * COMMITS_IN_A_QUANTUM)
    }

    fn may_queue(&self, now: Time, agent: &AgentId, id: StageId) -> bool {
        let (Some(worker), Some((spec, _))) = (self.workers.get(agent), self.ledger.stage(id))
        else {
            return false;
        };
        let is_moving = worker.lanes.get(&id).is_some_and(|lane| {
            lane.resources == spec.resources
                && now.since(lane.progressed) <= self.quantum() * QUANTA_MAX
        });
        is_moving
            && self.ready.contains(&id)
            && worker.health.is_proven()
            && self.suits(worker, id, spec)
    }

    /// The highest priority among the other waiting stages that could use the worker.
    fn strongest_rival(&self, agent: &AgentId, stage: StageId, waiting: &[StageId]) -> Option<i32> {
        let worker = self.workers.get(agent)?;
        let rivals = waiting.iter().filter(|&&other| {
            other != stage
                && self.ledger.stage(other).is_some_and(|it| self.suits(worker, other, it.0))
        });
        rivals.map(|other| self.priority(other.job)).max()
    }

    fn fill(&mut self, now: Time, agent: &AgentId, id: StageId) {
        for _ in 0..self.shortfall(now, agent, id).unwrap_or(0) {
            let attempt = self.next_to_queue(now, agent, id);
            if attempt.and_then(|attempt| self.start(now, agent, attempt, false)).is_none() {
                return;
            }
        }
    }

    /// How many more attempts the lane's queue should have.
    fn shortfall(&self, now: Time, agent: &AgentId, id: StageId) -> Option<u64> {
        let lane = self.workers.get(agent)?.lanes.get(&id).filter(|lane| !lane.is_recalled)?;
        let (pulse, (_, stage)) = (self.pulses.get(&id)?, self.ledger.stage(id)?);
        let (seats, queued) = (u64::from(lane.seats), u64::from(stage.running) - pulse.seats);
        let in_a_quantum = (self.quantum().as_micros() / pulse.pace.as_micros().max(1)) as u64;
        // Towards the end, every seat should be left with as much as the others.
        let rest = (queued + self.startable_tasks(now, id, stage)).min(FLEET_QUEUE_MAX);
        let limits = [
            in_a_quantum.saturating_mul(seats),
            pulse.measured * PLACES_PER_SUCCESS,
            (rest * seats).div_ceil(pulse.seats),
            LANE_QUEUE_MAX,
        ];
        limits.into_iter().min()?.checked_sub(lane.queued().into())
    }

    fn next_to_queue(&self, now: Time, agent: &AgentId, id: StageId) -> Option<AttemptId> {
        let (_, stage) = self.ledger.stage(id)?;
        let Some((index, task)) = stage.due_task(now) else {
            return self.fresh_attempt(now, id, stage);
        };
        // A task that needs a seat keeps all queues from growing, so it soon gets one.
        let has_failed_here = self.pulses.get(&id)?.failed_on.get(&index) == Some(agent);
        let needs_seat = task.exposures >= EXPOSURES_MAX || has_failed_here;
        (!needs_seat).then(|| id.task(index).attempt(task.attempts + 1))
    }

    /// Takes tasks back for workers that have room, once a stage has no others to give them.
    fn spread_queues(&mut self, round: &Round) {
        for id in self.queued_stages().collect::<Vec<_>>() {
            let Some((spec, stage)) = self.ledger.stage(id).filter(|_| self.ready.contains(&id))
            else {
                continue;
            };
            let is_spent = self.startable_tasks(round.now, id, stage) == 0;
            let among_all = self.pulses.get(&id).is_some_and(|pulse| !pulse.is_spread);
            let roomy =
                is_spent.then(|| self.with_room(round, among_all, id, spec)).into_iter().flatten();
            let roomy =
                roomy.filter(|(_, worker)| self.respects_claim(worker, id, &spec.resources));
            let idle: u64 =
                roomy.map(|(_, it)| it.room.copies(&spec.resources).min(LANE_QUEUE_MAX)).sum();
            self.pulses.entry(id).and_modify(|pulse| pulse.is_spread = is_spent);
            if idle > 0 {
                self.recall_for(id, idle);
            }
        }
    }

    /// Gives `idle` seats their part of the deepest queues.
    fn recall_for(&mut self, id: StageId, idle: u64) {
        let mut queues: Vec<_> = self.queues(id).collect();
        queues.sort_unstable_by_key(|(queued, _)| Reverse(*queued));
        queues.truncate(idle as usize);
        let each = idle.div_ceil(queues.len().max(1) as u64);
        for (queued, agent) in queues {
            let lane = self.workers.get(&agent).and_then(|worker| worker.lanes.get(&id));
            let seats = lane.map_or(1, |lane| u64::from(lane.seats));
            self.recall(&agent, id, (u64::from(queued) * each).div_ceil(each + seats) as u32);
        }
    }

    fn queued_stages(&self) -> impl Iterator<Item = StageId> {
        let has_queue = |(&id, pulse): (&StageId, &super::Pulse)| {
            (u64::from(self.ledger.stage(id)?.1.running) > pulse.seats).then_some(id)
        };
        self.pulses.iter().filter_map(has_queue)
    }

    /// The length of each of the stage's queues that could be recalled now, with its worker.
    fn queues(&self, stage: StageId) -> impl Iterator<Item = (u32, AgentId)> {
        self.pulses.get(&stage).into_iter().flat_map(|pulse| &pulse.agents).filter_map(
            move |agent| {
                let lane = self.workers.get(agent).filter(|it| it.connected)?.lanes.get(&stage)?;
                (lane.queued() > 0 && !lane.is_recalled).then(|| (lane.queued(), agent.clone()))
            },
        )
    }
}
