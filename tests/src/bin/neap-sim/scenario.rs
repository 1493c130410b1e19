//! Everything that one run is given. The main type is [`Scenario`].

use std::{collections::BTreeMap, fmt, time::Duration};

use neap_cloud::Offering;
use neap_controller::Pool;
use neap_fleet::Timing;
use neap_memory::Faults;
use neap_protocol::WorkerRange;
use neap_scheduler::JobSpec;
use neap_types::Money;

#[derive(Debug)]
pub(crate) struct Scenario {
    /// For whatever is left to chance during the run.
    pub(crate) seed: u64,
    pub(crate) offerings: Vec<Offering>,
    pub(crate) pools: Vec<Pool>,
    pub(crate) timing: Timing,
    pub(crate) silence: Duration,
    pub(crate) snapshot_bytes: usize,
    /// The shortest and the longest time from a launch to its worker's start.
    pub(crate) boot: (Duration, Duration),
    /// How many processes stand for election.
    pub(crate) controllers: u32,
    pub(crate) jobs: Vec<JobPlan>,
    /// By the stage's name, which is unique among all jobs.
    pub(crate) scripts: BTreeMap<String, Script>,
    pub(crate) weather: Weather,
    /// How long the jobs may take once the faults have stopped.
    pub(crate) patience: Duration,
}

/// A job, and what its user does.
#[derive(Clone, Debug)]
pub(crate) struct JobPlan {
    pub(crate) spec: JobSpec,
    pub(crate) arrives: Duration,
    pub(crate) absences: Vec<Absence>,
    /// The budgets that it gets in turn, whenever it has paused for want of money.
    pub(crate) raises: Vec<Option<Money>>,
    /// Whether it is given again whenever it has failed.
    pub(crate) is_retried: bool,
}

/// A time for which a job's client is away.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Absence {
    /// Since the client last came.
    pub(crate) after: Duration,
    pub(crate) lasts: Duration,
    pub(crate) says_goodbye: bool,
    /// Whether it returns with another command, which cancels the job and overwrites its outputs.
    pub(crate) changes_mind: bool,
}

/// How each task of a stage behaves.
pub(crate) type Script = Vec<TaskScript>;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct TaskScript {
    pub(crate) duration: Duration,
    /// Attempts with a number up to this fail.
    pub(crate) failures: u32,
    /// Whether its answer lacks a column that others have, so that it must be rewritten.
    pub(crate) is_narrow: bool,
}

/// What goes wrong, and for how long.
#[derive(Debug, Default)]
pub(crate) struct Weather {
    pub(crate) lasts: Duration,
    pub(crate) storage: Faults,
    pub(crate) coordinator: Faults,
    pub(crate) cloud: Faults,
    /// The longest delay of a message, or of a call to an output folder.
    pub(crate) latency: Duration,
    /// The chance that a message is lost, and its connection with it.
    pub(crate) resets: f64,
    /// The chance that a machine's worker never starts.
    pub(crate) failed_boots: f64,
    /// Each with the time since the one before.
    pub(crate) blows: Vec<(Duration, Blow)>,
}

/// A fault that strikes a process, a machine or a link.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Blow {
    CrashLeader,
    ShutDownLeader,
    PauseLeader,
    TwoLeaders,
    LoseAllControllers,
    CutLeaderFromNetwork,
    CutLeaderFromStore,
    CutLeaderFromCloud,
    CutWorker,
    CutClient,
    KillMachine,
    KillWorker,
    FreezeWorker,
    Interrupt,
    SuspendEverything,
}

impl Blow {
    pub(crate) const ALL: [Self; 15] = [
        Self::CrashLeader,
        Self::ShutDownLeader,
        Self::PauseLeader,
        Self::TwoLeaders,
        Self::LoseAllControllers,
        Self::CutLeaderFromNetwork,
        Self::CutLeaderFromStore,
        Self::CutLeaderFromCloud,
        Self::CutWorker,
        Self::CutClient,
        Self::KillMachine,
        Self::KillWorker,
        Self::FreezeWorker,
        Self::Interrupt,
        Self::SuspendEverything,
    ];
}

pub(crate) fn pool(name: &str, size: WorkerRange, idle: Duration, cap: Option<Money>) -> Pool {
    Pool { name: name.into(), size, idle, max_price_per_hour: cap, follows_commands: false }
}

pub(crate) fn money(units: f64) -> Money {
    Money::from_units(units).expect("scenarios have plain amounts")
}

impl fmt::Display for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for pool in &self.pools {
            writeln!(f, "{pool:?}")?;
        }
        for Offering { id, resources, price, .. } in &self.offerings {
            writeln!(f, "{id}: {resources} for {price} an hour")?;
        }
        for JobPlan { spec, raises, .. } in &self.jobs {
            writeln!(f, "{}: budget {:?}, then {raises:?}", spec.name, spec.budget)?;
            for stage in &spec.stages {
                let tasks = self.scripts[&stage.name].len();
                writeln!(
                    f,
                    "  {}: {tasks} x {}, after {:?}",
                    stage.name, stage.resources, stage.after
                )?;
            }
        }
        write!(f, "{:?}", self.weather)
    }
}
