//! A cloud, a storage and a workload for fleets to run in. The main type is [`World`].

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use async_trait::async_trait;
use neap_cloud::Offering;
use neap_fleet::{
    Agent, Demand, Fleet, FleetError, Observation, Policy, PoolPolicy, Timing, Workload,
    instances::{InstanceManager, Records},
};
use neap_memory::{CallKind, MachineEvent, MemoryCloud, MemoryStorage};
use neap_types::{AgentId, Clock, MachineId, Money, Resources, Term, Time};
use tokio::{sync::Notify, time::sleep};

pub(crate) fn pool() -> PoolPolicy {
    PoolPolicy::new("cpu".into()).idle(Duration::from_secs(30))
}

pub(crate) struct World {
    pub(crate) cloud: MemoryCloud,
    pub(crate) storage: MemoryStorage,
    pub(crate) tasks: Arc<Tasks>,
    pub(crate) timing: Timing,
    pub(crate) clock: Clock,
    term: u64,
}

impl World {
    /// Each machine holds one task, and brings up its agent after `boot`.
    pub(crate) fn new(timing: Timing, boot: Duration) -> Self {
        let offering =
            |name, price| Offering::new("cpu", name, Resources::cpus(1), Money::from_nanos(price));
        let cloud = MemoryCloud::new([offering("cheap", 1).spot(), offering("dear", 2)]);
        let tasks = Arc::<Tasks>::default();
        let (mut events, agents) = (cloud.subscribe(), tasks.clone());
        tokio::spawn(async move {
            while let Some(event) = events.recv().await {
                match event {
                    MachineEvent::Launched(it) => {
                        drop(tokio::spawn(agents.clone().boot(it.id, boot)))
                    }
                    MachineEvent::Ended(it) => agents.change(|state| state.dead.extend([it.id])),
                }
            }
        });
        let clock = Clock::starting_at(Time::from_millis(1_000_000));
        Self { cloud, storage: MemoryStorage::new(), tasks, timing, clock, term: 0 }
    }

    pub(crate) async fn lead(&mut self, pool: PoolPolicy) -> Result<Fleet, FleetError> {
        self.term += 1;
        let provider = self.cloud.provider("test".into());
        Fleet::builder(Arc::new(self.storage.clone()), Arc::new(provider))
            .policy(Policy::new([pool]))
            .timing(self.timing.clone())
            .clock(self.clock)
            .workload(self.tasks.clone())
            .take_over(Term(self.term))
            .await
    }

    /// What is durable at this instant, whatever faults the leaders meet.
    pub(crate) async fn records(&self) -> Records {
        InstanceManager::inspect(&self.storage.separate_link()).await.unwrap()
    }

    /// The calls so far that change something.
    pub(crate) fn writes(&self) -> Vec<CallKind> {
        let kinds = self.cloud.calls().into_iter().map(|call| call.kind);
        kinds.filter(|kind| matches!(kind, CallKind::Launch(..) | CallKind::Terminate(_))).collect()
    }
}

/// Some number of endless tasks, each of which takes any free agent at once.
#[derive(Default)]
pub(crate) struct Tasks {
    state: Mutex<State>,
    changed: Notify,
}

#[derive(Default)]
pub(crate) struct State {
    count: usize,
    /// Whether each is busy. An agent has the name of its machine.
    agents: BTreeMap<MachineId, bool>,
    dead: BTreeSet<MachineId>,
    pub(crate) observations: usize,
    pub(crate) is_stuck: bool,
}

impl State {
    pub(crate) fn waiting(&self) -> usize {
        self.count - self.agents.values().filter(|&&is_busy| is_busy).count()
    }
}

impl Tasks {
    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub(crate) fn set(&self, count: usize) {
        self.change(|state| state.count = count);
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        let state = &mut *self.state();
        change(state);
        for (index, is_busy) in state.agents.values_mut().enumerate() {
            *is_busy = index < state.count;
        }
        self.changed.notify_one();
    }

    async fn boot(self: Arc<Self>, machine: MachineId, takes: Duration) {
        sleep(takes).await;
        self.change(|state| {
            if !state.dead.contains(&machine) {
                state.agents.insert(machine, false);
            }
        });
    }
}

#[async_trait]
impl Workload for Tasks {
    async fn observe(&self) -> Option<Observation> {
        if self.state().is_stuck {
            return std::future::pending().await;
        }
        let mut state = self.state();
        state.observations += 1;
        let agents = state.agents.iter().map(|(machine, &is_busy)| {
            let id = machine.as_str().into();
            let mut agent = Agent::idle(id, Some(machine.clone()), Resources::cpus(1));
            agent.free.subtract(&Resources::cpus(1), is_busy.into());
            (agent.busy, agent.connected) = (is_busy, !state.dead.contains(machine));
            agent
        });
        let waiting = Demand::new(Resources::cpus(1), state.waiting() as u64);
        Some(Observation::new(vec![waiting], agents.collect()))
    }

    async fn retire(&self, agent: &AgentId) -> bool {
        let is_busy = self.state().agents.get(&agent.as_str().into()) == Some(&true);
        if !is_busy {
            self.evict(agent).await;
        }
        !is_busy
    }

    async fn evict(&self, agent: &AgentId) {
        self.change(|state| {
            state.agents.remove(&agent.as_str().into());
        });
    }

    async fn changed(&self) {
        self.changed.notified().await;
    }
}
