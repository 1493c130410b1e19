//! Stands in for agents that report to nobody. The main type is [`Listed`].

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use async_trait::async_trait;
use neap_cloud::{CloudError, CloudProvider, Grants, Machine, MachineState, Offering, Shape};
use neap_types::{AgentId, MachineId, OfferingId, PoolName, RequestId};

use crate::{Agent, Observation, Timing, Workload};

/// A workload with no tasks, and an idle agent on each listed machine. It is the fleet's provider
/// too, so that it sees the fleet's own listings and makes no call of its own.
#[derive(Debug)]
pub(super) struct Listed {
    provider: Arc<dyn CloudProvider>,
    seen: Mutex<Seen>,
}

#[derive(Debug, Default)]
struct Seen {
    offerings: Option<BTreeMap<OfferingId, Offering>>,
    /// An agent has the name of its machine, and stays until the fleet evicts it.
    agents: Option<BTreeMap<AgentId, Sighting>>,
}

#[derive(Debug)]
struct Sighting {
    machine: MachineId,
    offering: OfferingId,
    /// Absence from one listing is not death, so it only puts the agent out of touch.
    is_in_last_listing: bool,
}

impl Listed {
    pub(super) fn new(provider: Arc<dyn CloudProvider>) -> Self {
        Self { provider, seen: Mutex::default() }
    }

    /// These agents return with a leader's first listing, and are lost only with their machines.
    pub(super) fn adapt(mut timing: Timing) -> Timing {
        timing.rejoin_grace = timing.rejoin_grace.min(timing.workload_deadline);
        timing.lost_grace = timing.listing_lag.saturating_add(timing.boot_timeout);
        timing
    }

    pub(super) fn lacks_pool(&self, pool: &PoolName) -> bool {
        self.seen().offerings.as_ref().is_some_and(|all| all.values().all(|it| it.pool != *pool))
    }

    fn seen(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[async_trait]
impl CloudProvider for Listed {
    async fn offerings(&self) -> Result<Vec<Offering>, CloudError> {
        let all = self.provider.offerings().await?;
        self.seen().offerings = Some(all.iter().map(|it| (it.id.clone(), it.clone())).collect());
        Ok(all)
    }

    async fn launch(&self, request: &RequestId, shape: &Shape) -> Result<Grants, CloudError> {
        self.provider.launch(request, shape).await
    }

    async fn list(&self) -> Result<Vec<Machine>, CloudError> {
        let listing = self.provider.list().await?;
        let mut seen = self.seen();
        let agents = seen.agents.get_or_insert_default();
        agents.values_mut().for_each(|sighting| sighting.is_in_last_listing = false);
        agents.extend(listing.iter().filter(|it| it.state != MachineState::Terminated).map(|it| {
            let (machine, offering) = (it.id.clone(), it.offering.clone());
            (it.id.as_str().into(), Sighting { machine, offering, is_in_last_listing: true })
        }));
        Ok(listing)
    }

    async fn terminate(&self, machines: &[MachineId]) -> Result<(), CloudError> {
        self.provider.terminate(machines).await
    }
}

#[async_trait]
impl Workload for Listed {
    async fn observe(&self) -> Option<Observation> {
        let seen = self.seen();
        let offerings = seen.offerings.as_ref()?;
        let agents = seen.agents.as_ref()?.iter().map(|(id, sighting)| {
            let resources = offerings.get(&sighting.offering).map(|it| it.resources.clone());
            let machine = Some(sighting.machine.clone());
            let mut agent = Agent::idle(id.clone(), machine, resources.unwrap_or_default());
            agent.connected = sighting.is_in_last_listing;
            agent
        });
        Some(Observation::new(Vec::new(), agents.collect()))
    }

    async fn retire(&self, _: &AgentId) -> bool {
        true
    }

    async fn evict(&self, agent: &AgentId) {
        if let Some(agents) = &mut self.seen().agents {
            agents.remove(agent);
        }
    }
}
