//! A problem as plain numbers, in an order that does not depend on how it was given. The main type
//! is [`Model`].

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use neap_cloud::Offering;
use neap_types::Resources;

use super::{Problem, packing::Rest};

/// What a machine costs beyond its price, as a share of the lowest price, so that fewer win a tie.
const MACHINE_COST: f64 = 1e-4;
/// What the largest machine adds to that, so that smaller ones win the ties that remain.
const SIZE_COST: f64 = 1e-2;
/// What all the rooms together cost, in cheapest machines. Were they quite free, nothing would pack
/// them densely, and the last tasks would find only scraps.
const ROOM_COST: f64 = 1e-3;
/// What a task left out costs, in dearest machines: enough that no saving makes up for it.
const UNMET_COST: f64 = 100.0;

/// The amount of each resource that some task needs. Comparing these is [`Resources::fits`].
pub(super) type Amounts = Vec<u64>;

pub(super) struct Model {
    /// Bulkiest first.
    pub(super) shapes: Vec<Shape>,
    /// The rooms, smallest first, and then the offerings, cheapest first.
    pub(super) bins: Vec<Bin>,
    /// The problem before anything is placed, without the tasks that fit nowhere.
    pub(super) whole: Rest,
    pub(super) unmet_cost: f64,
}

/// Tasks that need the same.
pub(super) struct Shape {
    pub(super) need: Amounts,
    /// Its shares of the largest bin's resources, summed.
    pub(super) bulk: f64,
    /// The most that one machine holds.
    pub(super) most: u64,
    pub(super) demands: Vec<usize>,
}

/// Machines with the same space, present or for sale.
pub(super) struct Bin {
    pub(super) space: Amounts,
    pub(super) price: u64,
    /// The price and the tie-breaks as one number, which is at most about 1.
    pub(super) cost: f64,
    /// The index of a limit, and how much of it one machine takes.
    pub(super) takes: Vec<(usize, u64)>,
    pub(super) source: Source,
}

/// Indices into the [`Problem`].
pub(super) enum Source {
    Rooms(Vec<usize>),
    Offering(usize),
}

impl Model {
    pub(super) fn of(problem: &Problem) -> Self {
        let wanted = problem.demands.iter().filter(|(_, count)| *count > 0);
        let names: BTreeSet<_> = wanted.flat_map(|(need, _)| need.iter().map(|it| it.0)).collect();
        let amounts = |it: &Resources| names.iter().map(|name| it.get(name)).collect::<Amounts>();
        let needs = grouped(&problem.demands, amounts);
        let is_useful = |space: &Amounts| needs.keys().any(|need| fits(need, space));

        let mut rooms: Vec<_> = grouped(&problem.rooms, amounts).into_iter().collect();
        rooms.retain(|(space, _)| is_useful(space));
        let offerings = offering_bins(problem, amounts, is_useful);

        let spaces = || rooms.iter().map(|it| &it.0).chain(offerings.iter().map(|it| &it.space));
        let largest = |index: usize| spaces().map(|space| space[index]).fold(1, u64::max);
        let largest: Amounts = (0..names.len()).map(largest).collect();
        let bulk = |amounts: &Amounts| -> f64 {
            amounts.iter().zip(&largest).map(|(&part, &all)| part as f64 / all as f64).sum()
        };
        let most = |need: &Amounts| spaces().map(|space| copies(need, space)).max().unwrap_or(0);
        let shape = |(need, demands)| Shape { bulk: bulk(&need), most: most(&need), need, demands };
        let mut shapes: Vec<_> = needs.into_iter().map(shape).collect();
        shapes.sort_by(|a, b| b.bulk.total_cmp(&a.bulk));
        rooms.sort_by(|a, b| bulk(&a.0).total_cmp(&bulk(&b.0)));

        let placeable =
            |it: &Shape| if it.most > 0 { total(&problem.demands, &it.demands) } else { 0 };
        let whole = Rest {
            tasks: shapes.iter().map(placeable).collect(),
            rooms: rooms.iter().map(|(_, rooms)| total(&problem.rooms, rooms)).collect(),
            limits: problem.limits.values().copied().collect(),
        };
        let size = |space: &Amounts| bulk(space) + f64::EPSILON;
        let all_room: f64 =
            rooms.iter().zip(&whole.rooms).map(|(it, &count)| size(&it.0) * count as f64).sum();
        let room_cost = ROOM_COST * offerings.first().map_or(1.0, |it| it.cost) / all_room;
        let rooms = rooms.into_iter().map(|(space, rooms)| Bin {
            cost: room_cost * size(&space),
            space,
            price: 0,
            takes: Vec::new(),
            source: Source::Rooms(rooms),
        });
        Self { shapes, bins: rooms.chain(offerings).collect(), whole, unmet_cost: UNMET_COST }
    }

    pub(super) fn rooms(&self) -> Range<usize> {
        0..self.whole.rooms.len()
    }

    pub(super) fn offerings(&self) -> Range<usize> {
        self.whole.rooms.len()..self.bins.len()
    }
}

pub(super) fn fits(need: &[u64], space: &[u64]) -> bool {
    need.iter().zip(space).all(|(need, have)| need <= have)
}

/// How many times `need` fits in `space`.
pub(super) fn copies(need: &[u64], space: &[u64]) -> u64 {
    if !fits(need, space) {
        return 0;
    }
    let each = need.iter().zip(space).filter_map(|(&need, have)| have.checked_div(need));
    each.min().unwrap_or(u64::MAX)
}

/// Takes away `count` times `need`, which must fit.
pub(super) fn occupy(space: &mut [u64], need: &[u64], count: u64) {
    space.iter_mut().zip(need).for_each(|(have, need)| *have -= need * count);
}

/// The indices of the entries that come to the same amounts.
fn grouped(
    entries: &[(Resources, u64)],
    amounts: impl Fn(&Resources) -> Amounts,
) -> BTreeMap<Amounts, Vec<usize>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (index, (resources, _)) in entries.iter().enumerate().filter(|(_, entry)| entry.1 > 0) {
        groups.entry(amounts(resources)).or_default().push(index);
    }
    groups.values_mut().for_each(|group| group.sort_by_key(|&index| &entries[index]));
    groups
}

fn total(entries: &[(Resources, u64)], indices: &[usize]) -> u64 {
    indices.iter().map(|&index| entries[index].1).fold(0, u64::saturating_add)
}

/// The offerings that can be bought and that no other one beats in every way, cheapest first.
fn offering_bins(
    problem: &Problem,
    amounts: impl Fn(&Resources) -> Amounts,
    is_useful: impl Fn(&Amounts) -> bool,
) -> Vec<Bin> {
    let is_allowed = |offering: &Offering| {
        !problem.barred.contains(&offering.id)
            && problem.limits.iter().all(|(limit, &more)| limit.taken_by(offering) <= more)
    };
    // Scales come from the whole catalogue, so that limits do not change how ties are broken.
    let mut largest = BTreeMap::<&str, u64>::new();
    for (name, amount) in problem.offerings.iter().flat_map(|it| it.resources.iter()) {
        largest.entry(name).and_modify(|most| *most = amount.max(*most)).or_insert(amount);
    }
    let size = |resources: &Resources| -> f64 {
        let share = |(name, amount)| amount as f64 / largest[name] as f64 / largest.len() as f64;
        resources.iter().map(share).sum()
    };
    let prices = problem.offerings.iter().map(|it| it.price.as_nanos()).filter(|&price| price > 0);
    let (machine, dearest) = match prices.clone().min().zip(prices.max()) {
        Some((lowest, highest)) => (MACHINE_COST * lowest as f64, highest as f64),
        None => (1.0, 1.0),
    };

    let mut candidates = Vec::new();
    for (index, offering) in problem.offerings.iter().enumerate().filter(|it| is_allowed(it.1)) {
        let (space, price) = (amounts(&offering.resources), offering.price.as_nanos());
        let takes = problem.limits.keys().map(|limit| limit.taken_by(offering)).enumerate();
        let takes = takes.filter(|&(_, amount)| amount > 0).collect();
        let tie_break = machine * (1.0 + SIZE_COST * size(&offering.resources));
        let cost = (price as f64 + tie_break) / dearest;
        if is_useful(&space) {
            let bin = Bin { space, price, cost, takes, source: Source::Offering(index) };
            candidates.push((bin, (offering.market, &offering.id, &offering.resources)));
        }
    }
    candidates.sort_by(|(a, a_name), (b, b_name)| {
        a.price.cmp(&b.price).then(a.cost.total_cmp(&b.cost)).then(a_name.cmp(b_name))
    });
    let mut bins = Vec::<Bin>::new();
    for (bin, _) in candidates {
        let takes_as_much =
            |limit, amount| bin.takes.iter().any(|it| it.0 == limit && it.1 >= amount);
        let beats = |cheaper: &Bin| {
            fits(&bin.space, &cheaper.space)
                && cheaper.takes.iter().all(|&(limit, amount)| takes_as_much(limit, amount))
        };
        if !bins.iter().any(beats) {
            bins.push(bin);
        }
    }
    bins
}
