//! A primal simplex that takes new columns between solves. The main type is [`Simplex`].
//!
//! It minimises the cost of `x >= 0` such that `A x = b` and each set's columns sum to the set's
//! size. Sets take no rows: one column of each, its key, stands for whatever the others leave
//! (Dantzig and Van Slyke's generalised upper bounds). So a thousand rooms cost a pivot nothing.

use super::steps::Steps;

/// Smaller pivots would blow up the rounding errors in the inverse.
const PIVOT_MIN: f64 = 1e-9;
/// A saving below this share of the terms that make it up is a rounding error.
const SAVING_MIN: f64 = 1e-9;
/// How many columns are looked at for each pivot, provided that one of them saves something.
const CANDIDATES: usize = 96;

pub(super) struct Column {
    pub(super) cost: f64,
    /// Rows and coefficients.
    pub(super) entries: Vec<(usize, f64)>,
    pub(super) set: Option<usize>,
}

pub(super) struct Simplex {
    columns: Vec<Column>,
    /// Of each column.
    values: Vec<f64>,
    is_basic: Vec<bool>,
    /// The basic columns that are not keys, one for each row.
    basis: Vec<usize>,
    /// One for each set.
    keys: Vec<usize>,
    /// The inverse of the basis, each of whose columns has its set's key taken away.
    inverse: Vec<Vec<f64>>,
    duals: Vec<f64>,
    next_candidate: usize,
}

/// The column that reaches zero first.
#[derive(Clone, Copy)]
enum Leaving {
    Row(usize),
    Key(usize),
}

impl Simplex {
    /// Starts from one slack column for each row, given as `(b, the slack's cost)` with `b >= 0`,
    /// and an empty column for each set, given as its size.
    pub(super) fn new(rows: &[(f64, f64)], sets: &[f64]) -> Self {
        let slack = |row: usize| Column { cost: rows[row].1, entries: vec![(row, 1.0)], set: None };
        let empty = |set| Column { cost: 0.0, entries: Vec::new(), set: Some(set) };
        let unit = |row| (0..rows.len()).map(|it| f64::from(it == row)).collect();
        Self {
            columns: (0..rows.len()).map(slack).chain((0..sets.len()).map(empty)).collect(),
            values: rows.iter().map(|row| row.0).chain(sets.iter().copied()).collect(),
            is_basic: vec![true; rows.len() + sets.len()],
            basis: (0..rows.len()).collect(),
            keys: (rows.len()..rows.len() + sets.len()).collect(),
            inverse: (0..rows.len()).map(unit).collect(),
            duals: rows.iter().map(|row| row.1).collect(),
            next_candidate: 0,
        }
    }

    /// Gives the column's index.
    pub(super) fn add(&mut self, column: Column) -> usize {
        self.columns.push(column);
        self.values.push(0.0);
        self.is_basic.push(false);
        self.columns.len() - 1
    }

    pub(super) fn value(&self, column: usize) -> f64 {
        self.values[column]
    }

    pub(super) fn cost(&self) -> f64 {
        self.basis.iter().chain(&self.keys).map(|&it| self.columns[it].cost * self.values[it]).sum()
    }

    pub(super) fn dual(&self, row: usize) -> f64 {
        self.duals[row]
    }

    pub(super) fn set_dual(&self, set: usize) -> f64 {
        self.net_cost(self.keys[set]).0
    }

    /// What one unit of the column would take off the cost, or zero.
    fn saving(&self, column: usize) -> f64 {
        let key = self.key_of(column).map_or((0.0, 0.0), |key| self.net_cost(key));
        let own = self.net_cost(column);
        let saving = key.0 - own.0;
        if saving > SAVING_MIN * (key.1 + own.1) + f64::EPSILON { saving } else { 0.0 }
    }

    /// Pivots until no column saves anything or the steps are spent. It stays feasible throughout.
    pub(super) fn optimise(&mut self, steps: &mut Steps) {
        // The duals are kept up to date by each pivot, but with errors as large as they once were.
        let mut are_duals_fresh = true;
        while !steps.are_spent() {
            match self.entering(steps) {
                Some(column) => {
                    are_duals_fresh = false;
                    if !self.enter(column, steps) {
                        // Only rounding makes a column look unbounded, so it is set aside.
                        self.is_basic[column] = true;
                    }
                }
                None if are_duals_fresh => return,
                None => {
                    self.refresh_duals(steps);
                    are_duals_fresh = true;
                }
            }
        }
    }

    fn key_of(&self, column: usize) -> Option<usize> {
        self.columns[column].set.map(|set| self.keys[set])
    }

    /// The column's cost less the worth of its entries, and the size of the terms in that sum.
    fn net_cost(&self, column: usize) -> (f64, f64) {
        let Column { cost, entries, .. } = &self.columns[column];
        let terms = entries.iter().map(|&(row, entry)| self.duals[row] * entry);
        terms.fold((*cost, *cost), |(net, size), term| (net - term, size + term.abs()))
    }

    fn refresh_duals(&mut self, steps: &mut Steps) {
        steps.spend(self.basis.len().pow(2) / 2);
        self.duals.fill(0.0);
        for (row, &column) in self.basis.iter().enumerate() {
            let key_cost = self.key_of(column).map_or(0.0, |key| self.columns[key].cost);
            add_scaled(&mut self.duals, &self.inverse[row], self.columns[column].cost - key_cost);
        }
    }

    fn entering(&mut self, steps: &mut Steps) -> Option<usize> {
        let mut best = (0.0, None);
        for seen in 0..self.columns.len() {
            if seen >= CANDIDATES.max(4 * self.basis.len()) && best.1.is_some() {
                break;
            }
            let column = self.next_candidate;
            self.next_candidate = if column + 1 == self.columns.len() { 0 } else { column + 1 };
            steps.spend(6 + 2 * self.columns[column].entries.len());
            let saving = if self.is_basic[column] { 0.0 } else { self.saving(column) };
            if saving > best.0 {
                best = (saving, Some(column));
            }
        }
        best.1
    }

    /// How fast each row's basic column falls as this one rises.
    fn direction(&self, column: usize) -> Vec<f64> {
        let times = |row: &[f64], column: usize| -> f64 {
            self.columns[column].entries.iter().map(|&(at, entry)| row[at] * entry).sum()
        };
        let key = self.key_of(column);
        let rate = |row: &Vec<f64>| times(row, column) - key.map_or(0.0, |key| times(row, key));
        self.inverse.iter().map(rate).collect()
    }

    /// Raises the column until another reaches zero, and says whether one does.
    fn enter(&mut self, column: usize, steps: &mut Steps) -> bool {
        let rows = self.basis.len();
        steps.spend(100 + rows * (rows / 3 + 12 + 2 * self.columns[column].entries.len()));
        let mut direction = self.direction(column);
        let mut key_rates: Vec<_> =
            self.columns[column].set.map(|set| (set, 1.0)).into_iter().collect();
        for (&basic, &rate) in self.basis.iter().zip(&direction).filter(|it| *it.1 != 0.0) {
            let Some(set) = self.columns[basic].set else { continue };
            match key_rates.iter_mut().find(|it| it.0 == set) {
                Some(known) => known.1 -= rate,
                None => key_rates.push((set, -rate)),
            }
        }
        let by_row = direction
            .iter()
            .enumerate()
            .map(|(row, &rate)| (Leaving::Row(row), self.basis[row], rate));
        let by_key = key_rates.iter().map(|&(set, rate)| (Leaving::Key(set), self.keys[set], rate));
        let falling = by_row.chain(by_key);

        // Of the columns that reach zero at about the same time, the fastest is the safest pivot.
        let blocking = falling.clone().filter(|it| it.2 > PIVOT_MIN);
        let reach = blocking.clone().map(|(_, it, rate)| (self.values[it] + PIVOT_MIN) / rate);
        let reach = reach.fold(f64::INFINITY, f64::min);
        let first = blocking.filter(|&(_, it, rate)| self.values[it] / rate <= reach);
        let Some((leaving, old, rate)) = first.max_by(|a, b| a.2.total_cmp(&b.2)) else {
            return false;
        };
        let rise = self.values[old] / rate;
        for (_, it, rate) in falling {
            self.values[it] = (self.values[it] - rise * rate).max(0.0);
        }
        (self.values[old], self.values[column]) = (0.0, rise);
        let saving = self.saving(column);
        (self.is_basic[old], self.is_basic[column]) = (false, true);

        let row = match leaving {
            Leaving::Row(row) => row,
            Leaving::Key(set) => {
                let Some(row) = self.demote_key(set) else {
                    self.keys[set] = column;
                    return true;
                };
                direction = self.direction(column);
                row
            }
        };
        self.pivot(row, &direction, saving);
        self.basis[row] = column;
        true
    }

    /// Swaps the set's key with another of its basic columns, if it has one, and gives that row.
    fn demote_key(&mut self, set: usize) -> Option<usize> {
        let mut rows =
            (0..self.basis.len()).filter(|&it| self.columns[self.basis[it]].set == Some(set));
        let row = rows.next()?;
        let mut negated_sum: Vec<_> = self.inverse[row].iter().map(|it| -it).collect();
        rows.for_each(|other| add_scaled(&mut negated_sum, &self.inverse[other], -1.0));
        self.inverse[row] = negated_sum;
        std::mem::swap(&mut self.keys[set], &mut self.basis[row]);
        Some(row)
    }

    fn pivot(&mut self, row: usize, direction: &[f64], saving: f64) {
        let mut pivot_row = std::mem::take(&mut self.inverse[row]);
        pivot_row.iter_mut().for_each(|it| *it /= direction[row]);
        for (other, &rate) in self.inverse.iter_mut().zip(direction).filter(|it| *it.1 != 0.0) {
            add_scaled(other, &pivot_row, -rate);
        }
        add_scaled(&mut self.duals, &pivot_row, -saving);
        self.inverse[row] = pivot_row;
    }
}

pub(super) fn add_scaled(sum: &mut [f64], row: &[f64], factor: f64) {
    sum.iter_mut().zip(row).for_each(|(sum, entry)| *sum += factor * entry);
}
