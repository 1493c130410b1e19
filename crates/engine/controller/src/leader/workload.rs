//! The scheduler as the fleet's workload.

use async_trait::async_trait;
use neap_fleet::{Agent, Demand, Observation, Workload};
use neap_storage::Position;
use neap_types::{AgentId, Time};

use super::{Core, Handle};

impl Core {
    /// Changes whenever an observation would, and is cheap to compare.
    pub(super) fn outline(&self, now: Time) -> (Position, usize, u64) {
        let waiting = self.scheduler.waiting(now).map(|waiting| waiting.count).sum();
        (self.journal.recorded(), self.links.len(), waiting)
    }

    fn observation(&self, now: Time) -> Observation {
        let waiting = self.scheduler.waiting(now).map(|waiting| {
            let mut demand = Demand::new(waiting.resources.clone(), waiting.count);
            demand.duration = waiting.duration;
            demand
        });
        let agents = self.scheduler.workers().map(|worker| {
            let (machine, resources) =
                (worker.member.machine.clone(), worker.member.resources.clone());
            let mut agent = Agent::idle(worker.agent.clone(), machine, resources);
            agent.free = worker.free.clone();
            (agent.busy, agent.connected) = (worker.busy, worker.connected);
            agent
        });
        Observation::new(waiting.collect(), agents.collect())
    }
}

#[async_trait]
impl Workload for Handle {
    async fn observe(&self) -> Option<Observation> {
        self.0.read(|core| core.observation(self.0.now())).ok()
    }

    async fn retire(&self, agent: &AgentId) -> bool {
        self.0.with(|core| core.scheduler.retire(agent)) == Ok(true)
            && self.0.settle().await.is_ok()
    }

    async fn drain(&self, agent: &AgentId) {
        let _ = self.0.with(|core| core.scheduler.drain(agent));
    }

    async fn evict(&self, agent: &AgentId) {
        let _ = self.0.with(|core| core.scheduler.evict(self.0.now(), agent));
    }

    async fn changed(&self) {
        self.0.workload_changed.notified().await;
    }
}
