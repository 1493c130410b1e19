//! One term's controller inside this process. The main type is [`Host`].

use std::{env, sync::Arc};

use neap_cloud::CloudProvider;
use neap_controller::{Controller, ControllerError, Farewell, Files, Setup};
use neap_coordination::Leadership;
use neap_fleet::FleetError;
use neap_protocol::{Api, Environment, WorkerRange, serve};
use neap_storage::JournalError;
use neap_types::Clock;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::task::JoinSet;

use crate::{cluster::Cluster, election::Office, error::Error, paths, random, state::State};

/// Whom a controller works for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// A command that waits for its job, with its `--workers`.
    Command(Option<WorkerRange>),
    Service,
}

/// What ends a term before its host is done.
pub(crate) enum Upset {
    AskedToStepDown,
    /// It has lost the lead, or another has taken a log over.
    Deposed,
    Broken(Error),
}

impl From<ControllerError> for Upset {
    fn from(error: ControllerError) -> Self {
        match error {
            ControllerError::Journal(JournalError::Fenced { .. })
            | ControllerError::Fleet(FleetError::Fenced) => Self::Deposed,
            error => Self::Broken(Error::failed(error)),
        }
    }
}

pub(crate) struct Host {
    machines: Machines,
    leadership: Box<dyn Leadership>,
    /// Dropping it closes the port.
    server: JoinSet<std::io::Result<()>>,
}

/// A controller, as the one that answers for the launched machines. Dropping it leaves them be.
pub(crate) struct Machines {
    controller: Controller,
    provider: Arc<dyn CloudProvider>,
}

pub(crate) fn setup(
    state: &State,
    cluster: &Cluster,
    role: Role,
    provider: Arc<dyn CloudProvider>,
) -> Result<Setup, Error> {
    let (workers, environment) = match role {
        Role::Command(workers) => (workers, Environment::default()),
        Role::Service => (None, Environment(env::vars_os().collect())),
    };
    Ok(Setup {
        storage: state.storage.clone(),
        journal: Default::default(),
        provider,
        data: Arc::new(Files),
        pools: cluster.pools.clone(),
        workers,
        timing: cluster.timing(),
        silence: cluster.worker_silence,
        is_service: role == Role::Service,
        environment,
        functions: cluster.functions.clone(),
        keep_jobs: cluster.keep_jobs,
        artifacts: paths::text(&state.folder)?,
        clock: Clock::system(),
        random: random(),
    })
}

/// Each worker has a connection, and a process is as a rule allowed only 1,024 files until it asks.
fn allow_many_connections() {
    const WANTED: u64 = 65_536;
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let allowed = maximum.map_or(WANTED, |maximum| maximum.min(WANTED));
    if current.is_some_and(|current| current < allowed) {
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(allowed), maximum });
    }
}

impl Host {
    pub(crate) async fn start(
        state: &State,
        cluster: &Cluster,
        role: Role,
        Office { leadership, listener }: Office,
    ) -> Result<Self, Upset> {
        allow_many_connections();
        let provider = Arc::new(cluster.provider(&state.folder).map_err(Upset::Broken)?);
        let setup = setup(state, cluster, role, provider.clone()).map_err(Upset::Broken)?;
        let controller = Controller::take_over(setup, leadership.term()).await?;
        let mut server = JoinSet::new();
        server.spawn(serve(listener, controller.api(), state.credentials.clone()));
        Ok(Self { machines: Machines { controller, provider }, leadership, server })
    }

    pub(crate) fn api(&self) -> Arc<dyn Api> {
        self.machines.controller.api()
    }

    /// Waits until it can or should lead no longer. Safe to cancel.
    pub(crate) async fn upset(&self) -> Upset {
        let controller = &self.machines.controller;
        tokio::select! {
            biased;
            () = self.leadership.lost() => Upset::Deposed,
            error = controller.stopped() => error.into(),
            () = controller.asked_to_step_down() => Upset::AskedToStepDown,
        }
    }

    /// Makes way for another controller, which adopts the machines and their tasks.
    pub(crate) async fn step_down(self) {
        self.close().await;
        self.resign().await;
    }

    /// Starts no more tasks, and sends every client to look for the next leader.
    pub(crate) async fn close(&self) {
        // What fails to become durable was never acted on, and the next leader does without it.
        let _ = self.machines.controller.close().await;
    }

    /// Frees the port and then the seat, since the successor may want both.
    pub(crate) async fn resign(mut self) -> Machines {
        self.server.shutdown().await;
        self.leadership.resign().await;
        self.machines
    }

    /// Ends the machines, unless another command still waits for a job.
    pub(crate) async fn shut_down(self) -> Result<Farewell, Error> {
        let Machines { controller, provider } = self.machines;
        let farewell = controller.shut_down().await;
        if farewell.is_err() {
            end_unrecorded(&*provider).await;
        }
        self.leadership.resign().await;
        farewell.map_err(Error::failed)
    }
}

impl Machines {
    /// Ends them, on record if that can still be written.
    pub(crate) async fn end(self) {
        if let Err(error) = self.controller.end_machines().await {
            tracing::debug!("the machines' end goes unrecorded: {error}");
            drop(self.controller);
            end_unrecorded(&*self.provider).await;
        }
    }
}

/// With no journal to record it, as on a full disk, the workers must still go.
async fn end_unrecorded(provider: &dyn CloudProvider) {
    let listed = provider.list().await.unwrap_or_default();
    let machines: Vec<_> = listed.into_iter().map(|machine| machine.id).collect();
    let _ = provider.terminate(&machines).await;
}
