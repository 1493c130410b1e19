//! The life of each machine that the cloud launches: it boots, runs a worker and ends itself.

use std::{sync::Arc, time::Duration};

use neap_memory::{MachineEvent, TrueMachine};
use neap_worker::{Departure, Worker};
use tokio::{sync::mpsc::UnboundedReceiver, time::sleep};

use super::{Node, World};
use crate::{runtime::lock, scenario::COMMON_FUNCTION};

fn node_name(machine: &TrueMachine) -> String {
    format!("on-{}", machine.id)
}

impl World {
    pub(super) async fn run_machines(self: Arc<Self>, mut events: UnboundedReceiver<MachineEvent>) {
        while let Some(event) = events.recv().await {
            match event {
                MachineEvent::Launched(truth) => {
                    self.oracle.launched(&truth);
                    let node = self.add_node(node_name(&truth), Some(truth.id.clone()));
                    let world = self.clone();
                    tokio::spawn(
                        async move { world.run_on(&node, world.live(&node, truth)).await },
                    );
                }
                MachineEvent::Ended(truth) => {
                    self.recorder.note(format_args!("{} has ended", truth.id));
                    let Some(node) = lock(&self.nodes).remove(&node_name(&truth)) else { continue };
                    // A machine that loses its power closes no connection.
                    if self.dice.chance(0.5) {
                        node.link.close_for(self.scenario.silence * 2);
                    }
                    node.kill();
                }
            }
        }
    }

    async fn live(self: &Arc<Self>, node: &Arc<Node>, truth: TrueMachine) {
        let (scenario, id) = (&self.scenario, &truth.id);
        let (shortest, longest) = scenario.boot;
        sleep(shortest + self.dice.up_to(longest - shortest)).await;
        if !self.network.is_healed() && self.dice.chance(scenario.weather.failed_boots) {
            self.recorder.fault("FailedBoot", format_args!("{id}"));
            return self.oracle.cannot_end_itself(id, None);
        }
        let worker = Worker {
            agent: node.name.as_str().into(),
            machine: Some(id.clone()),
            resources: truth.offering.resources,
            slots: None,
            functions: [COMMON_FUNCTION.to_owned()].into(),
            alone_limit: Some(scenario.timing.alone_limit),
            is_remote: false,
        };
        match self.work(node, worker, None).await {
            Departure::Alone => self.recorder.count("machines that ended themselves"),
            // Shutting down races with the fleet's call to terminate.
            _ => sleep(self.dice.up_to(Duration::from_millis(300))).await,
        }
        self.cloud.kill(id);
    }
}
