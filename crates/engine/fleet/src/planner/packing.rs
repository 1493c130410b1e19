//! A plan in the making, in whole numbers. The main type is [`Packing`].
//!
//! Every method of solving adds its machines here, so none of them can pass a limit or list a task
//! twice, whatever its floating-point arithmetic does.

use super::model::{Amounts, Model, occupy};

/// The index of a shape and a count above zero, in the order of the shapes.
pub(super) type Tasks = Vec<(usize, u64)>;

/// Tasks that fit together on one machine of a bin.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Pattern {
    pub(super) bin: usize,
    pub(super) tasks: Tasks,
}

impl Pattern {
    /// The space that its tasks leave.
    pub(super) fn gap(&self, model: &Model) -> Amounts {
        let mut gap = model.bins[self.bin].space.clone();
        self.tasks.iter().for_each(|&(shape, n)| occupy(&mut gap, &model.shapes[shape].need, n));
        gap
    }

    pub(super) fn add(&mut self, shape: usize, count: u64) {
        match self.tasks.binary_search_by_key(&shape, |it| it.0) {
            Ok(at) => self.tasks[at].1 += count,
            Err(at) => self.tasks.insert(at, (shape, count)),
        }
    }

    /// Drops the tasks that are no longer waiting.
    pub(super) fn trim(&mut self, rest: &Rest) {
        self.tasks.retain_mut(|(shape, count)| {
            *count = rest.tasks[*shape].min(*count);
            *count > 0
        });
    }
}

/// What is still to be placed, and what is left to place it with.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rest {
    pub(super) tasks: Vec<u64>,
    pub(super) rooms: Vec<u64>,
    pub(super) limits: Vec<u64>,
}

impl Rest {
    pub(super) fn is_done(&self) -> bool {
        self.tasks.iter().all(|&count| count == 0)
    }

    /// How many more machines of the bin can be had.
    pub(super) fn stock(&self, model: &Model, bin: usize) -> u64 {
        let allowed = model.bins[bin].takes.iter().map(|&(limit, each)| self.limits[limit] / each);
        self.rooms.get(bin).copied().or(allowed.min()).unwrap_or(u64::MAX)
    }

    /// How many machines can be filled with exactly this pattern.
    fn repeats(&self, model: &Model, pattern: &Pattern) -> u64 {
        let by_tasks = pattern.tasks.iter().map(|&(shape, each)| self.tasks[shape] / each).min();
        by_tasks.unwrap_or(0).min(self.stock(model, pattern.bin))
    }

    fn change(&mut self, model: &Model, pattern: &Pattern, by: impl Fn(&mut u64, u64)) {
        pattern.tasks.iter().for_each(|&(shape, each)| by(&mut self.tasks[shape], each));
        let takes = &model.bins[pattern.bin].takes;
        takes.iter().for_each(|&(limit, each)| by(&mut self.limits[limit], each));
        if let Some(machines) = self.rooms.get_mut(pattern.bin) {
            by(machines, 1);
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Packing {
    /// Each pattern, with how many machines have it.
    pub(super) machines: Vec<(Pattern, u64)>,
    pub(super) rest: Rest,
}

impl Packing {
    pub(super) fn new(rest: Rest) -> Self {
        Self { machines: Vec::new(), rest }
    }

    /// Fills up to `count` machines with the pattern, or with as much of it as is still waiting.
    pub(super) fn add(&mut self, model: &Model, mut pattern: Pattern, mut count: u64) {
        loop {
            pattern.trim(&self.rest);
            let filled = self.rest.repeats(model, &pattern).min(count);
            if filled == 0 {
                return;
            }
            self.rest.change(model, &pattern, |left, each| *left -= each * filled);
            count -= filled;
            if count == 0 {
                return self.machines.push((pattern, filled));
            }
            self.machines.push((pattern.clone(), filled));
        }
    }

    /// Fills as many machines as can have exactly this pattern.
    pub(super) fn add_all(&mut self, model: &Model, pattern: Pattern) {
        let count = self.rest.repeats(model, &pattern);
        self.add(model, pattern, count);
    }

    /// Empties `count` of the machines at `index`, and gives their pattern. If those were all, the
    /// last entry takes their place.
    pub(super) fn remove(&mut self, model: &Model, index: usize, count: u64) -> Pattern {
        let (pattern, machines) = &mut self.machines[index];
        self.rest.change(model, pattern, |left, each| *left += each * count);
        *machines -= count;
        if *machines == 0 { self.machines.swap_remove(index).0 } else { pattern.clone() }
    }

    /// What the machines cost.
    pub(super) fn spent(&self, model: &Model) -> f64 {
        self.machines.iter().map(|(it, count)| model.bins[it.bin].cost * *count as f64).sum()
    }

    /// What the machines and the tasks left out cost.
    pub(super) fn cost(&self, model: &Model) -> f64 {
        self.spent(model) + model.unmet_cost * self.unmet() as f64
    }

    /// Whether it holds everything and launches nothing.
    pub(super) fn is_free(&self, model: &Model) -> bool {
        self.rest.is_done() && self.machines.iter().all(|it| model.rooms().contains(&it.0.bin))
    }

    /// Compares tasks left out and prices exactly, and only then the tie-breaks.
    pub(super) fn is_better(&self, model: &Model, other: &Self) -> bool {
        let score = |it: &Self| (it.unmet(), it.price(model), it.spent(model));
        score(self) < score(other)
    }

    pub(super) fn or_better(self, model: &Model, other: Self) -> Self {
        if other.is_better(model, &self) { other } else { self }
    }

    fn price(&self, model: &Model) -> u128 {
        let price = |(it, count): &(Pattern, u64)| {
            u128::from(model.bins[it.bin].price) * u128::from(*count)
        };
        self.machines.iter().map(price).fold(0, u128::saturating_add)
    }

    fn unmet(&self) -> u128 {
        self.rest.tasks.iter().map(|&count| u128::from(count)).sum()
    }
}
