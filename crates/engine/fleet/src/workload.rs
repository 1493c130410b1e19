//! Where the fleet meets whatever gives its machines work. The main type is [`Workload`].

use std::time::Duration;

use async_trait::async_trait;
use neap_types::{AgentId, MachineId, Resources};

/// The work that a fleet follows. An agent is the worker process on a machine.
#[async_trait]
pub trait Workload: Send + Sync + 'static {
    /// What is waiting and which agents are present, from one moment, so that a task that has just
    /// started is not counted twice. `None` if that cannot be told now.
    async fn observe(&self) -> Option<Observation>;

    /// Closes the agent to work if it has none, in one step, and says whether it did. It also
    /// succeeds for an agent that is unknown or already closed.
    async fn retire(&self, agent: &AgentId) -> bool;

    /// Gives the agent no new tasks from now on, so that it empties and can be retired. Without
    /// this, a busy machine over its pool's limit is evicted when the drain times out.
    async fn drain(&self, _agent: &AgentId) {}

    /// Says that the agent's machine is gone or about to be ended, so its work must run elsewhere.
    async fn evict(&self, agent: &AgentId);

    /// Waits until another look may be worthwhile. It is only a hint: the fleet also looks on a
    /// timer. Safe to cancel. A change while nobody waits should end the next wait at once.
    async fn changed(&self) {
        std::future::pending().await
    }
}

/// A workload at one moment.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Observation {
    /// Tasks that could start now but have no place.
    pub waiting: Vec<Demand>,
    /// Every agent that has joined and is not lost or retired.
    pub agents: Vec<Agent>,
}

impl Observation {
    /// What is waiting, and who is there.
    pub fn new(waiting: Vec<Demand>, agents: Vec<Agent>) -> Self {
        Self { waiting, agents }
    }
}

/// Waiting tasks of one size.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Demand {
    /// What each task needs.
    pub resources: Resources,
    /// How many are waiting.
    pub count: u64,
    /// How long such a task has been seen to take.
    pub duration: Option<Duration>,
}

impl Demand {
    /// `count` tasks of unknown duration.
    pub fn new(resources: Resources, count: u64) -> Self {
        Self { resources, count, duration: None }
    }
}

/// A worker process, as its workload sees it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Agent {
    /// Names this life of the process.
    pub id: AgentId,
    /// The machine it says it runs on; none if it was started by hand.
    pub machine: Option<MachineId>,
    /// What it offers in all.
    pub resources: Resources,
    /// What no task is using.
    pub free: Resources,
    /// Whether it has any task.
    pub busy: bool,
    /// False while it is out of touch but not yet given up for lost.
    pub connected: bool,
}

impl Agent {
    /// A connected agent with no task.
    pub fn idle(id: AgentId, machine: Option<MachineId>, resources: Resources) -> Self {
        Self { id, machine, free: resources.clone(), resources, busy: false, connected: true }
    }
}
