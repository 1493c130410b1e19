//! The processes that stand for election, and run a controller when they win.

use std::{sync::Arc, time::Duration};

use neap_controller::{Controller, Setup};
use neap_coordination::Coordinator;
use neap_storage::JournalOptions;
use neap_types::describe;
use tokio::{sync::Notify, time::sleep};

use super::{Gate, World, backends::Watched, cluster, disk::Mount};

const RESTART_PAUSE: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(super) struct Host {
    pub(super) address: String,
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
    pub(super) fn new(number: u32) -> Self {
        Self { address: format!("controller-{number}"), ..Self::default() }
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

    async fn lead(&self, host: &Host) -> Result<std::convert::Infallible, String> {
        host.coordinator.pass().await;
        let leadership = self.coordinator.campaign(&cluster(), &host.address).await;
        let leadership = leadership.map_err(|error| describe(&error))?;
        let term = leadership.term();
        self.recorder.note(format_args!("{} wins term {term}", host.address));
        let controller = Controller::take_over(self.setup(host), term).await;
        let controller = controller.map_err(|error| describe(&error))?;
        let _listener = self.network.listen(&host.address, controller.api(), host.network.clone());
        self.recorder.count("takeovers");
        tokio::select! {
            biased;
            () = host.coordinator.around(leadership.lost()) => Err("it lost the lead".to_owned()),
            () = host.shut_down.notified() => {
                let farewell = controller.shut_down().await;
                leadership.resign().await;
                Err(format!("it shut down with {farewell:?}"))
            }
            error = controller.stopped() => {
                self.oracle.controller_stopped(&error);
                Err(describe(&error))
            }
        }
    }

    fn setup(&self, host: &Host) -> Setup {
        let Self { scenario, oracle, .. } = self;
        let (storage, provider) = (self.storage.clone(), self.cloud.provider(cluster()));
        let (store, cloud) = (host.store.clone(), host.cloud.clone());
        Setup {
            storage: Arc::new(Watched { backend: storage, link: store, oracle: oracle.clone() }),
            journal: JournalOptions::default().snapshot_bytes(scenario.snapshot_bytes),
            provider: Arc::new(Watched { backend: provider, link: cloud, oracle: oracle.clone() }),
            data: Arc::new(Mount { disk: self.disk.clone(), link: host.disk.clone() }),
            pools: scenario.pools.clone(),
            workers: None,
            timing: scenario.timing.clone(),
            silence: scenario.silence,
            is_service: false,
            environment: Default::default(),
            functions: Default::default(),
            keep_jobs: None,
            artifacts: "/artifacts".to_owned(),
            clock: oracle.clock,
            random: self.dice.seed(),
        }
    }
}
