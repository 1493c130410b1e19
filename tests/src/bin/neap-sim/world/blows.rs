//! Strikes processes, machines and links.

use std::{sync::Arc, time::Duration};

use neap_protocol::Manage;
use tokio::time::sleep;

use super::{World, cluster};
use crate::{runtime, scenario::Blow};

const LEASE: Duration = Duration::from_secs(2);

impl World {
    pub(super) async fn run_storm(self: Arc<Self>) {
        let weather = &self.scenario.weather;
        let end = sleep(weather.lasts);
        for &(pause, blow) in &weather.blows {
            sleep(pause).await;
            self.strike(blow).await;
        }
        end.await;
        self.calm();
    }

    /// Does nothing if the blow finds no victim.
    async fn strike(self: &Arc<Self>, blow: Blow) -> Option<()> {
        let (dice, alone_limit) = (&self.dice, self.scenario.timing.alone_limit);
        let time = dice.up_to(alone_limit.mul_f64(dice.one_of([0.1, 0.6, 1.5])));
        let report = |victim: &str| {
            self.recorder.fault(&format!("{blow:?}"), format_args!("{victim}, for {time:?}"));
        };
        let leader = || self.leader().inspect(|host| report(&host.address));
        let node = || self.any_node().inspect(|node| report(&node.name));
        let launched = || {
            let node = self.any_node().filter(|node| node.machine.is_some())?;
            report(&node.name);
            node.machine.clone().zip(Some(node))
        };
        match blow {
            Blow::CrashLeader => leader()?.crash(time / 4),
            Blow::ShutDownLeader => leader()?.shut_down(time / 4),
            Blow::StepDown => {
                leader()?;
                let (term, socket) =
                    (self.coordinator.true_leader(&cluster())?.term, self.socket(Arc::default()));
                tokio::spawn(async move { socket.manage(Manage::StepDown(term)).await });
            }
            Blow::PauseLeader => {
                let host = leader()?;
                host.pause(time);
                // It acts for a moment before it notices.
                host.coordinator.close_for(time + dice.seconds(0.0, 1.0));
                self.let_lease_run_out(time);
            }
            Blow::TwoLeaders => {
                leader()?;
                self.coordinator.depose(&cluster(), time);
            }
            Blow::LoseAllControllers => {
                report("every controller, and the workers' limit besides");
                self.hosts.iter().for_each(|host| host.crash(alone_limit + time));
            }
            Blow::CutLeaderFromNetwork => leader()?.network.close_for(time),
            Blow::CutLeaderFromStore => {
                leader()?.store.close_for(time);
                if dice.chance(0.5) {
                    self.let_lease_run_out(time);
                }
            }
            Blow::CutLeaderFromCloud => leader()?.cloud.close_for(time),
            Blow::CutWorker => node()?.link.close_for(time),
            Blow::CutClient => {
                report("a client");
                dice.pick(&self.clients)?.close_for(time);
            }
            Blow::KillMachine => drop(self.cloud.kill(&launched()?.0)),
            Blow::KillWorker => self.kill_worker(&*node()?),
            Blow::StopWorker => node()?.shut_down(),
            Blow::FreezeWorker => {
                let node = node()?;
                node.machine.iter().for_each(|it| self.oracle.cannot_end_itself(it, Some(time)));
                node.processor.close_for(time);
                node.link.close_for(time);
            }
            Blow::Interrupt => {
                let ((machine, node), cloud) = (launched()?, self.cloud.clone());
                node.notice.set(()).ok()?;
                tokio::spawn(async move {
                    sleep(time / 2).await;
                    cloud.kill(&machine);
                });
            }
            Blow::SuspendEverything => {
                report("every process");
                self.oracle.suspended(time);
                runtime::skip(time).await;
            }
        }
        Some(())
    }

    /// Deposes the leader if its silence outlasts its lease.
    fn let_lease_run_out(&self, silence: Duration) {
        let coordinator = self.coordinator.clone();
        let leader = coordinator.true_leader(&cluster());
        tokio::spawn(async move {
            sleep(LEASE).await;
            if silence > LEASE && coordinator.true_leader(&cluster()) == leader {
                coordinator.depose(&cluster(), silence - LEASE);
            }
        });
    }
}
