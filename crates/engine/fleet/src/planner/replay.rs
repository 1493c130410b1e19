//! Recognises rooms that are the machines of an earlier plan. The main function is [`replay`].
//!
//! A good plan packs its machines so tightly that a search may not find the packing again, and would
//! then buy more while they boot. But planning as if they were not there repeats that plan exactly.

use std::collections::{BTreeMap, BTreeSet};

use neap_types::Resources;

use super::{Placement, Plan, Problem, Reason};

/// A plan that launches nothing, if the empty machines are what would be bought without them.
pub(super) fn replay(problem: &Problem) -> Option<Plan> {
    let types: BTreeSet<_> = problem.offerings.iter().map(|it| &it.resources).collect();
    let mut empty = BTreeMap::<&Resources, Vec<(u64, usize)>>::new();
    for (room, (resources, count)) in problem.rooms.iter().enumerate() {
        if *count > 0 && types.contains(resources) {
            empty.entry(resources).or_default().push((*count, room));
        }
    }
    let placeable = problem.demands.iter().filter(|(need, _)| types.iter().any(|it| need.fits(it)));
    if empty.is_empty() || !sum(placeable).fits(&sum(problem.rooms.iter())) {
        return None;
    }
    let mut earlier = problem.clone();
    earlier.limits.clear();
    empty.values().flatten().for_each(|&(_, room)| earlier.rooms[room].1 = 0);
    empty.values_mut().for_each(|rooms| rooms.sort_unstable());

    let Plan { launches, mut placements, unmet, .. } = earlier.solve_afresh();
    for mut launch in launches {
        let offering = problem.offerings.iter().find(|it| it.id == launch.offering)?;
        let rooms = empty.get_mut(&offering.resources)?;
        while launch.count > 0 {
            let (free, room) = rooms.last_mut()?;
            let count = launch.count.min(*free);
            placements.push(Placement { room: *room, count, tasks: launch.tasks.clone() });
            (*free, launch.count) = (*free - count, launch.count - count);
            rooms.pop_if(|it| it.0 == 0);
        }
    }
    let is_whole = unmet.iter().all(|it| it.reason == Reason::FitsNoType);
    is_whole.then(|| Plan { placements, unmet, ..Plan::default() })
}

fn sum<'a>(entries: impl Iterator<Item = &'a (Resources, u64)>) -> Resources {
    let mut sum = Resources::default();
    entries.for_each(|(resources, count)| sum.add(resources, *count));
    sum
}
