//! The life of each machine that the cloud launches: it boots, runs a worker and ends itself.

use std::{future::pending, sync::Arc, time::Duration};

use neap_memory::{MachineEvent, TrueMachine};
use neap_types::MachineId;
use neap_worker::{Departure, Worker};
use tokio::{
    sync::{Notify, SetOnce, mpsc::UnboundedReceiver},
    time::sleep,
};

use super::{Gate, World, runner::ScriptedRunner};
use crate::runtime::lock;

pub(super) struct Machine {
    pub(super) id: MachineId,
    pub(super) link: Arc<Gate>,
    /// Closed while it is frozen.
    pub(super) processor: Gate,
    /// Set once the provider has said that it will take the machine back.
    pub(super) notice: SetOnce<()>,
    kill: Notify,
}

impl Machine {
    pub(super) fn kill_worker(&self) {
        self.kill.notify_one();
    }
}

impl World {
    pub(super) async fn run_machines(self: Arc<Self>, mut events: UnboundedReceiver<MachineEvent>) {
        while let Some(event) = events.recv().await {
            match event {
                MachineEvent::Launched(truth) => {
                    self.oracle.launched(&truth);
                    let (link, processor, notice, kill) = Default::default();
                    let machine =
                        Arc::new(Machine { id: truth.id.clone(), link, processor, notice, kill });
                    lock(&self.machines).insert(truth.id.clone(), machine.clone());
                    let world = self.clone();
                    tokio::spawn(async move {
                        tokio::select! {
                            biased;
                            () = machine.kill.notified() => {}
                            () = machine.processor.freezing(world.live(&machine, truth)) => {}
                        }
                    });
                }
                MachineEvent::Ended(truth) => {
                    self.recorder.note(format_args!("{} has ended", truth.id));
                    let Some(machine) = lock(&self.machines).remove(&truth.id) else { continue };
                    // A machine that loses its power closes no connection.
                    if self.dice.chance(0.5) {
                        machine.link.close_for(self.scenario.silence * 2);
                    }
                    machine.kill_worker();
                }
            }
        }
    }

    async fn live(self: &Arc<Self>, machine: &Arc<Machine>, truth: TrueMachine) {
        let (scenario, id) = (&self.scenario, &machine.id);
        let (shortest, longest) = scenario.boot;
        sleep(shortest + self.dice.up_to(longest - shortest)).await;
        if !self.network.is_healed() && self.dice.chance(scenario.weather.failed_boots) {
            self.recorder.fault("FailedBoot", format_args!("{id}"));
            return self.oracle.cannot_end_itself(id, None);
        }
        let worker = Worker {
            agent: format!("on-{id}").into(),
            machine: Some(id.clone()),
            resources: truth.offering.resources,
            slots: None,
            functions: Default::default(),
            alone_limit: Some(scenario.timing.alone_limit),
        };
        let runner = Arc::new(ScriptedRunner::new(self.clone(), machine.clone(), worker.clone()));
        let departure =
            worker.run(Arc::new(self.socket(machine.link.clone())), runner, pending(), drop).await;
        self.recorder.note(format_args!("{id}: {departure}"));
        match departure {
            Departure::Alone => self.recorder.count("machines that ended themselves"),
            // Shutting down races with the fleet's call to terminate.
            _ => sleep(self.dice.up_to(Duration::from_millis(300))).await,
        }
        self.cloud.kill(id);
    }
}
