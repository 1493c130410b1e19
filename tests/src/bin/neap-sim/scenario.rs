//! Everything that one run is given. The main type is [`Scenario`].

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    time::Duration,
};

use neap_cloud::Offering;
use neap_controller::Pool;
use neap_fleet::Timing;
use neap_memory::Faults;
use neap_protocol::WorkerRange;
use neap_scheduler::{Change, JobKey, JobSpec};
use neap_types::{Money, Resources, Time};

/// When every run begins. Any time will do that is not near zero.
pub(crate) const ORIGIN: Time = Time::from_millis(1_800_000_000_000);
/// The function that launched workers have.
pub(crate) const COMMON_FUNCTION: &str = "common";
/// The one secret's name and value.
pub(crate) const SECRET: (&str, &str) = ("API_KEY", "open-sesame");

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
    pub(crate) hosts: Vec<HostPlan>,
    pub(crate) hands: Vec<HandPlan>,
    pub(crate) keep_jobs: Option<Duration>,
    pub(crate) drill: Option<Drill>,
    pub(crate) jobs: Vec<JobPlan>,
    /// By the stage's name, which is unique among all jobs.
    pub(crate) scripts: BTreeMap<String, Script>,
    pub(crate) weather: Weather,
    /// How long the jobs may take once the faults have stopped.
    pub(crate) patience: Duration,
}

/// A run with no faults and a fixed set of workers, where more can be promised than in a storm.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Drill {
    /// Jobs whose tasks have one size compete for the workers.
    EqualSizes,
    /// Big tasks compete with a stream of small ones.
    MixedSizes,
    /// One worker fails whatever it is given.
    BadWorker,
    /// Every task of a large stage fails alike.
    DoomedStage,
    /// One task kills each worker that it runs on.
    PoisonTask,
}

/// A process that stands for election.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct HostPlan {
    pub(crate) is_service: bool,
    /// Whether its own environment has the secrets.
    pub(crate) has_secrets: bool,
    pub(crate) arrives: Duration,
}

/// A worker that is started by hand, and again whenever it ends.
#[derive(Clone, Debug, Default)]
pub(crate) struct HandPlan {
    pub(crate) resources: Resources,
    pub(crate) slots: Option<u32>,
    pub(crate) functions: BTreeSet<String>,
    pub(crate) flaw: Option<Flaw>,
    pub(crate) arrives: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Flaw {
    /// Every attempt fails there.
    Broken,
    /// It cannot see inputs and outputs, and declines their stages.
    Blind,
}

/// A job, and what its user does.
#[derive(Clone, Debug)]
pub(crate) struct JobPlan {
    pub(crate) spec: JobSpec,
    pub(crate) arrives: Duration,
    /// Whether it is submitted and then watched. Otherwise it runs for an attached command.
    pub(crate) is_standing: bool,
    /// Whether it is first given under a key that the user has named.
    pub(crate) has_named_key: bool,
    pub(crate) absences: Vec<Absence>,
    /// Each with the time since the one before.
    pub(crate) errands: Vec<(Duration, Errand)>,
    /// The budgets that it gets in turn, whenever it has paused for want of money.
    pub(crate) raises: Vec<Option<Money>>,
    /// How often the user goes on with it after it has failed or been cancelled.
    pub(crate) second_chances: u32,
}

/// What a user does from another terminal.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Errand {
    Cancel,
    Update(Change),
    /// Submits the job again under its named key.
    Resubmit,
}

impl JobPlan {
    /// For a user who gives the job at once, waits for it, and does nothing else.
    pub(crate) fn plain(spec: JobSpec) -> Self {
        Self {
            spec,
            arrives: Duration::ZERO,
            is_standing: false,
            has_named_key: false,
            absences: Vec::new(),
            errands: Vec::new(),
            raises: Vec::new(),
            second_chances: 0,
        }
    }

    pub(crate) fn named_key(&self) -> JobKey {
        JobKey::named(&self.spec.name)
    }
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
    /// Whether it kills its worker.
    pub(crate) is_poison: bool,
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
    StepDown,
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
    StopWorker,
    FreezeWorker,
    Interrupt,
    SuspendEverything,
}

impl Blow {
    pub(crate) const ALL: [Self; 17] = [
        Self::CrashLeader,
        Self::ShutDownLeader,
        Self::StepDown,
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
        Self::StopWorker,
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
        self.hosts.iter().try_for_each(|host| writeln!(f, "{host:?}"))?;
        for HandPlan { resources, slots, functions, flaw, .. } in &self.hands {
            writeln!(f, "by hand: {resources}, slots {slots:?}, {functions:?}, flaw {flaw:?}")?;
        }
        for JobPlan { spec, is_standing, raises, errands, .. } in &self.jobs {
            let JobSpec { name, priority, budget, .. } = spec;
            writeln!(f, "{name}: standing {is_standing}, priority {priority}, {errands:?}")?;
            writeln!(f, "  budget {budget:?}, then {raises:?}")?;
            for stage in &spec.stages {
                let (name, script) = (&stage.name, &self.scripts[&stage.name]);
                let longest = script.iter().map(|task| task.duration).max().unwrap_or_default();
                let (tasks, need, after) = (script.len(), &stage.resources, &stage.after);
                writeln!(f, "  {name}: {tasks} x [{need}] of up to {longest:?}, after {after:?}")?;
            }
        }
        let Self { drill, silence, keep_jobs, weather, .. } = self;
        write!(f, "drill {drill:?}, silence {silence:?}, jobs kept {keep_jobs:?}\n{weather:?}")
    }
}
