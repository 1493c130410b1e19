//! How many machines of which offerings the work needs. The main function is [`size`].

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use neap_cloud::{Offering, Shape};
use neap_types::{AccountId, Money, OfferingId, PoolName, Resources, Time};

use crate::{Demand, Policy, PoolPolicy, instances::InstanceId};

/// The most that EC2 launches in a burst. Whatever is still needed comes in the next pass.
const LAUNCH_MAX: u64 = 1000;

/// Everything that sizing goes by.
pub(crate) struct Situation<'a> {
    pub(crate) now: Time,
    pub(crate) policy: &'a Policy,
    pub(crate) waiting: &'a [Demand],
    /// What can be launched now.
    pub(crate) on_sale: Vec<&'a Offering>,
    /// What is sold out, over a quota, or failing.
    pub(crate) barred: Vec<&'a Offering>,
    /// The machines that are present or asked for, and are not leaving.
    pub(crate) members: Vec<Member<'a>>,
    /// The free room of agents that were started by hand.
    pub(crate) outside_room: Vec<&'a Resources>,
    /// Machines that offer no room but count against a maximum, as they may not leave after all.
    pub(crate) lingering: BTreeMap<&'a PoolName, u64>,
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
    pub(crate) pool: Option<&'a PoolName>,
    pub(crate) room: Resources,
    pub(crate) activity: Activity,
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

#[derive(Debug, Default)]
pub(crate) struct Sizing {
    /// What to launch beyond the members.
    pub(crate) launch: Shape,
    /// Members to retire, unless work has reached them meanwhile.
    pub(crate) idle: Vec<InstanceId>,
    /// Members that must leave, busy or not.
    pub(crate) over_limit: Vec<InstanceId>,
    pub(crate) unmet: Vec<Unmet>,
    /// When time alone will change the answer.
    pub(crate) review_at: Option<Time>,
}

/// Why some waiting tasks get no machine.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Unmet {
    FitsNoType(Resources),
    OverLimit,
    Barred(OfferingId),
}

/// Covers the waiting tasks that fit in no free room with the cheapest offering that holds them,
/// keeps each pool within its limits, and picks the machines that have been idle for too long.
pub(crate) fn size(situation: &Situation<'_>) -> Sizing {
    let mut sizer = Sizer {
        situation,
        sizing: Sizing::default(),
        pool_sizes: BTreeMap::new(),
        rooms: Rooms::default(),
        launches_left: LAUNCH_MAX,
    };
    let members = sizer.enforce_limits();
    let rooms = members.iter().map(|it| (matches!(it.activity, Activity::IdleSince(_)), &it.room));
    for (is_idle, room) in rooms.chain(situation.outside_room.iter().map(|&room| (false, room))) {
        sizer.rooms.add(is_idle, room.clone(), 1);
    }
    let mut waiting: Vec<_> = situation.waiting.iter().collect();
    // Small tasks can fill the gaps that large ones leave, but not the other way round.
    waiting.sort_by_key(|it| Reverse((it.resources.get("gpu"), &it.resources)));
    waiting.into_iter().for_each(|demand| sizer.cover(demand));
    sizer.reach_minimums();
    sizer.pick_idle(members);
    sizer.sizing
}

struct Sizer<'a> {
    situation: &'a Situation<'a>,
    sizing: Sizing,
    /// As they will be once the sizing so far is carried out.
    pool_sizes: BTreeMap<&'a PoolName, u64>,
    rooms: Rooms,
    launches_left: u64,
}

impl<'a> Sizer<'a> {
    fn policy(&self, pool: &PoolName) -> Option<&'a PoolPolicy> {
        self.situation.policy.pools.get(pool)
    }

    fn limit(&self, pool: &PoolName) -> u64 {
        self.policy(pool).map_or(0, PoolPolicy::limit).into()
    }

    fn pool_size(&self, pool: &PoolName) -> u64 {
        self.pool_sizes.get(pool).copied().unwrap_or(0)
    }

    fn headroom(&self, pool: &PoolName) -> u64 {
        let lingering = self.situation.lingering.get(pool).copied().unwrap_or(0);
        self.limit(pool).saturating_sub(self.pool_size(pool) + lingering)
    }

    /// Gives the members that may stay, those most worth keeping first.
    fn enforce_limits(&mut self) -> Vec<&'a Member<'a>> {
        let mut members: Vec<_> = self.situation.members.iter().collect();
        members.sort_by_key(|member| Reverse(member.activity));
        members.retain(|member| {
            let Some(pool) = member.pool else { return true };
            let may_stay = self.pool_size(pool) < self.limit(pool);
            if may_stay {
                *self.pool_sizes.entry(pool).or_default() += 1;
            } else {
                self.sizing.over_limit.push(member.instance);
            }
            may_stay
        });
        members
    }

    fn cover(&mut self, demand: &Demand) {
        // Any number of such tasks would fit anywhere, but each still takes a slot.
        let slot = Resources::cpus(1);
        let task = if demand.resources.is_empty() { &slot } else { &demand.resources };
        let mut left = self.rooms.fill(task, demand.count);
        while left > 0 && self.launches_left > 0 {
            let usable = |it: &&Offering| task.fits(&it.resources) && self.headroom(&it.pool) > 0;
            let cheapest = self.situation.on_sale.iter().copied().filter(usable);
            let Some(offering) =
                cheapest.min_by_key(|it| (it.price, Reverse(task.copies_in(&it.resources))))
            else {
                return self.sizing.unmet.push(self.why_unmet(task));
            };
            let wanted = left.div_ceil(task.copies_in(&offering.resources));
            let launched = self.launch(offering, wanted);
            // Filled apart, so that the older rooms, which hold no more, are not tried again.
            let mut new_rooms = Rooms::default();
            new_rooms.add(false, offering.resources.clone(), launched);
            left = new_rooms.fill(task, left);
            new_rooms.0.into_iter().for_each(|((_, room), n)| self.rooms.add(false, room, n));
        }
    }

    fn why_unmet(&self, task: &Resources) -> Unmet {
        let Situation { on_sale, barred, .. } = self.situation;
        let fits = |offering: &&&Offering| task.fits(&offering.resources);
        match barred.iter().filter(fits).find(|it| self.headroom(&it.pool) > 0) {
            Some(offering) => Unmet::Barred(offering.id.clone()),
            None if on_sale.iter().chain(barred).any(|it| fits(&it)) => Unmet::OverLimit,
            None => Unmet::FitsNoType(task.clone()),
        }
    }

    fn launch(&mut self, offering: &'a Offering, wanted: u64) -> u64 {
        let count = wanted.min(self.headroom(&offering.pool)).min(self.launches_left);
        if count > 0 {
            *self.sizing.launch.entry(offering.id.clone()).or_default() += count as u32;
            *self.pool_sizes.entry(&offering.pool).or_default() += count;
            self.launches_left -= count;
        }
        count
    }

    fn reach_minimums(&mut self) {
        let Situation { policy, on_sale, barred, .. } = self.situation;
        for (pool, policy) in &policy.pools {
            let missing = u64::from(policy.min).saturating_sub(self.pool_size(pool));
            if missing == 0 {
                continue;
            }
            let in_pool = |offering: &&&Offering| offering.pool == *pool;
            if let Some(offering) = on_sale.iter().filter(in_pool).min_by_key(|it| it.price) {
                self.launch(offering, missing);
            } else if let Some(offering) = barred.iter().find(in_pool) {
                self.sizing.unmet.push(Unmet::Barred(offering.id.clone()));
            }
        }
    }

    fn pick_idle(&mut self, members: Vec<&'a Member<'a>>) {
        for member in members.into_iter().rev() {
            let Activity::IdleSince(since) = member.activity else { continue };
            let policy = member.pool.and_then(|pool| self.policy(pool));
            let is_kept =
                |(pool, policy): (_, &PoolPolicy)| self.pool_size(pool) <= u64::from(policy.min);
            if member.pool.zip(policy).is_some_and(is_kept) {
                continue;
            }
            let due = since + policy.map(|policy| policy.idle).unwrap_or_default();
            if due > self.situation.now {
                self.sizing.review_at = Some(self.sizing.review_at.map_or(due, |at| at.min(due)));
            } else if self.rooms.take_unneeded(&member.room) {
                self.sizing.idle.push(member.instance);
                if let Some(size) = member.pool.and_then(|pool| self.pool_sizes.get_mut(pool)) {
                    *size -= 1;
                }
            }
        }
    }
}

/// How many machines have each amount of free room, with the idle ones apart and last. Counting
/// equal machines together makes the cost follow the kinds of room, and not the size of the fleet.
#[derive(Default)]
struct Rooms(BTreeMap<(bool, Resources), u64>);

impl Rooms {
    fn add(&mut self, is_idle: bool, room: Resources, machines: u64) {
        if machines > 0 {
            *self.0.entry((is_idle, room)).or_default() += machines;
        }
    }

    /// Places what it can of `count` tasks, and gives the number left.
    fn fill(&mut self, task: &Resources, mut count: u64) -> u64 {
        let mut used = Vec::new();
        for ((_, room), machines) in self.0.iter_mut().filter(|((_, room), _)| task.fits(room)) {
            let each = task.copies_in(room);
            while count > 0 && *machines > 0 {
                let tasks = each.min(count);
                let taken = (count / tasks).min(*machines);
                let mut rest = room.clone();
                rest.subtract(task, tasks);
                used.push((rest, taken));
                *machines -= taken;
                count -= taken * tasks;
            }
            if count == 0 {
                break;
            }
        }
        used.into_iter().for_each(|(room, machines)| self.add(false, room, machines));
        count
    }

    /// Takes out an idle machine with this room, unless waiting tasks are counting on them all.
    fn take_unneeded(&mut self, room: &Resources) -> bool {
        let machines = self.0.get_mut(&(true, room.clone())).filter(|machines| **machines > 0);
        machines.map(|machines| *machines -= 1).is_some()
    }
}
