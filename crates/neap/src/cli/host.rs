//! A controller that lives inside a command, for as long as that command's job.

use std::{sync::Arc, time::Duration};

use neap_cloud::CloudProvider;
use neap_controller::{Controller, Farewell, Files, Setup};
use neap_coordination::Leadership;
use neap_local::LocalProvider;
use neap_protocol::{Api, WorkerRange, serve};
use neap_types::Clock;
use tokio::task::JoinSet;

use super::{
    Error,
    cluster::Cluster,
    election::{Office, campaign},
    paths, random,
    state::State,
};

const SILENCE: Duration = Duration::from_secs(10);

pub(super) struct Host {
    controller: Controller,
    leadership: Box<dyn Leadership>,
    provider: Arc<LocalProvider>,
    /// Dropping it closes the port.
    _server: JoinSet<std::io::Result<()>>,
}

impl Host {
    /// Campaigns until this process leads, or gives `None` as soon as another does.
    pub(super) async fn elect(
        state: &State,
        cluster: &Cluster,
        workers: Option<WorkerRange>,
    ) -> Result<Option<Self>, Error> {
        match campaign(state).await? {
            Some(office) => Self::start(state, cluster, workers, office).await.map(Some),
            None => Ok(None),
        }
    }

    async fn start(
        state: &State,
        cluster: &Cluster,
        workers: Option<WorkerRange>,
        Office { leadership, listener }: Office,
    ) -> Result<Self, Error> {
        let provider = Arc::new(cluster.provider(&state.folder)?);
        let setup = Setup {
            storage: state.storage.clone(),
            journal: Default::default(),
            provider: provider.clone(),
            data: Arc::new(Files),
            pools: cluster.pools.clone(),
            workers,
            timing: cluster.timing(),
            silence: SILENCE,
            is_service: false,
            environment: Default::default(),
            functions: Default::default(),
            keep_jobs: None,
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
