//! The limits that a fleet keeps to. The main type is [`Policy`].

use std::{collections::BTreeMap, time::Duration};

use neap_types::{Money, PoolName};

/// The pools that a fleet may use. A pool that is not named here may have no machine.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Policy {
    pub(crate) pools: BTreeMap<PoolName, PoolPolicy>,
}

impl Policy {
    /// A policy for these pools. Of two with one name, the later counts.
    pub fn new(pools: impl IntoIterator<Item = PoolPolicy>) -> Self {
        Self { pools: pools.into_iter().map(|pool| (pool.name.clone(), pool)).collect() }
    }
}

/// The limits of one pool.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct PoolPolicy {
    name: PoolName,
    pub(crate) min: u32,
    max: Option<u32>,
    pub(crate) idle: Option<Duration>,
    pub(crate) max_price: Option<Money>,
}

impl PoolPolicy {
    /// A pool with no minimum and no maximum.
    pub fn new(name: PoolName) -> Self {
        Self { name, min: 0, max: None, idle: None, max_price: None }
    }

    /// Keeps this many machines even with no work. It wins over a lower maximum.
    pub fn min(self, min: u32) -> Self {
        Self { min, ..self }
    }

    /// Allows at most this many machines, not counting those that are leaving.
    pub fn max(self, max: u32) -> Self {
        Self { max: Some(max), ..self }
    }

    /// Keeps what all its machines cost in an hour at or below this. It wins over the minimum.
    pub fn max_price_per_hour(self, price: Money) -> Self {
        Self { max_price: Some(price), ..self }
    }

    /// Retires a machine that has had no task for this long. The default is a sixth of the time of a
    /// boot, and at least ten seconds.
    pub fn idle(self, idle: Duration) -> Self {
        Self { idle: Some(idle), ..self }
    }

    pub(crate) fn limit(&self) -> Option<u32> {
        self.max.map(|max| max.max(self.min))
    }
}
