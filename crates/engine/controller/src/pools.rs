//! The pools' limits. The main type is [`Pool`].

use std::time::Duration;

use neap_cloud::Offering;
use neap_fleet::{Policy, PoolPolicy};
use neap_protocol::{CallError, Settings, WorkerRange};
use neap_types::{Money, PoolName, closest};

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
    /// The one of `pools` with this name.
    pub fn find<'a>(pools: &'a [Self], name: &PoolName) -> Result<&'a Self, CallError> {
        pools.iter().find(|pool| pool.name == *name).ok_or_else(|| {
            let names: Vec<_> = pools.iter().map(|pool| pool.name.as_str()).collect();
            let remedy = match closest(name.as_str(), names.iter().copied()) {
                Some(meant) => format!("did you mean `{meant}`?"),
                None if names.is_empty() => "the cluster has only workers started by hand".into(),
                None => format!("the cluster has `{}`", names.join("`, `")),
            };
            CallError::Refused(format!("no pool is named `{name}`: {remedy}"))
        })
    }

    /// The widest of what the attached commands ask for.
    pub fn size_for(&self, asked: &[Option<WorkerRange>]) -> WorkerRange {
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

/// What two commands must agree on for either to be served by the other's controller.
pub fn settings(pools: &[Pool], offerings: &[Offering], alone_limit: Duration) -> Settings {
    let mut settings = Settings::default();
    let mut set = |name: String, value: String| settings.0.insert(name, value);
    set("alone_limit".into(), format!("{alone_limit:?}"));
    for Pool { name, size, idle, max_price_per_hour, .. } in pools {
        set(format!("pool `{name}`"), format!("{size} machines"));
        set(format!("pool `{name}`'s idle"), format!("{idle:?}"));
        if let Some(cap) = max_price_per_hour {
            set(format!("pool `{name}`'s max_price_per_hour"), cap.as_units().to_string());
        }
    }
    for Offering { id, resources, price, .. } in offerings {
        set(format!("type `{id}`"), format!("{resources} at {} an hour", price.as_units()));
    }
    settings
}
