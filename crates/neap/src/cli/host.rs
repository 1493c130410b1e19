//! A controller that lives inside a command, for as long as that command's job.

use std::{net::Ipv4Addr, sync::Arc, thread, time::Duration};

use neap_cloud::{CloudProvider, Offering};
use neap_controller::{Controller, Farewell, Files, Pool, Setup};
use neap_coordination::{Coordinator, Leadership};
use neap_fleet::Timing;
use neap_local::LocalProvider;
use neap_protocol::{Api, WorkerRange, serve};
use neap_types::{Clock, Money, Resources};
use sysinfo::{MemoryRefreshKind, System};
use tokio::{net::TcpListener, task::JoinSet};

use super::{Error, paths, random, state::State};

const POOL: &str = "local";
/// Outlasts the gap between stages; a local worker is back within milliseconds anyway.
const IDLE: Duration = Duration::from_secs(2);
const SILENCE: Duration = Duration::from_secs(10);

pub(super) struct Host {
    controller: Controller,
    leadership: Box<dyn Leadership>,
    provider: Arc<LocalProvider>,
    /// Dropping it closes the port.
    _server: JoinSet<std::io::Result<()>>,
}

/// The cores and the memory that this process may use.
pub(super) fn this_machine() -> (u32, u64) {
    let cores = thread::available_parallelism().map_or(1, |cores| cores.get() as u32);
    let Ok(mut system) = System::new() else { return (cores, 0) };
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    (cores, system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory))
}

impl Host {
    /// Campaigns until this process leads, or gives `None` as soon as another does.
    pub(super) async fn elect(
        state: &State,
        workers: Option<WorkerRange>,
    ) -> Result<Option<Self>, Error> {
        let cannot_listen = |error| Error::failure(format!("cannot listen on loopback: {error}"));
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.map_err(cannot_listen)?;
        let address = format!("http://{}", listener.local_addr().map_err(cannot_listen)?);
        let cluster = state.cluster();
        let rival_leads = async {
            let mut leader = state.coordinator.leader(&cluster).await?;
            while leader.as_ref().is_none_or(|leader| leader.address == address) {
                leader = state.coordinator.watch(&cluster, leader.as_ref()).await?;
            }
            Ok(None)
        };
        let won = tokio::select! {
            biased;
            won = state.coordinator.campaign(&cluster, &address) => won.map(Some),
            lost = rival_leads => lost,
        };
        match won.map_err(Error::failed)? {
            Some(leadership) => Self::start(state, workers, listener, leadership).await.map(Some),
            None => Ok(None),
        }
    }

    async fn start(
        state: &State,
        workers: Option<WorkerRange>,
        listener: TcpListener,
        leadership: Box<dyn Leadership>,
    ) -> Result<Self, Error> {
        let (cores, memory) = this_machine();
        let share = (memory / u64::from(cores)) >> 20 << 20;
        let offering =
            Offering::new(POOL, "cpu", Resources::cpus(1).with("memory", share), Money::ZERO);
        let program = std::env::current_exe().map_err(Error::failed)?;
        let args = vec!["worker".into(), "--state".into(), state.folder.clone().into()];
        let provider = Arc::new(LocalProvider::new(&state.folder, vec![offering], program, args));
        let size = WorkerRange { min: 0, max: cores };
        let setup = Setup {
            storage: state.storage.clone(),
            journal: Default::default(),
            provider: provider.clone(),
            data: Arc::new(Files),
            pools: vec![Pool {
                name: POOL.into(),
                size,
                idle: IDLE,
                max_price_per_hour: None,
                follows_commands: true,
            }],
            workers,
            timing: Timing::local(),
            silence: SILENCE,
            artifacts: paths::text(&state.folder)?,
            clock: Clock::system(),
            random: random(),
        };
        let controller =
            Controller::take_over(setup, leadership.term()).await.map_err(Error::failed)?;
        let mut server = JoinSet::new();
        server.spawn(serve(listener, controller.api(), state.credentials.clone()));
        Ok(Self { controller, leadership, provider, _server: server })
    }

    pub(super) fn api(&self) -> Arc<dyn Api> {
        self.controller.api()
    }

    /// Waits until it can lead no longer, and says why. Safe to cancel.
    pub(super) async fn failed(&self) -> Error {
        tokio::select! {
            biased;
            () = self.leadership.lost() => {
                Error::failure("the state folder was removed or replaced while the job ran")
            }
            error = self.controller.stopped() => Error::failed(error),
        }
    }

    pub(super) async fn shut_down(self) -> Result<Farewell, Error> {
        let farewell = self.controller.shut_down().await;
        if farewell.is_err() {
            // With no journal to record it, as on a full disk, the workers must still go.
            let listed = self.provider.list().await.unwrap_or_default();
            let machines: Vec<_> = listed.into_iter().map(|machine| machine.id).collect();
            let _ = self.provider.terminate(&machines).await;
        }
        self.leadership.resign().await;
        farewell.map_err(Error::failed)
    }
}
