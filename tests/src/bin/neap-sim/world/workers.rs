//! The processes that run the shipped worker, whether launched or started by hand.

use std::{sync::Arc, time::Duration};

use neap_types::MachineId;
use neap_worker::{Departure, Milestone, Worker};
use tokio::{
    sync::{Notify, SetOnce},
    time::sleep,
};

use super::{Gate, World, runner::ScriptedRunner};
use crate::{runtime::lock, scenario::Flaw};

const LONGEST_RESTART: Duration = Duration::from_secs(2);

/// Where one life of a worker runs.
#[derive(Default)]
pub(super) struct Node {
    pub(super) name: String,
    /// None if it was started by hand.
    pub(super) machine: Option<MachineId>,
    pub(super) link: Arc<Gate>,
    /// Closed while it is frozen.
    pub(super) processor: Gate,
    /// Set once the provider has said that it will take the machine back.
    pub(super) notice: SetOnce<()>,
    kill: Notify,
    shut_down: Notify,
}

impl Node {
    pub(super) fn kill(&self) {
        self.kill.notify_one();
    }

    /// As SIGTERM does.
    pub(super) fn shut_down(&self) {
        self.shut_down.notify_one();
    }
}

impl World {
    pub(super) fn add_node(&self, name: String, machine: Option<MachineId>) -> Arc<Node> {
        let node = Arc::new(Node { name: name.clone(), machine, ..Node::default() });
        lock(&self.nodes).insert(name, node.clone());
        node
    }

    /// Its machine, if it has one, stays up.
    pub(super) fn kill_worker(&self, node: &Node) {
        node.machine.iter().for_each(|machine| self.oracle.cannot_end_itself(machine, None));
        node.kill();
    }

    /// Runs `process` until it ends or the node is killed.
    pub(super) async fn run_on(&self, node: &Node, process: impl Future<Output = ()>) {
        tokio::select! {
            biased;
            () = node.kill.notified() => self.oracle.worker_ended(&node.name.as_str().into(), None),
            () = node.processor.freezing(process) => {}
        }
    }

    pub(super) async fn work(
        self: &Arc<Self>,
        node: &Arc<Node>,
        worker: Worker,
        flaw: Option<Flaw>,
    ) -> Departure {
        let agent = worker.agent.clone();
        self.oracle.worker_started(&worker, flaw);
        let runner =
            ScriptedRunner { world: self.clone(), node: node.clone(), agent: agent.clone(), flaw };
        let note = |milestone| {
            self.recorder.note(format_args!("{agent}: {milestone:?}"));
            match milestone {
                Milestone::Declined(..) => self.recorder.count("stages declined by a worker"),
                Milestone::Leaving => self.recorder.count("workers that left when told to"),
                _ => {}
            }
        };
        let socket = Arc::new(self.socket(node.link.clone()));
        let departure = worker.run(socket, Arc::new(runner), node.shut_down.notified(), note).await;
        self.recorder.note(format_args!("{agent}: {departure}"));
        self.oracle.worker_ended(&agent, Some(&departure));
        departure
    }

    /// Keeps one hand-started worker running, as a service manager would.
    pub(super) async fn run_hand(self: Arc<Self>, position: usize) {
        let plan = &self.scenario.hands[position];
        sleep(plan.arrives).await;
        for life in 1u32.. {
            self.recorder.count("workers started by hand");
            let node = self.add_node(format!("hand{position}-{life}"), None);
            let worker = Worker {
                agent: node.name.as_str().into(),
                machine: None,
                resources: plan.resources.clone(),
                slots: plan.slots,
                functions: plan.functions.clone(),
                alone_limit: None,
                is_remote: false,
            };
            self.run_on(&node, async { _ = self.work(&node, worker, plan.flaw).await }).await;
            lock(&self.nodes).remove(&node.name);
            sleep(self.dice.up_to(LONGEST_RESTART)).await;
        }
    }
}
