//! Clearing a worker for a task that smaller ones keep overtaking.
//!
//! A stage claims the worker on which it is about to be overtaken again. Others then start there only
//! in what its task would leave free, so its wait ends when the tasks that are there have.

use std::{iter::once, time::Duration};

use neap_types::{AgentId, Resources, Time};

use super::{Scheduler, Worker};
use crate::StageId;

/// How long a stage is overtaken by its equals before it claims. Room often comes by itself within this.
const PATIENCE: Duration = Duration::from_secs(2);
/// The same while machines are on their way, which may have been bought for it.
const PATIENCE_WHILE_GROWING: Duration = Duration::from_secs(120);

impl Scheduler {
    /// Whether a task of `stage` may start on the worker despite any claim on it.
    pub(super) fn respects_claim(&self, worker: &Worker, stage: StageId, need: &Resources) -> bool {
        let claimant = worker.claimed_by.filter(|&it| it != stage);
        let claimant = claimant.filter(|it| self.priority(it.job) >= self.priority(stage.job));
        claimant.and_then(|it| self.ledger.stage(it)).is_none_or(|(spec, _)| {
            let mut rest = worker.room.clone();
            rest.take(&spec.resources, 1);
            rest.holds(need)
        })
    }

    /// `rival` is about to start on the worker, ahead of stages whose turn came first. Says whether one
    /// of those has claimed the worker.
    pub(super) fn claim_instead(
        &mut self,
        now: Time,
        passed_over: &[StageId],
        agent: &AgentId,
        rival: StageId,
    ) -> bool {
        for &stage in passed_over {
            if !self.could_clear(now, agent, stage, rival) {
                continue;
            }
            let allowed = self.claims_allowed(now, stage, rival);
            let pulse = self.pulses.entry(stage).or_default();
            pulse.overtaken.get_or_insert(now);
            if (pulse.claims.len() as u64) < allowed {
                self.set_claim(agent, Some(stage));
                return true;
            }
        }
        false
    }

    /// Notes that a task of the stage has started on the worker.
    pub(super) fn satisfy_claim(&mut self, now: Time, agent: &AgentId, stage: StageId) {
        let Some(pulse) = self.pulses.get_mut(&stage) else { return };
        // Having had to claim, it need not be patient again for its next task.
        let had_claimed = pulse.claims.contains(agent);
        let impatient = now.as_millis().saturating_sub(PATIENCE.as_millis() as u64);
        pulse.overtaken = had_claimed.then_some(Time::from_millis(impatient));
        if had_claimed {
            self.set_claim(agent, None);
            self.changed.insert(agent.clone());
        }
    }

    /// Frees the workers whose claimants have nothing to start, or could no longer start it there.
    pub(super) fn release_idle_claims(&mut self, now: Time) {
        if self.pulses.values().all(|pulse| pulse.claims.is_empty()) {
            return;
        }
        let waiting: Vec<_> = self.placeable_stages(now).map(|(stage, _)| stage).collect();
        let mut idle = Vec::new();
        for (&id, pulse) in &self.pulses {
            let spec = self.ledger.stage(id).filter(|_| waiting.binary_search(&id).is_ok());
            let is_of_use = |agent: &AgentId| {
                self.workers.get(agent).zip(spec).is_some_and(|(worker, (spec, _))| {
                    // With room there, it is something else that keeps the task from starting.
                    let is_in_vain =
                        !self.changed.contains(agent) && worker.has_seat(id, &spec.resources);
                    self.suits(worker, id, spec) && !is_in_vain
                })
            };
            idle.extend(pulse.claims.iter().filter(|it| !is_of_use(it)).map(|it| (id, it.clone())));
        }
        for (stage, agent) in idle {
            self.set_claim(&agent, None);
            self.changed.insert(agent.clone());
            let Some(pulse) = self.pulses.get_mut(&stage) else { continue };
            pulse.claims.remove(&agent);
            pulse.overtaken = None;
            if pulse.is_spent() && !self.ready.contains(&stage) {
                self.pulses.remove(&stage);
            }
        }
    }

    /// Whether the stage's task would fit on the worker once the tasks that must make way have ended.
    fn could_clear(&self, now: Time, agent: &AgentId, id: StageId, rival: StageId) -> bool {
        let (Some(worker), Some((spec, stage)), Some((rival_spec, _))) =
            (self.workers.get(agent), self.ledger.stage(id), self.ledger.stage(rival))
        else {
            return false;
        };
        let priority = self.priority(id.job);
        let stays = |other: StageId| other == id || self.priority(other.job) > priority;
        // A stage that runs elsewhere has no need to leave a GPU idle.
        let idles_gpu = rival_spec.resources.get("gpu") > 0
            && spec.resources.get("gpu") == 0
            && self.seats(id) > 0;
        let has_task_for_it = || {
            self.fresh_attempt(now, id, stage).is_some()
                || self
                    .due_retries(now, id)
                    .any(|it| self.worker_for_retry(it, once(agent)).is_some())
        };
        worker.claimed_by.is_none_or(|other| self.priority(other.job) < priority)
            && !idles_gpu
            && self.suits(worker, id, spec)
            && !self.avoids(now, worker, id, spec)
            && !worker.awaits_mix(now)
            && worker.room_beside(stays).holds(&spec.resources)
            && has_task_for_it()
    }

    /// A claimed worker may hold a very long task, so one more is allowed each time the wait doubles.
    fn claims_allowed(&self, now: Time, id: StageId, rival: StageId) -> u64 {
        let Some(((_, stage), pulse)) = self.ledger.stage(id).zip(self.pulses.get(&id)) else {
            return 0;
        };
        let waited = pulse.overtaken.map_or(Duration::ZERO, |since| now.since(since));
        let patience = if self.is_growing { PATIENCE_WHILE_GROWING } else { PATIENCE };
        let doublings = (waited.as_millis() / patience.as_millis()).checked_ilog2().map(u64::from);
        let tasks = self.startable_tasks(now, id, stage);
        if self.priority(id.job) > self.priority(rival.job) {
            tasks + doublings.unwrap_or(0)
        } else {
            doublings.map_or(0, |more| pulse.seats.clamp(1, tasks.max(1)) + more)
        }
    }

    fn set_claim(&mut self, agent: &AgentId, stage: Option<StageId>) {
        let Some(worker) = self.workers.get_mut(agent) else { return };
        let old = std::mem::replace(&mut worker.claimed_by, stage);
        old.and_then(|it| self.pulses.get_mut(&it)).map(|pulse| pulse.claims.remove(agent));
        stage.and_then(|it| self.pulses.get_mut(&it)).map(|it| it.claims.insert(agent.clone()));
    }
}
