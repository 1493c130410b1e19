//! Which machines the work needs, and which it does not. The main function is [`size`].

mod buying;
mod needs;
mod pools;
mod target;
#[cfg(test)]
mod tests;

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use neap_cloud::Offering;
use neap_types::{AccountId, AgentId, Money, OfferingId, Resources, Time};

use crate::{Mix, Observation, Policy, UnmetDemand, instances::InstanceId, planner::Reason};
use buying::Buyer;
pub(crate) use buying::Memo;
use needs::{Class, Needs};
use pools::Pools;

/// The most that EC2 launches in a burst. Whatever is still needed comes in the next pass.
const LAUNCH_MAX: usize = 1000;
/// Even where a boot costs nothing, a machine is worth keeping from one stage to the next.
const IDLE_MIN: Duration = Duration::from_secs(10);

/// Everything that sizing goes by.
pub(crate) struct Situation<'a> {
    pub(crate) now: Time,
    pub(crate) policy: &'a Policy,
    pub(crate) observation: &'a Observation,
    pub(crate) boot_time: Duration,
    pub(crate) eager: bool,
    /// How long before its idle time is up a machine is named as surplus.
    pub(crate) notice: Duration,
    pub(crate) offerings: &'a BTreeMap<OfferingId, Offering>,
    /// What is sold out, over a quota, or failing.
    pub(crate) barred: BTreeSet<&'a OfferingId>,
    /// The machines that are present or asked for, and are not leaving.
    pub(crate) members: Vec<Member<'a>>,
    pub(crate) leavers: Vec<Leaver<'a>>,
    /// The agents that take no new tasks.
    pub(crate) draining: &'a BTreeSet<AgentId>,
    /// One for each account that has a budget.
    pub(crate) allowances: BTreeMap<AccountId, Allowance>,
}

/// What a budget leaves for an account's waiting tasks.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Allowance {
    /// The most that new machines for it may cost in an hour. One that it shares counts in full.
    pub(crate) price: Money,
    /// The only members whose room it may use; any if `None`.
    pub(crate) members: Option<BTreeSet<InstanceId>>,
}

pub(crate) struct Member<'a> {
    pub(crate) instance: InstanceId,
    /// None if the provider no longer offers it.
    pub(crate) offering: Option<&'a Offering>,
    pub(crate) room: Resources,
    pub(crate) activity: Activity,
    /// What the last pass planned on it.
    pub(crate) load: Option<&'a Load>,
}

/// A machine that offers no room, but is still paid for.
pub(crate) struct Leaver<'a> {
    pub(crate) offering: &'a Offering,
    /// Whether it counts against the pool's maximum too, as it may not leave after all.
    pub(crate) may_stay: bool,
}

/// In the order in which machines are given up when a limit is lowered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Activity {
    Requested,
    Booting,
    OutOfTouch,
    IdleSince(Time),
    Busy,
}

/// The waiting tasks that are planned on one machine.
#[derive(Clone, Debug, Default)]
pub(crate) struct Load(Vec<(Class, u64)>);

impl Load {
    pub(crate) fn mix(&self) -> Mix {
        let mut sizes = BTreeMap::<_, u64>::new();
        for (class, count) in &self.0 {
            *sizes.entry(class.resources.clone()).or_default() += count;
        }
        sizes.into_iter().collect()
    }
}

/// One machine to launch.
#[derive(Default)]
pub(crate) struct Order {
    pub(crate) load: Load,
    pub(crate) sponsors: BTreeMap<AccountId, u64>,
}

#[derive(Default)]
pub(crate) struct Sizing {
    /// What to launch beyond the members.
    pub(crate) orders: BTreeMap<OfferingId, Vec<Order>>,
    /// For each member that waiting tasks count on.
    pub(crate) loads: BTreeMap<InstanceId, Load>,
    /// Booting and idle members that nothing needs.
    pub(crate) surplus: BTreeSet<InstanceId>,
    /// Members that must leave, busy or not.
    pub(crate) over_limit: Vec<InstanceId>,
    pub(crate) unmet: Vec<UnmetDemand>,
    /// Barred offerings that the work or a pool's minimum could use.
    pub(crate) missed: Vec<OfferingId>,
    /// When a member's idle time next runs out.
    pub(crate) review_at: Option<Time>,
}

/// Gives slots to the waiting tasks that deserve one: first where they were planned before, then in
/// free room, then on new machines. Keeps each pool within its limits.
pub(crate) fn size(situation: &Situation<'_>, memo: &mut Memo) -> Sizing {
    let mut sizing = Sizing::default();
    let mut pools = Pools::new(situation);
    // Those most worth keeping come first, so they are the first to be given tasks.
    let mut members: Vec<_> = situation.members.iter().collect();
    members.sort_by_key(|member| Reverse(member.activity));
    members.retain(|member| {
        let may_stay = member.offering.is_none_or(|offering| pools.keep(offering));
        sizing.over_limit.extend((!may_stay).then_some(member.instance));
        may_stay
    });

    Buyer::new(situation, &members, &mut pools, &mut sizing, memo).cover(Needs::of(situation));
    for offering in kept_out(situation, &sizing.unmet, &pools) {
        pools.make_way_for(offering);
    }
    reach_minimums(situation, &mut pools, &mut sizing);
    pick_surplus(situation, &members, &mut pools, &mut sizing);
    sizing
}

/// The offerings that waiting tasks need, and that their pools' limits keep out.
fn kept_out<'a>(
    situation: &Situation<'a>,
    unmet: &[UnmetDemand],
    pools: &Pools<'a>,
) -> Vec<&'a Offering> {
    // Tasks are over budget too if all that they can afford is in a full pool.
    let would_serve = |offering: &Offering, demand: &UnmetDemand| {
        let allowance = demand.account.as_ref().and_then(|it| situation.allowances.get(it));
        demand.resources.fits(&offering.resources)
            && allowance.is_none_or(|allowance| offering.price <= allowance.price)
            && (demand.reason == Reason::OverLimit
                || (demand.reason == Reason::OverBudget && !pools.has_room_for(offering)))
    };
    let is_wanted = |offering: &&Offering| {
        !situation.barred.contains(&offering.id) && unmet.iter().any(|it| would_serve(offering, it))
    };
    situation.offerings.values().filter(is_wanted).collect()
}

fn reach_minimums<'a>(situation: &Situation<'a>, pools: &mut Pools<'a>, sizing: &mut Sizing) {
    for pool in situation.policy.pools.keys() {
        let missing = pools.missing(pool);
        if missing == 0 {
            continue;
        }
        let in_pool = situation.offerings.values().filter(|it| it.pool == *pool);
        let best = in_pool.min_by_key(|it| (situation.barred.contains(&it.id), it.price));
        let Some(offering) = best else { continue };
        if situation.barred.contains(&offering.id) {
            sizing.missed.push(offering.id.clone());
            continue;
        }
        for _ in 0..missing {
            if !pools.buy(offering) {
                break;
            }
            sizing.orders.entry(offering.id.clone()).or_default().push(Order::default());
        }
    }
}

fn pick_surplus<'a>(
    situation: &Situation<'a>,
    members: &[&Member<'a>],
    pools: &mut Pools<'a>,
    sizing: &mut Sizing,
) {
    for member in members.iter().rev().filter(|it| !sizing.loads.contains_key(&it.instance)) {
        let due = match member.activity {
            Activity::Booting => situation.now,
            Activity::IdleSince(_)
                if member.offering.is_some_and(|it| pools.is_crowded(&it.pool)) =>
            {
                situation.now
            }
            Activity::IdleSince(since) => {
                let policy = member.offering.and_then(|it| situation.policy.pools.get(&it.pool));
                let usual = (situation.boot_time / 6).max(IDLE_MIN);
                let idle = policy.map_or(Duration::ZERO, |policy| policy.idle.unwrap_or(usual));
                since + idle.saturating_sub(situation.notice)
            }
            _ => continue,
        };
        if due > situation.now {
            sizing.review_at = Some(sizing.review_at.map_or(due, |at| at.min(due)));
        } else if member.offering.is_none_or(|offering| pools.release(offering)) {
            sizing.surplus.insert(member.instance);
        }
    }
}
