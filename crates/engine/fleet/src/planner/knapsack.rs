//! Finds the most valuable patterns for one machine, by branch and bound. The main type is
//! [`Knapsack`].

use super::{
    fractional::{Fractional, Item},
    model::{Amounts, Model, copies, fits, occupy},
    packing::{Pattern, Rest},
    splitting::best_load,
    steps::Steps,
};

/// How far a count is varied around its fractional best, so that tiny tasks on huge machines take
/// no longer than others.
const SPREAD: u64 = 8;
/// Bounds the depth of the search, and so of the stack.
const ITEMS_MAX: usize = 256;

/// What is asked of the patterns.
#[derive(Clone, Copy)]
pub(super) struct Wish {
    /// They must be worth more than this.
    pub(super) above: f64,
    /// A shape that each must hold.
    pub(super) anchor: Option<usize>,
    /// How many are wanted.
    pub(super) count: usize,
    /// How many branches may be tried.
    pub(super) branches: usize,
    /// How many nodes the thorough search may then take. It gives one pattern, with no anchor.
    pub(super) splits: usize,
}

impl Wish {
    pub(super) fn best(above: f64, branches: usize) -> Self {
        Self { above, anchor: None, count: 1, branches, splits: 0 }
    }
}

pub(super) struct Knapsack<'a> {
    model: &'a Model,
    fractional: Fractional,
    items: Vec<Item>,
    gap: Amounts,
    bin: usize,
    wish: Wish,
    looks: usize,
    found: Vec<(f64, Pattern)>,
}

impl<'a> Knapsack<'a> {
    pub(super) fn new(model: &'a Model) -> Self {
        Self {
            model,
            fractional: Fractional::default(),
            items: Vec::new(),
            gap: Vec::new(),
            bin: 0,
            wish: Wish::best(0.0, 0),
            looks: 0,
            found: Vec::new(),
        }
    }

    /// Patterns of waiting tasks with their worth, best first.
    pub(super) fn solve(
        &mut self,
        bin: usize,
        rest: &Rest,
        worth: &[f64],
        wish: Wish,
        steps: &mut Steps,
    ) -> Vec<(f64, Pattern)> {
        let shapes = &self.model.shapes;
        (self.bin, self.wish, self.looks) = (bin, wish, 0);
        self.gap.clone_from(&self.model.bins[bin].space);
        let mut held = 0.0;
        if let Some(anchor) = wish.anchor {
            if !fits(&shapes[anchor].need, &self.gap) {
                return Vec::new();
            }
            occupy(&mut self.gap, &shapes[anchor].need, 1);
            held = worth[anchor];
        }
        self.items.clear();
        for (shape, &waiting) in rest.tasks.iter().enumerate() {
            let waiting = waiting - u64::from(wish.anchor == Some(shape));
            if waiting > 0 && worth[shape] > 0.0 && fits(&shapes[shape].need, &self.gap) {
                let most = copies(&shapes[shape].need, &self.gap).min(waiting);
                self.items.push(Item { shape, worth: worth[shape], most, ..Item::default() });
            }
        }
        steps.spend(50 + (shapes.len() + 4 * self.items.len()) * (1 + self.gap.len()));
        let (bound, mut capacity) =
            self.fractional.solve(self.model, &self.gap, &mut self.items, steps);
        if held + bound <= wish.above {
            return Vec::new();
        }

        // The small head start puts the items of the fractional best before those that tie with it.
        let burden = |it: &Item| it.weight / it.worth - if it.ideal > 0 { 1e-9 } else { 0.0 };
        self.items.sort_by(|a, b| burden(a).total_cmp(&burden(b)));
        steps.spend(40 * self.items.len());
        self.items.truncate(ITEMS_MAX);
        let unsettled = (wish.splits > 0).then(|| self.items.clone());
        if wish.count == 1 {
            self.round_down(held);
        }
        for item in self.items.iter_mut().filter(|item| item.most > 2 * SPREAD) {
            let need = &shapes[item.shape].need;
            item.settled = item.ideal.saturating_sub(SPREAD).min(copies(need, &self.gap));
            item.most = (item.most - item.settled).min(2 * SPREAD);
            occupy(&mut self.gap, need, item.settled);
            held += item.worth * item.settled as f64;
            capacity -= item.weight * item.settled as f64;
        }
        self.branch(0, held, capacity, 0);
        steps.spend(self.looks * (2 + self.gap.len()));
        let thorough =
            |items| best_load(self.model, bin, items, self.wish.above, wish.splits, steps);
        if let Some(better) = unsettled.and_then(thorough) {
            self.found = vec![better];
        }
        std::mem::take(&mut self.found)
    }

    /// Records the fractional best, rounded down and then filled up.
    fn round_down(&mut self, mut held: f64) {
        let mut gap = self.gap.clone();
        for is_filling in [false, true] {
            for item in &mut self.items {
                let need = &self.model.shapes[item.shape].need;
                let wanted =
                    if is_filling { item.most - item.added } else { item.ideal.min(item.most) };
                let count = if wanted > 0 { copies(need, &gap).min(wanted) } else { 0 };
                occupy(&mut gap, need, count);
                item.added += count;
                held += item.worth * count as f64;
            }
        }
        self.record(held);
        self.items.iter_mut().for_each(|item| item.added = 0);
    }

    /// Tries each item from `first` on as the next to be added, until only `reserve` branches are
    /// left. Each choice leaves a share to the later ones, so that a bad first one is not fatal.
    fn branch(&mut self, first: usize, held: f64, capacity: f64, reserve: usize) {
        let shapes = &self.model.shapes;
        let mut is_full = true;
        for index in first..self.items.len() {
            let item = self.items[index];
            let need = &shapes[item.shape].need;
            self.looks += 1;
            if !fits(need, &self.gap) {
                continue;
            }
            if held + self.bound(index, capacity) <= self.wish.above {
                return;
            }
            for count in (1..=copies(need, &self.gap).min(item.most)).rev() {
                if !is_full && self.wish.branches <= reserve {
                    return;
                }
                is_full = false;
                self.wish.branches = self.wish.branches.saturating_sub(1);
                let share = self.wish.branches.saturating_sub(reserve) / 4;
                self.looks += 4;
                occupy(&mut self.gap, need, count);
                self.items[index].added = count;
                let (worth, weight) = (item.worth * count as f64, item.weight * count as f64);
                self.branch(index + 1, held + worth, capacity - weight, self.wish.branches - share);
                self.items[index].added = 0;
                self.gap.iter_mut().zip(need).for_each(|(have, need)| *have += need * count);
            }
        }
        let could_grow = |it: &Item| it.added < it.most && fits(&shapes[it.shape].need, &self.gap);
        if is_full
            && held > self.wish.above
            && (self.wish.count == 1 || !self.items.iter().any(could_grow))
        {
            self.record(held);
        }
    }

    /// The most that the items from `first` on can add, going by their weight alone.
    fn bound(&mut self, first: usize, mut capacity: f64) -> f64 {
        let mut bound = 0.0;
        for item in &self.items[first..] {
            self.looks += 1;
            if fits(&self.model.shapes[item.shape].need, &self.gap) {
                let weight = item.weight * item.most as f64;
                if weight > capacity.max(0.0) {
                    return bound + item.worth * capacity.max(0.0) / item.weight;
                }
                bound += item.worth * item.most as f64;
                capacity -= weight;
            }
        }
        bound
    }

    fn record(&mut self, worth: f64) {
        if worth <= self.wish.above {
            return;
        }
        self.looks += 20 + self.items.len();
        let counts = self.items.iter().map(|item| (item.shape, item.settled + item.added));
        let mut pattern = Pattern { bin: self.bin, tasks: counts.filter(|it| it.1 > 0).collect() };
        pattern.tasks.sort_unstable();
        if let Some(anchor) = self.wish.anchor {
            pattern.add(anchor, 1);
        }
        if pattern.tasks.is_empty() {
            return;
        }
        self.found.insert(self.found.partition_point(|it| it.0 >= worth), (worth, pattern));
        self.found.truncate(self.wish.count);
        if let Some((last, _)) = self.found.get(self.wish.count - 1) {
            // The margin spares the search from the many patterns that tie.
            self.wish.above = last * (1.0 + 1e-9);
        }
    }
}
