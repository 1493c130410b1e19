//! The pools' limits, and what they mean for a job.

use std::time::Duration;

use neap_cloud::Offering;
use neap_fleet::{Policy, PoolPolicy};
use neap_protocol::WorkerRange;
use neap_scheduler::StageSpec;
use neap_types::{Money, PoolName, Resources};

/// The limits of one pool.
#[derive(Clone, Debug, PartialEq)]
pub struct Pool {
    /// Its offerings carry this name.
    pub name: PoolName,
    /// How many machines it may have.
    pub size: WorkerRange,
    /// How long a machine may have no work before it is ended.
    pub idle: Duration,
    /// The most that its machines may cost in an hour.
    pub max_price_per_hour: Option<Money>,
    /// Whether a command's `--workers` takes the place of its size.
    pub follows_commands: bool,
}

impl Pool {
    /// The widest of what the attached commands ask for.
    fn size_for(&self, asked: &[Option<WorkerRange>]) -> WorkerRange {
        let ranges =
            asked.iter().map(|it| it.filter(|_| self.follows_commands).unwrap_or(self.size));
        let widest = |a: WorkerRange, b: WorkerRange| WorkerRange {
            min: a.min.max(b.min),
            max: a.max.max(b.max),
        };
        ranges.reduce(widest).unwrap_or(self.size)
    }
}

pub(crate) fn policy(pools: &[Pool], asked: &[Option<WorkerRange>]) -> Policy {
    Policy::new(pools.iter().map(|pool| {
        let WorkerRange { min, max } = pool.size_for(asked);
        let policy = PoolPolicy::new(pool.name.clone()).min(min).max(max).idle(pool.idle);
        pool.max_price_per_hour.into_iter().fold(policy, PoolPolicy::max_price_per_hour)
    }))
}

/// What the pools could offer one command.
pub(crate) struct Capacity {
    /// For each pool that may have machines: how many, and their sizes.
    pools: Vec<(u32, Vec<Resources>)>,
}

impl Capacity {
    pub(crate) fn new(pools: &[Pool], offerings: &[Offering], asked: Option<WorkerRange>) -> Self {
        let sized = pools.iter().map(|pool| {
            let own = offerings.iter().filter(|offering| offering.pool == pool.name);
            (pool.size_for(&[asked]).max, own.map(|it| it.resources.clone()).collect())
        });
        Self { pools: sized.filter(|&(max, _)| max > 0).collect() }
    }

    /// The most tasks of this size that could run at once.
    pub(crate) fn slots(&self, need: &Resources) -> u64 {
        let per_pool = self.pools.iter().map(|(max, sizes)| {
            let copies = sizes.iter().map(|size| need.copies_in(size)).max().unwrap_or(0);
            copies.saturating_mul(u64::from(*max))
        });
        per_pool.fold(0, u64::saturating_add)
    }

    pub(crate) fn check(&self, stage: &StageSpec) -> Result<(), String> {
        if self.slots(&stage.resources) > 0 {
            return Ok(());
        }
        let offer = match self.pools.iter().flat_map(|(_, sizes)| sizes).max() {
            Some(largest) => format!("the largest worker on offer has {largest}"),
            None => "no pool may have a worker".to_owned(),
        };
        Err(format!(
            "each task of `{}` needs {}, and {offer}: ask for less",
            stage.name, stage.resources
        ))
    }
}
