//! Puts a packing in the caller's terms, and says why tasks are left out. The main function is
//! [`report`].

use std::collections::BTreeMap;

use neap_cloud::Offering;
use neap_types::Resources;

use super::{
    Launch, Placement, Plan, Problem, Reason, Unmet,
    model::{Model, Source},
    packing::{Packing, Pattern},
    problem::Limit,
};

pub(super) fn report(problem: &Problem, model: &Model, packing: &Packing) -> Plan {
    let mut merged = BTreeMap::<&Pattern, u64>::new();
    packing.machines.iter().for_each(|(it, count)| *merged.entry(it).or_default() += count);
    let mut demands = Shares::of(&problem.demands, model.shapes.iter().map(|it| &it.demands[..]));
    let rooms = model.bins.iter().map(|bin| match &bin.source {
        Source::Rooms(rooms) => &rooms[..],
        Source::Offering(_) => &[],
    });
    let mut rooms = Shares::of(&problem.rooms, rooms);

    let mut plan = Plan::default();
    for (pattern, mut machines) in merged {
        while machines > 0 {
            // A run of like machines ends where a demand or a room does.
            let runs = pattern.tasks.iter().map(|&(shape, each)| demands.next(shape) / each);
            let mut count = runs.fold(machines, u64::min).max(1);
            let source = &model.bins[pattern.bin].source;
            if let Source::Rooms(_) = source {
                count = count.min(rooms.next(pattern.bin));
            }
            let take = |&(shape, each): &(usize, u64)| demands.take(shape, each, count);
            let mut tasks: Vec<_> = pattern.tasks.iter().flat_map(take).collect();
            tasks.sort_unstable();
            if let Source::Offering(index) = *source {
                let offering = &problem.offerings[index];
                plan.price += offering.price * count;
                plan.launches.push(Launch { offering: offering.id.clone(), count, tasks });
            } else {
                let room = rooms.take(pattern.bin, 1, count)[0].0;
                plan.placements.push(Placement { room, count, tasks });
            }
            machines -= count;
        }
    }
    for left in demands.0.iter().filter(|left| !left.is_empty()) {
        let reason = why_unmet(problem, &packing.rest.limits, &problem.demands[left[0].0].0);
        plan.unmet.extend(left.iter().map(|&(demand, count)| Unmet { demand, count, reason }));
    }
    plan.unmet.sort_by_key(|unmet| unmet.demand);
    plan
}

/// For each group of equal entries, the index of each and what is left of its count, next one last.
struct Shares(Vec<Vec<(usize, u64)>>);

impl Shares {
    fn of<'a>(entries: &[(Resources, u64)], groups: impl Iterator<Item = &'a [usize]>) -> Self {
        let counted = |group: &[usize]| group.iter().rev().map(|&it| (it, entries[it].1)).collect();
        Self(groups.map(counted).collect())
    }

    /// What is left of the group's next entry.
    fn next(&self, group: usize) -> u64 {
        self.0[group].last().map_or(0, |it| it.1)
    }

    /// Takes `each` for `machines` machines. Only a single machine may span several entries.
    fn take(&mut self, group: usize, mut each: u64, machines: u64) -> Vec<(usize, u64)> {
        let mut taken = Vec::new();
        while let Some((index, left)) = self.0[group].last_mut().filter(|_| each > 0) {
            let part = each.min(*left);
            taken.push((*index, part));
            each -= part;
            *left -= part * machines;
            if *left == 0 {
                self.0[group].pop();
            }
        }
        taken
    }
}

/// Goes by the offering that comes nearest to being launched, given what is left of each limit.
fn why_unmet(problem: &Problem, left: &[u64], need: &Resources) -> Reason {
    let obstacle = |offering: &Offering| {
        let mut limits = problem.limits.keys().zip(left);
        // The budget sorts last, so it is named only if the pool's limits are kept.
        match limits.find(|(limit, left)| limit.taken_by(offering) > **left) {
            Some((Limit::Budget, _)) => Reason::OverBudget,
            Some(_) => Reason::OverLimit,
            None => Reason::SoldOut,
        }
    };
    let fitting = problem.offerings.iter().filter(|offering| need.fits(&offering.resources));
    fitting.map(obstacle).max().unwrap_or(Reason::FitsNoType)
}
