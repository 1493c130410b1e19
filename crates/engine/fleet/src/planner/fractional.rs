//! The most valuable load of one machine if tasks could be cut. The main type is [`Fractional`].
//!
//! It bounds the knapsack, and tells it which resources are scarce.

use super::{model::Model, simplex::add_scaled, steps::Steps};

const TOLERANCE: f64 = 1e-9;

/// A shape that fits the machine.
#[derive(Clone, Copy, Default)]
pub(super) struct Item {
    pub(super) shape: usize,
    pub(super) worth: f64,
    pub(super) most: u64,
    /// Its needs as one number, in which each resource counts by its scarcity.
    pub(super) weight: f64,
    /// Its count in the fractional best, rounded down.
    pub(super) ideal: u64,
    /// Whether that rounding dropped a part of a task.
    pub(super) is_cut: bool,
    /// The count that is settled before a search, and what the search has added.
    pub(super) settled: u64,
    pub(super) added: u64,
}

/// A dense simplex with a row for each scarce resource and a column from 0 to 1 for each item. It
/// keeps its buffers, as it is solved many thousands of times.
#[derive(Default)]
pub(super) struct Fractional {
    resources: Vec<usize>,
    tableau: Vec<f64>,
    pivot_row: Vec<f64>,
    gains: Vec<f64>,
    values: Vec<f64>,
    basis: Vec<usize>,
}

impl Fractional {
    /// Sets each item's `weight` and `ideal`. Gives a bound on the worth, and what `space` weighs.
    pub(super) fn solve(
        &mut self,
        model: &Model,
        space: &[u64],
        items: &mut [Item],
        steps: &mut Steps,
    ) -> (f64, f64) {
        let share = |item: &Item, resource: usize| {
            model.shapes[item.shape].need[resource] as f64 / space[resource] as f64
        };
        let load = |item: &Item, resource| share(item, resource) * item.most as f64;
        let is_scarce = |&it: &usize| {
            space[it] > 0 && items.iter().map(|item| load(item, it)).sum::<f64>() > 1.0
        };
        self.resources.clear();
        self.resources.extend((0..space.len()).filter(is_scarce));
        let (count, rows) = (items.len(), self.resources.len());
        self.tableau.clear();
        for (row, &resource) in self.resources.iter().enumerate() {
            self.tableau.extend(items.iter().map(|item| load(item, resource)));
            self.tableau.extend((0..rows).map(|it| f64::from(it == row)));
        }
        self.gains.clear();
        self.gains.extend(items.iter().map(|item| item.worth * item.most as f64));
        self.gains.resize(count + rows, 0.0);
        self.values.clear();
        self.values.extend((0..count + rows).map(|it| f64::from(it >= count)));
        self.basis.clear();
        self.basis.extend(count..count + rows);

        let least_gain = TOLERANCE * self.gains.iter().fold(0.0, |a: f64, &b| a.max(b));
        let rounds = (0..count + 8 * rows).take_while(|_| self.improve(count, least_gain)).count();
        steps.spend((count + rows) * (rows + 2) * (rounds + 6));

        // Any scarcities that are not negative give a true bound, so it need not have converged.
        let scarcity = |row: usize| (-self.gains[count + row]).max(0.0);
        let capacity: f64 = (0..rows).map(scarcity).sum();
        let mut bound = capacity;
        for (item, value) in items.iter_mut().zip(&self.values) {
            item.weight =
                (0..rows).map(|row| scarcity(row) * share(item, self.resources[row])).sum();
            item.ideal = (value * item.most as f64 + TOLERANCE) as u64;
            item.is_cut = value * item.most as f64 - item.ideal as f64 > 1e-6;
            bound += (item.worth - item.weight).max(0.0) * item.most as f64;
        }
        (bound, capacity)
    }

    /// Moves the column that gains most, if any does. The first `items` columns stop at 1.
    fn improve(&mut self, items: usize, least_gain: f64) -> bool {
        let width = self.gains.len();
        let (mut entering, mut best) = (None, least_gain);
        for (column, (&gain, &value)) in self.gains.iter().zip(&self.values).enumerate() {
            let gain = if value > 0.5 { -gain } else { gain };
            if gain > best {
                (entering, best) = (Some(column), gain);
            }
        }
        let Some(column) = entering else { return false };
        let sign = self.gains[column].signum();
        let top = |column| if column < items { 1.0 } else { f64::INFINITY };
        let (mut reach, mut leaving) = (top(column), None);
        for (row, &basic) in self.basis.iter().enumerate() {
            let fall = sign * self.tableau[row * width + column];
            let room =
                if fall > 0.0 { self.values[basic] } else { top(basic) - self.values[basic] };
            if fall.abs() > TOLERANCE && room / fall.abs() < reach {
                (reach, leaving) = (room / fall.abs(), Some(row));
            }
        }
        if reach.is_infinite() {
            return false;
        }
        self.values[column] += sign * reach;
        for (row, &basic) in self.basis.iter().enumerate() {
            self.values[basic] -= sign * reach * self.tableau[row * width + column];
        }
        if let Some(row) = leaving {
            self.pivot(row, column);
        }
        true
    }

    fn pivot(&mut self, row: usize, column: usize) {
        let width = self.gains.len();
        let old = &self.tableau[row * width..][..width];
        self.pivot_row.clear();
        self.pivot_row.extend(old.iter().map(|it| it / old[column]));
        for other in self.tableau.chunks_mut(width).chain([&mut self.gains[..]]) {
            add_scaled(other, &self.pivot_row, -other[column]);
        }
        self.tableau[row * width..][..width].copy_from_slice(&self.pivot_row);
        self.basis[row] = column;
    }
}
