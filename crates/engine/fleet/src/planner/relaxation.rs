//! The cheapest plan if machines could be bought in fractions, by column generation. The main
//! function is [`relax`].

use std::collections::BTreeMap;

use super::{
    knapsack::{Knapsack, Wish},
    model::Model,
    packing::{Pattern, Rest},
    simplex::{Column, Simplex},
    steps::Steps,
};

/// It has converged when no pattern is worth this much more than its machine.
const GAIN_MIN: f64 = 5e-4;
/// Most rounds need only some better pattern. The last ones must look harder.
const SPLITS: [usize; 2] = [8, 60];
const BRANCHES: usize = 12;
/// Rooms are many, so they are priced only now and then while offerings still improve.
const ROOM_ROUNDS: usize = 4;

pub(super) struct Relaxation {
    /// No packing costs noticeably less, unless the steps ran out.
    pub(super) cost: f64,
    /// The patterns that it uses, and on how many machines.
    pub(super) mix: Vec<(Pattern, f64)>,
    /// Unused patterns that are nearly as good.
    pub(super) spares: Vec<Pattern>,
    pub(super) prices: Prices,
}

/// The duals.
pub(super) struct Prices {
    /// What one more task of each shape would cost.
    pub(super) worth: Vec<f64>,
    /// What a machine of each bin costs, with the rent on the room or the limits that it takes.
    pub(super) charges: Vec<f64>,
}

impl Prices {
    /// How much a machine with this pattern raises the cost above the relaxation's.
    pub(super) fn waste(&self, pattern: &Pattern) -> f64 {
        let worth = pattern.tasks.iter().map(|&(shape, count)| self.worth[shape] * count as f64);
        (self.charges[pattern.bin] - worth.sum::<f64>()).max(0.0)
    }
}

impl Relaxation {
    /// Where the relaxation of a similar problem should start.
    pub(super) fn patterns(&self) -> impl Iterator<Item = &Pattern> {
        self.mix.iter().map(|it| &it.0).chain(&self.spares)
    }
}

pub(super) fn relax<'a>(
    model: &Model,
    rest: &Rest,
    seeds: impl Iterator<Item = &'a Pattern>,
    steps: &mut Steps,
) -> Relaxation {
    let mut master = Master::new(model, rest);
    steps.spend(1000 + 10 * model.bins.len() + master.rows * (60 + master.rows));
    for seed in seeds.filter(|seed| rest.stock(model, seed.bin) > 0) {
        let mut seed = seed.clone();
        seed.trim(rest);
        master.add(seed, steps);
    }
    let mut knapsack = Knapsack::new(model);
    let mut effort = 0;
    master.simplex.optimise(steps);
    for round in 1.. {
        let prices = master.prices();
        let mut gain = master.generate(model.offerings(), &prices, &mut knapsack, effort, steps);
        if gain < GAIN_MIN || round % ROOM_ROUNDS == 0 {
            gain = gain.max(master.generate(model.rooms(), &prices, &mut knapsack, effort, steps));
        }
        master.simplex.optimise(steps);
        effort += usize::from(gain < GAIN_MIN);
        if effort == SPLITS.len() || steps.are_spent() {
            break;
        }
    }
    master.into_relaxation()
}

/// The linear program: a row for each waiting shape and each limit, and a set for each room.
struct Master<'a> {
    model: &'a Model,
    rest: &'a Rest,
    simplex: Simplex,
    rows: usize,
    /// A row, and the unit that it counts in, chosen to keep its entries near 1.
    shape_rows: Vec<Option<(usize, f64)>>,
    limit_rows: Vec<Option<(usize, f64)>>,
    room_sets: Vec<Option<usize>>,
    columns: BTreeMap<Pattern, usize>,
}

impl<'a> Master<'a> {
    fn new(model: &'a Model, rest: &'a Rest) -> Self {
        let (mut rows, mut sets) = (Vec::new(), Vec::new());
        let mut row = |total: u64, unit: u64, slack_cost: f64| {
            let unit = unit as f64;
            (unit > 0.0).then(|| {
                rows.push((total as f64 / unit, slack_cost * unit));
                (rows.len() - 1, unit)
            })
        };
        let shapes = model.shapes.iter().zip(&rest.tasks);
        let shape_rows: Vec<_> = shapes
            .map(|(shape, &count)| row(count, shape.most.min(count), model.unmet_cost))
            .collect();
        let mut largest_takes = vec![0; rest.limits.len()];
        for bin in model.offerings().filter(|&bin| rest.stock(model, bin) > 0) {
            for &(limit, amount) in &model.bins[bin].takes {
                largest_takes[limit] = amount.max(largest_takes[limit]);
            }
        }
        let limits = rest.limits.iter().zip(largest_takes);
        let limit_rows = limits.map(|(&left, unit)| row(left, unit, 0.0)).collect();
        let set = |&machines: &u64| {
            (machines > 0).then(|| {
                sets.push(machines as f64);
                sets.len() - 1
            })
        };
        let room_sets = rest.rooms.iter().map(set).collect();

        let mut simplex = Simplex::new(&rows, &sets);
        // Covering a task twice is allowed here, which keeps every worth from going below zero.
        for &(row, _) in shape_rows.iter().flatten() {
            simplex.add(Column { cost: 0.0, entries: vec![(row, -1.0)], set: None });
        }
        let (rows, columns) = (rows.len(), BTreeMap::new());
        Self { model, rest, simplex, rows, shape_rows, limit_rows, room_sets, columns }
    }

    /// Says whether the pattern is new.
    fn add(&mut self, pattern: Pattern, steps: &mut Steps) -> bool {
        steps.spend(300);
        if pattern.tasks.is_empty() || self.columns.contains_key(&pattern) {
            return false;
        }
        let bin = &self.model.bins[pattern.bin];
        let tasks = pattern.tasks.iter().map(|&(shape, count)| (self.shape_rows[shape], count));
        let takes = bin.takes.iter().map(|&(limit, amount)| (self.limit_rows[limit], amount));
        let entry =
            |(row, amount): (Option<_>, u64)| row.map(|(row, unit)| (row, amount as f64 / unit));
        let entries = tasks.chain(takes).filter_map(entry).collect();
        let set = self.room_sets.get(pattern.bin).copied().flatten();
        self.columns.insert(pattern, self.simplex.add(Column { cost: bin.cost, entries, set }));
        true
    }

    fn prices(&self) -> Prices {
        let dual = |row: &Option<(usize, f64)>| {
            row.map_or(0.0, |(row, unit)| self.simplex.dual(row) / unit)
        };
        let charges = self.model.bins.iter().enumerate().map(|(index, bin)| {
            let set = self.room_sets.get(index).copied().flatten();
            let limits =
                bin.takes.iter().map(|&(it, amount)| dual(&self.limit_rows[it]) * amount as f64);
            let rent = -set.map_or_else(|| limits.sum(), |set| self.simplex.set_dual(set));
            bin.cost + rent.max(0.0)
        });
        let worth = self.shape_rows.iter().map(|row| dual(row).max(0.0));
        Prices { worth: worth.collect(), charges: charges.collect() }
    }

    /// Adds each bin's best pattern if it is worth more than its charge. Gives the largest excess.
    fn generate(
        &mut self,
        bins: impl Iterator<Item = usize>,
        prices: &Prices,
        knapsack: &mut Knapsack<'_>,
        effort: usize,
        steps: &mut Steps,
    ) -> f64 {
        let mut gain = 0.0_f64;
        for bin in bins {
            if steps.are_spent() || self.rest.stock(self.model, bin) == 0 {
                continue;
            }
            let charge = prices.charges[bin];
            let wish =
                Wish { splits: SPLITS[effort], ..Wish::best(charge * (1.0 + 1e-8), BRANCHES) };
            for (worth, pattern) in knapsack.solve(bin, self.rest, &prices.worth, wish, steps) {
                if self.add(pattern, steps) {
                    // A high rent must not hide a saving that is large beside a machine's price.
                    gain = gain.max((worth - charge) / charge.min(1.0));
                }
            }
        }
        gain
    }

    fn into_relaxation(self) -> Relaxation {
        let prices = self.prices();
        let (mut mix, mut spares) = (Vec::new(), Vec::new());
        for (pattern, column) in self.columns {
            match self.simplex.value(column) {
                machines if machines > 1e-7 => mix.push((pattern, machines)),
                _ => spares.push((prices.waste(&pattern) / prices.charges[pattern.bin], pattern)),
            }
        }
        spares.sort_by(|a, b| a.0.total_cmp(&b.0));
        let spares = spares.into_iter().take(2 * self.rows).map(|it| it.1).collect();
        Relaxation { cost: self.simplex.cost(), mix, spares, prices }
    }
}
