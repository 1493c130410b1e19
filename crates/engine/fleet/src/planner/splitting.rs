//! The thorough search for one machine's most valuable load. The main function is [`best_load`].
//!
//! It solves the fractional load afresh at each node and splits on a task that this cuts. A node is
//! dear, but its bound sees which resources a bulky task leaves unusable.

use super::{
    fractional::{Fractional, Item},
    model::{Amounts, Model, copies, occupy},
    packing::Pattern,
    steps::Steps,
};

#[derive(Clone)]
struct Node {
    bound: f64,
    settled: Pattern,
    worth: f64,
    gap: Amounts,
    /// What may still be added, most valuable first.
    items: Vec<Item>,
}

/// The best pattern worth more than `above` that `nodes` nodes find, with its worth.
pub(super) fn best_load(
    model: &Model,
    bin: usize,
    mut items: Vec<Item>,
    mut above: f64,
    nodes: usize,
    steps: &mut Steps,
) -> Option<(f64, Pattern)> {
    items.sort_by(|a, b| b.worth.total_cmp(&a.worth));
    let (settled, gap) = (Pattern { bin, tasks: Vec::new() }, model.bins[bin].space.clone());
    // The highest bound is last.
    let mut open = vec![Node { bound: f64::INFINITY, settled, worth: 0.0, gap, items }];
    let (mut fractional, mut best) = (Fractional::default(), None);
    for _ in 0..nodes {
        let Some(mut node) = open.pop_if(|it| it.bound > above && !steps.are_spent()) else {
            break;
        };
        steps.spend(300 + 12 * node.items.len() * node.gap.len());
        node.items.retain_mut(|item| {
            item.most = copies(&model.shapes[item.shape].need, &node.gap).min(item.most);
            item.most > 0
        });
        node.bound = node.worth + fractional.solve(model, &node.gap, &mut node.items, steps).0;
        if node.bound <= above {
            continue;
        }
        let rounded = node.clone().rounded(model);
        if rounded.worth > above {
            above = rounded.worth * (1.0 + 1e-6);
            best = Some((rounded.worth, rounded.settled));
        }
        let Some(cut) = node.items.iter().position(|item| item.is_cut) else { continue };
        let (mut more, count) = (node.clone(), node.items[cut].ideal);
        more.settle(model, cut, count + 1);
        node.items[cut].most = count;
        let at = open.partition_point(|it| it.bound <= node.bound);
        open.splice(at..at, [node, more]);
    }
    best
}

impl Node {
    /// Adds up to `count` of an item.
    fn settle(&mut self, model: &Model, index: usize, count: u64) {
        let item = &mut self.items[index];
        let need = &model.shapes[item.shape].need;
        let count = if count > 0 { copies(need, &self.gap).min(item.most).min(count) } else { 0 };
        if count > 0 {
            occupy(&mut self.gap, need, count);
            self.settled.add(item.shape, count);
            self.worth += item.worth * count as f64;
            item.most -= count;
        }
    }

    /// The fractional load, rounded down and then filled up.
    fn rounded(mut self, model: &Model) -> Self {
        (0..self.items.len()).for_each(|index| self.settle(model, index, self.items[index].ideal));
        (0..self.items.len()).for_each(|index| self.settle(model, index, u64::MAX));
        self
    }
}
