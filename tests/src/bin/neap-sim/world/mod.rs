//! Plays one scenario: controllers, machines and clients, and what lies between them.

mod backends;
mod blows;
mod clients;
mod disk;
mod errands;
mod gate;
mod hosts;
mod machines;
mod network;
mod runner;
mod socket;
mod workers;

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::future::join_all;
use neap_memory::{Fault, MemoryCloud, MemoryCoordinator, MemoryStorage};
use neap_scheduler::JobStatus;
use neap_types::{ClusterName, Money};
use tokio::time::{sleep, timeout};

use crate::{
    dice::Dice,
    oracle::{Invariant, Oracle},
    recorder::{Recorder, Tally},
    runtime::{lock, simulate},
    scenario::Scenario,
};
use disk::Disk;
use gate::Gate;
use hosts::Host;
use network::{Network, Socket};
use workers::Node;

/// What a run that broke no invariant came to.
pub(crate) struct Run {
    pub(crate) digest: u64,
    pub(crate) tally: Tally,
    pub(crate) duration: Duration,
    /// When the last job had settled.
    pub(crate) finished: Duration,
    /// By the machines' true lifetimes.
    pub(crate) cost: Money,
    pub(crate) machines: usize,
}

struct World {
    scenario: Arc<Scenario>,
    recorder: Arc<Recorder>,
    oracle: Arc<Oracle>,
    dice: Dice,
    storage: MemoryStorage,
    coordinator: MemoryCoordinator,
    cloud: MemoryCloud,
    network: Arc<Network>,
    disk: Arc<Disk>,
    hosts: Vec<Arc<Host>>,
    /// Those that run, by name.
    nodes: Mutex<BTreeMap<String, Arc<Node>>>,
    /// The link of each job's client.
    clients: Vec<Arc<Gate>>,
}

fn cluster() -> ClusterName {
    "sim".into()
}

/// Fails with the first invariant that broke.
pub(crate) fn play(scenario: Scenario, prints_trace: bool) -> Result<Run, String> {
    simulate(async {
        let world = Arc::new(World::new(Arc::new(scenario), prints_trace));
        let finished = tokio::select! {
            biased;
            () = world.recorder.violated() => Duration::ZERO,
            finished = world.play() => finished,
        };
        let World { recorder, cloud, oracle, .. } = &*world;
        recorder.violation().map_or(Ok(()), Err)?;
        world.count_backend_faults();
        Ok(Run {
            digest: recorder.digest(),
            tally: recorder.tally(),
            duration: recorder.elapsed(),
            finished,
            cost: oracle.true_cost(),
            machines: cloud.machines().len(),
        })
    })?
}

impl World {
    fn new(scenario: Arc<Scenario>, prints_trace: bool) -> Self {
        let (recorder, dice) = (Arc::new(Recorder::new(prints_trace)), Dice::new(scenario.seed));
        let (storage, coordinator) = (MemoryStorage::new(), MemoryCoordinator::new());
        let cloud = MemoryCloud::new(scenario.offerings.clone());
        let oracle = Arc::new(Oracle::new(scenario.clone(), recorder.clone(), cloud.clone()));
        let witness = oracle.clone();
        storage.on_append(move |log, record| witness.appended(log, record));
        let weather = &scenario.weather;
        storage.set_faults(weather.storage.clone());
        coordinator.set_faults(weather.coordinator.clone());
        cloud.set_faults(weather.cloud.clone());
        let network = Network::new(coordinator.clone(), recorder.clone(), weather, dice.seed());
        Self {
            network: Arc::new(network),
            disk: Arc::new(Disk::new(oracle.clone(), weather.latency, dice.seed())),
            hosts: scenario
                .hosts
                .iter()
                .zip(1..)
                .map(|(&plan, it)| Host::new(it, plan).into())
                .collect(),
            nodes: Mutex::default(),
            clients: scenario.jobs.iter().map(|_| Arc::default()).collect(),
            scenario,
            recorder,
            oracle,
            dice,
            storage,
            coordinator,
            cloud,
        }
    }

    /// Gives the time at which the last job had settled.
    async fn play(self: &Arc<Self>) -> Duration {
        tokio::spawn(self.clone().run_machines(self.cloud.subscribe()));
        for host in &self.hosts {
            tokio::spawn(self.clone().run_host(host.clone()));
        }
        let Scenario { hands, jobs, weather, patience, .. } = &*self.scenario;
        for position in 0..hands.len() {
            tokio::spawn(self.clone().run_hand(position));
        }
        tokio::spawn(self.oracle.clone().watch_drill());
        let clients = join_all((0..jobs.len()).map(|it| tokio::spawn(self.clone().run_user(it))));
        let storm = tokio::spawn(self.clone().run_storm());
        let ended = timeout(weather.lasts + *patience, clients).await;
        let finished = self.recorder.elapsed();
        self.recorder.check(Invariant::JobsEnd, ended.is_ok(), || self.oracle.describe_jobs());

        // The faults go on while the fleet shrinks, but there is no point in striking an empty one.
        while !storm.is_finished() && self.oracle.surplus().is_some() {
            sleep(Duration::from_secs(1)).await;
        }
        storm.abort();
        self.calm();
        self.wind_down().await;
        finished
    }

    fn calm(&self) {
        self.recorder.note(format_args!("the faults stop"));
        self.storage.heal();
        self.coordinator.heal();
        self.cloud.heal();
        self.network.heal();
    }

    /// Requires the fleet to shrink to its minimum and stay there, and a leader that agrees with
    /// the logs.
    async fn wind_down(&self) {
        let Scenario { timing, pools, .. } = &*self.scenario;
        let idle = pools.iter().map(|pool| pool.idle).max().unwrap_or_default();
        let settled = async {
            let mut quiet = Duration::ZERO;
            while quiet < timing.listing_lag {
                sleep(timing.listing_gap).await;
                let is_quiet = self.oracle.surplus().is_none() && self.has_one_free_leader();
                quiet = if is_quiet { quiet + timing.listing_gap } else { Duration::ZERO };
            }
            self.ask_leader().await
        };
        let answer = timeout(idle + timing.end_timeout * 2, settled).await;
        self.recorder.check(Invariant::NoLeak, answer.is_ok(), || {
            self.oracle.surplus().unwrap_or_else(|| "no leader has settled in".to_owned())
        });
        self.oracle.compare_with_leader(&answer.unwrap_or_default());
        self.oracle.compare_with_replay(&self.storage);
        self.oracle.check_budgets();
        self.disk.audit();
    }

    fn has_one_free_leader(&self) -> bool {
        self.network.leaders() == 1 && self.leader().is_some_and(|host| host.is_free())
    }

    async fn ask_leader(&self) -> Vec<JobStatus> {
        let socket = self.socket(Arc::default());
        socket.insist(|api| async move { api.status(None).await }).await.unwrap_or_default()
    }

    fn socket(&self, link: Arc<Gate>) -> Socket {
        Socket { network: self.network.clone(), link }
    }

    fn leader(&self) -> Option<&Arc<Host>> {
        let leader = self.coordinator.true_leader(&cluster())?;
        self.hosts.iter().find(|host| host.address == leader.address)
    }

    fn any_node(&self) -> Option<Arc<Node>> {
        let nodes: Vec<_> = lock(&self.nodes).values().cloned().collect();
        self.dice.pick(&nodes).cloned()
    }

    fn count_backend_faults(&self) {
        let backends = [
            ("store", self.storage.injected()),
            ("coordinator", self.coordinator.injected()),
            ("cloud", self.cloud.injected()),
        ];
        for (backend, injected) in backends {
            for (fault, count) in injected.into_iter().filter(|(it, _)| *it != Fault::Latency) {
                self.recorder.count_faults(format!("{backend}: {fault:?}"), count);
            }
        }
    }
}
