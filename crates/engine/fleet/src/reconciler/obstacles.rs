//! What should not be launched for now, and why. The main type is [`Obstacles`].

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use neap_cloud::Offering;
use neap_types::{OfferingId, PoolName, Time};

use super::{Concern, Pass};
use crate::{
    Backoff, Timing,
    instances::{InstanceId, Status},
};

/// Rounds of machines that may fail to start in a row before a pool pauses. One or two can be
/// bad luck, or a user's `kill`.
const STRIKES_MAX: u32 = 3;

pub(super) struct Obstacles {
    quota_lasts: Duration,
    setup_retry: Backoff,
    /// Until when, and why.
    bars: BTreeMap<OfferingId, (Time, String)>,
    quotas: Vec<Quota>,
    setups: BTreeMap<(PoolName, Fault), Setup>,
}

/// How a machine can turn out useless. Each way has its own count of strikes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fault {
    Start,
    Unused,
}

struct Quota {
    reached_by: OfferingId,
    offerings: BTreeSet<OfferingId>,
    /// The largest launch that is still worth trying.
    at_once: usize,
    until: Time,
}

#[derive(Default)]
struct Setup {
    strikes: u32,
    /// Machines that were launched before the last strike are part of it.
    next_round: InstanceId,
    paused_until: Option<Time>,
    why: String,
}

/// How much one launch may still ask for under each quota.
pub(super) struct Allowance<'a>(Vec<(&'a BTreeSet<OfferingId>, usize)>);

impl Allowance<'_> {
    pub(super) fn take(&mut self, offering: &OfferingId) -> bool {
        if self.0.iter().any(|(offerings, left)| *left == 0 && offerings.contains(offering)) {
            return false;
        }
        let covering = self.0.iter_mut().filter(|(offerings, _)| offerings.contains(offering));
        covering.for_each(|(_, left)| *left -= 1);
        true
    }
}

impl Obstacles {
    pub(super) fn new(timing: &Timing) -> Self {
        Self {
            quota_lasts: timing.bar,
            setup_retry: timing.setup_retry,
            bars: BTreeMap::new(),
            quotas: Vec::new(),
            setups: BTreeMap::new(),
        }
    }

    pub(super) fn bar(&mut self, offering: &OfferingId, until: Time, why: &str) {
        self.bars.insert(offering.clone(), (until, why.to_owned()));
    }

    pub(super) fn quota_reached(
        &mut self,
        reached_by: &OfferingId,
        covered: &[OfferingId],
        at_once: usize,
        now: Time,
    ) {
        let offerings = covered.iter().chain([reached_by]).cloned().collect();
        let (reached_by, until) = (reached_by.clone(), now + self.quota_lasts);
        self.quotas.push(Quota { reached_by, offerings, at_once, until });
    }

    pub(super) fn strike(
        &mut self,
        pool: &PoolName,
        fault: Fault,
        instance: InstanceId,
        why: &str,
        pass: &Pass<'_>,
    ) {
        let setup = self.setups.entry((pool.clone(), fault)).or_default();
        if instance < setup.next_round {
            return;
        }
        tracing::warn!(%pool, "a machine was of no use: {why}");
        setup.strikes += 1;
        (setup.next_round, setup.why) = (pass.records().next_id(), why.to_owned());
        if let Some(further) = setup.strikes.checked_sub(STRIKES_MAX) {
            setup.paused_until = Some(pass.now + self.setup_retry.after(further + 1));
        }
    }

    pub(super) fn clear(&mut self, pool: &PoolName, fault: Fault) {
        self.setups.remove(&(pool.clone(), fault));
    }

    pub(super) fn expire(&mut self, now: Time) {
        self.bars.retain(|_, (until, _)| *until > now);
        self.quotas.retain(|quota| quota.until > now);
        for setup in self.setups.values_mut() {
            setup.paused_until.take_if(|until| *until <= now);
        }
    }

    pub(super) fn blocks(&self, offering: &Offering) -> bool {
        self.bars.contains_key(&offering.id)
            || self.quotas.iter().any(|it| it.at_once == 0 && it.offerings.contains(&offering.id))
            || (self.setups.iter())
                .any(|((pool, _), it)| *pool == offering.pool && it.paused_until.is_some())
    }

    pub(super) fn why_barred(&self, offering: &OfferingId) -> Option<&str> {
        self.bars.get(offering).map(|(_, why)| &**why)
    }

    /// A quota's edge is felt for with one launch at a time, so that finding it takes few calls.
    pub(super) fn allowance(&self, is_launching: bool) -> Allowance<'_> {
        let left = |quota: &Quota| if is_launching { 0 } else { quota.at_once };
        Allowance(self.quotas.iter().map(|quota| (&quota.offerings, left(quota))).collect())
    }

    /// Says what is in the way, and asks for a pass when it clears.
    pub(super) fn report(&self, pass: &mut Pass<'_>) {
        for (until, _) in self.bars.values() {
            pass.is_due(*until);
        }
        for Quota { reached_by, until, .. } in &self.quotas {
            pass.is_due(*until);
            pass.complain(Concern::Quota, || {
                format!("the account's quota for {reached_by} is reached")
            });
        }
        for ((pool, fault), setup) in self.setups.iter().filter(|(_, it)| it.strikes >= STRIKES_MAX)
        {
            let is_paused = setup.paused_until.is_some_and(|until| !pass.is_due(until));
            if is_paused || !pass.select(Status::is_starting).is_empty() {
                let what = match fault {
                    Fault::Start => "keep failing to start",
                    Fault::Unused => "join and are given nothing",
                };
                pass.complain(Concern::Setup, || {
                    format!("machines of the pool `{pool}` {what}: {}", setup.why)
                });
            }
        }
    }
}
