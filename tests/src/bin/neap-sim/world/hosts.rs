//! The processes that stand for election, and run a controller when they win.

use std::{convert::Infallible, sync::Arc, time::Duration};

use neap_controller::{Controller, ControllerError, Setup};
use neap_coordination::Coordinator;
use neap_protocol::{Environment, Identity, Manage, Managed};
use neap_storage::JournalOptions;
use neap_types::describe;
use tokio::{sync::Notify, time::sleep};

use super::{Gate, World, backends::Watched, clients::secrets, cluster, disk::Mount};
use crate::scenario::{COMMON_FUNCTION, HostPlan};

const RESTART_PAUSE: Duration = Duration::from_millis(100);
/// How often a service that stands by looks for a command that hosts.
const LOOK_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Host {
    pub(super) address: String,
    plan: HostPlan,
    pub(super) network: Arc<Gate>,
    pub(super) store: Arc<Gate>,
    pub(super) cloud: Arc<Gate>,
    disk: Arc<Gate>,
    /// Holds back the news that it has lost the lead.
    pub(super) coordinator: Gate,
    /// Closed while it is down.
    power: Gate,
    crash: Notify,
    shut_down: Notify,
}

impl Host {
    pub(super) fn new(number: u32, plan: HostPlan) -> Self {
        Self { address: format!("controller-{number}"), plan, ..Self::default() }
    }

    pub(super) fn crash(&self, downtime: Duration) {
        self.power.close_for(downtime);
        self.crash.notify_waiters();
    }

    pub(super) fn shut_down(&self, downtime: Duration) {
        self.power.close_for(downtime);
        self.shut_down.notify_waiters();
    }

    /// Nothing gets in or out. A controller spawns tasks of its own, so its timers do go on.
    pub(super) fn pause(&self, time: Duration) {
        self.links().for_each(|link| link.close_for(time));
    }

    pub(super) fn is_free(&self) -> bool {
        self.links().all(Gate::is_open)
    }

    fn links(&self) -> impl Iterator<Item = &Gate> {
        [&*self.network, &self.store, &self.cloud, &self.disk, &self.coordinator].into_iter()
    }
}

impl World {
    pub(super) async fn run_host(self: Arc<Self>, host: Arc<Host>) {
        sleep(host.plan.arrives).await;
        loop {
            host.power.pass().await;
            let why = tokio::select! {
                biased;
                () = host.crash.notified() => "it crashed".to_owned(),
                Err(why) = self.lead(&host) => why,
            };
            self.recorder.note(format_args!("{} stops: {why}", host.address));
            sleep(RESTART_PAUSE).await;
        }
    }

    async fn lead(&self, host: &Host) -> Result<Infallible, String> {
        host.coordinator.pass().await;
        let cluster = cluster();
        let leadership = tokio::select! {
            biased;
            leadership = self.coordinator.campaign(&cluster, &host.address) => leadership,
            never = self.depose_commands(host), if host.plan.is_service => match never {},
        };
        let leadership = leadership.map_err(|error| describe(&error))?;
        let term = leadership.term();
        self.recorder.note(format_args!("{} wins term {term}", host.address));
        self.oracle.won(term, host.plan.is_service);
        let controller = Controller::take_over(self.setup(host), term).await;
        let controller = controller.map_err(|error| describe(&error))?;
        let _listener = self.network.listen(&host.address, controller.api(), host.network.clone());
        self.recorder.count(if host.plan.is_service {
            "takeovers by a service"
        } else {
            "takeovers by a command"
        });
        tokio::select! {
            biased;
            () = host.coordinator.around(leadership.lost()) => Err("it lost the lead".to_owned()),
            () = host.shut_down.notified() => {
                let outcome = self.shut_down(host, controller).await;
                leadership.resign().await;
                Err(format!("it shut down with {outcome:?}"))
            }
            () = controller.asked_to_step_down() => {
                self.recorder.count("leaders that stepped down");
                let outcome = controller.close().await;
                drop(controller);
                leadership.resign().await;
                Err(format!("it stepped down with {outcome:?}"))
            }
            error = controller.stopped() => {
                self.oracle.controller_stopped(&error);
                Err(describe(&error))
            }
        }
    }

    async fn shut_down(&self, host: &Host, controller: Controller) -> Result<(), ControllerError> {
        if !host.plan.is_service {
            return controller.shut_down().await.map(drop);
        }
        controller.close().await?;
        let expects_successor = self.dice.chance(0.5);
        if expects_successor { Ok(()) } else { controller.end_machines().await }
    }

    /// Asks each command that hosts the controller to make way, since it runs no standing job.
    async fn depose_commands(&self, host: &Host) -> Infallible {
        let socket = self.socket(host.network.clone());
        loop {
            sleep(LOOK_INTERVAL).await;
            if let Ok(Managed::Identity(Identity { term, is_service: false })) =
                socket.manage(Manage::Identify).await
            {
                let _ = socket.manage(Manage::StepDown(term)).await;
            }
        }
    }

    fn setup(&self, host: &Host) -> Setup {
        let Self { scenario, oracle, .. } = self;
        let (storage, provider) = (self.storage.clone(), self.cloud.provider(cluster()));
        let (store, cloud) = (host.store.clone(), host.cloud.clone());
        Setup {
            own_machine: None,
            storage: Arc::new(Watched { backend: storage, link: store, oracle: oracle.clone() }),
            journal: JournalOptions::default().snapshot_bytes(scenario.snapshot_bytes),
            provider: Arc::new(Watched { backend: provider, link: cloud, oracle: oracle.clone() }),
            data: Arc::new(Mount { disk: self.disk.clone(), link: host.disk.clone() }),
            pools: scenario.pools.clone(),
            workers: None,
            timing: scenario.timing.clone(),
            silence: scenario.silence,
            is_service: host.plan.is_service,
            environment: if host.plan.has_secrets { secrets() } else { Environment::default() },
            functions: [COMMON_FUNCTION.to_owned()].into(),
            keep_jobs: scenario.keep_jobs,
            artifacts: "/artifacts".to_owned(),
            clock: oracle.clock,
            random: self.dice.seed(),
        }
    }
}
