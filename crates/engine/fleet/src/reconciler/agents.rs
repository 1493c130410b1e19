//! Follows each machine's agent: its idleness, its interruption and its loss.

use neap_types::Time;

use super::{Concern, Pass, Reconciler, obstacles::Fault};
use crate::{
    Agent,
    instances::{Change, Instance, Kind, Status},
};

const INTERRUPTED: &str = "the provider is about to take it back";

/// What an agent has been doing, and since when.
#[derive(Clone, Copy)]
pub(super) struct Presence {
    pub(super) condition: Condition,
    pub(super) since: Time,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Condition {
    Idle,
    Busy,
    Disconnected,
    Absent,
}

impl Condition {
    fn of(agent: Option<&Agent>) -> Self {
        match agent {
            None => Self::Absent,
            Some(agent) if !agent.connected => Self::Disconnected,
            Some(agent) if agent.busy => Self::Busy,
            Some(_) => Self::Idle,
        }
    }
}

impl Reconciler {
    pub(super) fn follow_agents(&mut self, pass: &mut Pass<'_>) {
        if pass.observation.is_none() {
            return self.go_blind(pass);
        }
        self.blind_passes = 0;
        for instance in pass.select(Status::is_booting) {
            if instance.kind == Kind::Worker {
                self.await_agent(&instance, pass);
            }
        }
        let joined = pass.select(|status| {
            matches!(status, Status::Running | Status::StopRequested | Status::Draining)
        });
        let workers = joined.iter().filter(|instance| instance.kind == Kind::Worker);
        self.presences = workers.map(|it| (it.id, self.watch_agent(it, pass))).collect();
    }

    /// Nothing is concluded about agents from a workload that does not answer.
    fn go_blind(&mut self, pass: &mut Pass<'_>) {
        self.blind_passes = self.blind_passes.saturating_add(1);
        pass.is_due(pass.now + self.timing.retry.after(self.blind_passes));
        if !self.is_ending && pass.now >= self.took_over + self.timing.rejoin_grace {
            pass.complain(Concern::Workload, || "the workload does not answer".to_owned());
        }
    }

    fn watch_agent(&mut self, instance: &Instance, pass: &mut Pass<'_>) -> Presence {
        let agent = pass.agent_of(instance);
        let condition = Condition::of(agent);
        let earlier = self.presences.get(&instance.id).filter(|it| it.condition == condition);
        let since = earlier.map_or(pass.now, |earlier| earlier.since);
        if earlier.is_none()
            && condition == Condition::Busy
            && self.loads.contains_key(&instance.id)
        {
            let pool = self.offering_of(instance).map(|offering| offering.pool.clone());
            pool.inspect(|pool| self.obstacles.clear(pool, Fault::Unused));
        }
        agent.inspect(|agent| self.learn_size(instance, agent));
        if agent.is_some_and(|agent| agent.interrupted) && instance.status() != Status::Draining {
            pass.update(instance.id, Change::Draining, INTERRUPTED);
            self.decisions.note(pass.now, instance, -1, INTERRUPTED);
        }
        if matches!(condition, Condition::Disconnected | Condition::Absent) {
            pass.doubt(since);
        }
        if condition == Condition::Absent && !self.is_awaited(instance, pass) {
            let was_told_to_leave = instance.status() != Status::Running;
            if was_told_to_leave || pass.is_due(since + self.timing.lost_grace) {
                pass.update(instance.id, Change::Stopped, "its agent is gone");
            }
        }
        Presence { condition, since }
    }
}
