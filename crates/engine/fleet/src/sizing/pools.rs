//! How much of each pool's limits is taken. The main type is [`Pools`].

use std::collections::BTreeMap;

use neap_cloud::Offering;
use neap_types::{Money, PoolName};

use super::{LAUNCH_MAX, Situation};
use crate::planner::Problem;

/// The pools as they will be once the sizing so far is carried out.
pub(super) struct Pools<'a> {
    pools: BTreeMap<&'a PoolName, Pool>,
    launches_left: usize,
}

#[derive(Default)]
struct Pool {
    min: u64,
    max: Option<u64>,
    max_price: Option<Money>,
    size: u64,
    price: Money,
    /// What leaving machines take. That holds up launches, but makes no member leave.
    leavers: u64,
    leavers_price: Money,
    /// Whether its limits keep out a machine that tasks wait for.
    is_crowded: bool,
}

impl Pool {
    fn allows(&self, size: u64, price: Money) -> bool {
        self.max.is_none_or(|max| size <= max) && self.max_price.is_none_or(|max| price <= max)
    }

    /// Adds the machine if it fits beside `others`, which cost `their_price`.
    fn add(&mut self, offering: &Offering, others: u64, their_price: Money) -> bool {
        let (size, price) = (self.size + 1, self.price + offering.price);
        let fits = self.allows(size + others, price + their_price);
        if fits {
            (self.size, self.price) = (size, price);
        }
        fits
    }
}

impl<'a> Pools<'a> {
    pub(super) fn new(situation: &Situation<'a>) -> Self {
        let mut pools = BTreeMap::new();
        for offering in situation.offerings.values() {
            let policy = situation.policy.pools.get(&offering.pool);
            pools.entry(&offering.pool).or_insert_with(|| Pool {
                min: policy.map_or(0, |it| it.min.into()),
                max: policy.map_or(Some(0), |it| it.limit().map(u64::from)),
                max_price: policy.and_then(|it| it.max_price),
                ..Pool::default()
            });
        }
        for leaver in &situation.leavers {
            pools.entry(&leaver.offering.pool).and_modify(|pool| {
                pool.leavers += u64::from(leaver.may_stay);
                pool.leavers_price += leaver.offering.price;
            });
        }
        Self { pools, launches_left: LAUNCH_MAX }
    }

    /// Counts a member, unless it is over a limit.
    pub(super) fn keep(&mut self, offering: &Offering) -> bool {
        self.pools.get_mut(&offering.pool).is_some_and(|pool| pool.add(offering, 0, Money::ZERO))
    }

    /// Counts a new machine, unless it is over a limit or the launch is full.
    pub(super) fn buy(&mut self, offering: &Offering) -> bool {
        let pool = self.pools.get_mut(&offering.pool).filter(|_| self.launches_left > 0);
        let is_bought = pool.is_some_and(|it| it.add(offering, it.leavers, it.leavers_price));
        self.launches_left -= usize::from(is_bought);
        is_bought
    }

    pub(super) fn has_room_for(&self, offering: &Offering) -> bool {
        self.pools
            .get(&offering.pool)
            .is_some_and(|it| it.allows(it.size + 1, it.price + offering.price))
    }

    /// Takes a member out, unless the minimum needs it.
    pub(super) fn release(&mut self, offering: &Offering) -> bool {
        let pool = self.pools.get_mut(&offering.pool).filter(|pool| pool.size > pool.min);
        pool.map(|pool| pool.size -= 1).is_some()
    }

    /// Waives the minimum and the idle time, or idle machines would keep out the one that is needed.
    pub(super) fn make_way_for(&mut self, offering: &Offering) {
        if let Some(pool) = self.pools.get_mut(&offering.pool)
            && pool.allows(1, offering.price)
        {
            (pool.min, pool.is_crowded) = (0, true);
        }
    }

    pub(super) fn is_crowded(&self, pool: &PoolName) -> bool {
        self.pools.get(pool).is_some_and(|pool| pool.is_crowded)
    }

    pub(super) fn missing(&self, pool: &PoolName) -> u64 {
        self.pools.get(pool).map_or(0, |pool| pool.min.saturating_sub(pool.size))
    }

    pub(super) fn limit(&self, problem: &mut Problem) {
        for (&name, pool) in &self.pools {
            if let Some(max) = pool.max {
                problem.limit_machines(name.clone(), max.saturating_sub(pool.size + pool.leavers));
            }
            if let Some(max) = pool.max_price {
                let more = max.saturating_sub(pool.price + pool.leavers_price);
                problem.limit_price(name.clone(), more);
            }
        }
    }
}
