//! Follows each machine's agent: its arrival, its idleness and its loss.

use neap_types::Time;

use super::{Concern, Pass, Reconciler};
use crate::{
    Agent,
    instances::{Change, Instance, Kind, Status},
};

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

    fn await_agent(&mut self, instance: &Instance, pass: &mut Pass<'_>) {
        let pool = self.offering_of(instance).map(|offering| offering.pool.clone());
        if let Some(agent) = pass.agent_of(instance) {
            let change = Change::Running { agent: agent.id.clone() };
            pass.update(instance.id, change, "its agent has joined");
            pool.inspect(|pool| self.obstacles.setup_succeeded(pool));
            return;
        }
        let (since, timeout) = (instance.since().at, self.timing.boot_timeout);
        if self.is_awaited(instance, pass) || !pass.is_due(since + timeout) {
            return pass.doubt(since);
        }
        let why = format!("no agent joined within {timeout:?}");
        let change = match instance.status() {
            Status::Installing => Change::InstallFailed,
            _ => Change::AllocationTimedOut,
        };
        pass.update(instance.id, change, &*why);
        pool.inspect(|pool| self.obstacles.setup_failed(pool, instance.id, &why, pass));
    }

    fn watch_agent(&self, instance: &Instance, pass: &mut Pass<'_>) -> Presence {
        let condition = Condition::of(pass.agent_of(instance));
        let earlier = self.presences.get(&instance.id).filter(|it| it.condition == condition);
        let since = earlier.map_or(pass.now, |earlier| earlier.since);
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
