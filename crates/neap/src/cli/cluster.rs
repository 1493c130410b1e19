//! The pools that a command works with. The main type is [`Cluster`].

use std::{ffi::OsString, path::Path, thread, time::Duration};

use neap_cloud::Offering;
use neap_controller::{Pool, settings};
use neap_fleet::Timing;
use neap_local::LocalProvider;
use neap_protocol::{Api, CallError, Manage, Managed, Settings, WorkerRange};
use neap_types::{Money, Resources};
use sysinfo::{MemoryRefreshKind, System};

use super::{Error, args::Global, cluster_file};

pub(super) const POOL: &str = "local";
/// Outlasts the gap between stages; a local worker is back within milliseconds anyway.
pub(super) const IDLE: Duration = Duration::from_secs(2);
/// Long enough to give a killed command again and keep its running tasks.
pub(super) const ALONE_LIMIT: Duration = Duration::from_secs(30);
/// Enough to see what is meant, when two files have little in common.
const DIFFERENCES_SHOWN: usize = 4;

pub(super) struct Cluster {
    pub(super) pools: Vec<Pool>,
    pub(super) offerings: Vec<Offering>,
    /// How long a launched worker goes on with no controller.
    pub(super) alone_limit: Duration,
}

/// The cores and the memory that this process may use.
pub(super) fn this_machine() -> (u32, u64) {
    let cores = thread::available_parallelism().map_or(1, |cores| cores.get() as u32);
    let Ok(mut system) = System::new() else { return (cores, 0) };
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    (cores, system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory))
}

/// This machine's cores, and one of them with its share of the memory.
pub(super) fn one_core() -> (u32, Resources) {
    let (cores, memory) = this_machine();
    (cores, Resources::cpus(1).with("memory", (memory / u64::from(cores)) >> 20 << 20))
}

/// The type of a pool that names none.
pub(super) fn plain_type(pool: &str, resources: Resources) -> Offering {
    Offering::new(pool, "cpu", resources, Money::ZERO)
}

impl Cluster {
    /// The one that `--config` describes, or else the plain one.
    pub(super) fn load(global: &Global) -> Result<Self, Error> {
        global.config().map_or_else(|| Ok(Self::plain()), cluster_file::read)
    }

    /// One pool of 1-CPU workers, at most one for each core.
    pub(super) fn plain() -> Self {
        let (cores, resources) = one_core();
        let pool = Pool {
            name: POOL.into(),
            size: WorkerRange { min: 0, max: cores },
            idle: IDLE,
            max_price_per_hour: None,
            follows_commands: true,
        };
        let offerings = vec![plain_type(POOL, resources)];
        Self { pools: vec![pool], offerings, alone_limit: ALONE_LIMIT }
    }

    pub(super) fn has_prices(&self) -> bool {
        self.offerings.iter().any(|offering| offering.price > Money::ZERO)
    }

    pub(super) fn timing(&self) -> Timing {
        let mut timing = Timing::local();
        timing.alone_limit = self.alone_limit;
        timing
    }

    /// Starts this program as the workers of the state in `folder`.
    pub(super) fn provider(&self, folder: &Path) -> Result<LocalProvider, Error> {
        let program = std::env::current_exe().map_err(Error::failed)?;
        let alone_limit = format!("--alone-limit={}ms", self.alone_limit.as_millis());
        let args: Vec<OsString> =
            vec!["worker".into(), "--state".into(), folder.into(), alone_limit.into()];
        Ok(LocalProvider::new(folder, self.offerings.clone(), program, args))
    }

    /// Which pool `--workers` bounds, if that could be in doubt.
    pub(super) fn workers_note(&self) -> Option<String> {
        let pool = self.pools.iter().find(|it| it.follows_commands && self.pools.len() > 1)?;
        Some(format!("note: --workers bounds the pool `{}`; the others keep their size", pool.name))
    }

    /// A warning, if the controller was started with another cluster than this.
    pub(super) async fn compare(&self, controller: &dyn Api) -> Result<Option<String>, CallError> {
        let ours = settings(&self.pools, &self.offerings, self.alone_limit);
        Ok(match controller.manage(Manage::Describe).await? {
            Managed::Settings(theirs) => warning(&theirs, &ours),
            _ => None,
        })
    }
}

fn warning(Settings(theirs): &Settings, Settings(ours): &Settings) -> Option<String> {
    let names = theirs.keys().chain(ours.keys().filter(|name| !theirs.contains_key(*name)));
    let differing: Vec<_> = names.filter(|name| theirs.get(*name) != ours.get(*name)).collect();
    differing.first()?;
    let mut text = "warning: the running controller was started with another cluster file than \
        this command's, and its own counts for as long as it runs"
        .to_owned();
    for name in differing.iter().take(DIFFERENCES_SHOWN) {
        let [there, here] = [theirs, ours].map(|it| it.get(*name).map_or("absent", String::as_str));
        text += &format!("\n  {name}: {there} there, {here} here");
    }
    if differing.len() > DIFFERENCES_SHOWN {
        text += &format!("\n  and {} more", differing.len() - DIFFERENCES_SHOWN);
    }
    Some(text + "\n  give both the same --config, or this command another --state")
}
