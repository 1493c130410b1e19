//! Turns a relaxation into whole machines, by branch and bound. The main type is [`Search`].
//!
//! A dive fixes what the relaxation is surest of and relaxes the rest again, until nothing is left.
//! With steps to spare it then goes back to the fork with the lowest bound, tries another machine
//! for the bulkiest task there, and dives again.

use std::{collections::BTreeMap, rc::Rc};

use super::{
    first_fit, greedy,
    knapsack::{Knapsack, Wish},
    model::Model,
    packing::{Packing, Pattern, Rest},
    relaxation::{Relaxation, relax},
    steps::Steps,
    tidy::tidy,
};

/// How many patterns of each bin are tried at a fork, and how hard they are looked for.
const PATTERNS_PER_BIN: usize = 8;
const BRANCHES: usize = 400;
/// Nearly whole counts of machines are whole.
const ROUNDING: f64 = 1e-6;

pub(super) struct Search<'a> {
    model: &'a Model,
    start: Rest,
    best: Packing,
    /// The cost of `best`, less what is not worth finding.
    ceiling: f64,
    margin: f64,
    /// By the bits of their bound, which sort as it does, and then newest first.
    open: BTreeMap<(u64, usize), (Rc<Node>, Move)>,
    tickets: usize,
    /// The least that was spent on the way to each state.
    seen: BTreeMap<Rest, f64>,
}

struct Node {
    packing: Packing,
    /// On machines, and on the tasks that were given up.
    spent: f64,
    relaxation: Rc<Relaxation>,
}

enum Move {
    /// Follows the relaxation.
    Round,
    /// Lists the other moves, which is put off because most nodes are never returned to.
    Fork,
    Fill(Pattern),
    GiveUp(usize),
}

impl<'a> Search<'a> {
    /// Looks for a packing of `start` that costs at least `margin` less than `best`.
    pub(super) fn new(
        model: &'a Model,
        start: Rest,
        relaxation: Rc<Relaxation>,
        best: Packing,
        margin: f64,
    ) -> Self {
        let root = Node { packing: Packing::new(start.clone()), spent: 0.0, relaxation };
        let (open, seen, ceiling) = (BTreeMap::new(), BTreeMap::new(), best.cost(model) - margin);
        let mut search =
            Self { model, start, best, ceiling, margin, open, tickets: usize::MAX, seen };
        search.push(Rc::new(root), Move::Round, 0.0);
        search
    }

    /// Dives once, and places the rest greedily if the steps run out.
    pub(super) fn dive(&mut self, steps: &mut Steps) {
        if let Some(unfinished) = self.advance(steps) {
            let packing = greedy::complete(self.model, self.replay(unfinished));
            self.offer(packing, steps);
        }
    }

    /// Goes on until the steps are spent, and says whether nothing was left to try.
    pub(super) fn explore(&mut self, steps: &mut Steps) -> bool {
        while !steps.are_spent() {
            if self.open.is_empty() {
                return true;
            }
            self.advance(steps);
        }
        false
    }

    pub(super) fn best(&self) -> &Packing {
        &self.best
    }

    pub(super) fn into_best(self) -> Packing {
        self.best
    }

    fn push(&mut self, node: Rc<Node>, next: Move, waste: f64) {
        let bound = node.spent + node.relaxation.cost + waste;
        if bound < self.ceiling {
            self.tickets -= 1;
            self.open.insert((bound.to_bits(), self.tickets), (node, next));
        }
    }

    /// Makes the most promising move and dives from it. Gives how far it got if the steps ran out.
    fn advance(&mut self, steps: &mut Steps) -> Option<Packing> {
        let (model, (mut node, mut next)) = (self.model, self.open.pop_first()?.1);
        loop {
            let (mut packing, mut spent) = (node.packing.clone(), node.spent);
            steps.spend(500 + 60 * packing.machines.len() + model.bins.len());
            match next {
                Move::Fork => {
                    self.fork(&node, steps);
                    return None;
                }
                Move::Round => {
                    self.push(node.clone(), Move::Fork, 0.0);
                    round(model, &node.relaxation, &mut packing);
                }
                Move::Fill(pattern) => packing.add(model, pattern, 1),
                Move::GiveUp(shape) => {
                    spent +=
                        model.unmet_cost * std::mem::take(&mut packing.rest.tasks[shape]) as f64;
                }
            }
            if packing.rest.is_done() || packing.rest == node.packing.rest {
                self.offer(self.replay(packing), steps);
                return None;
            }
            if steps.are_spent() {
                return Some(packing);
            }
            spent += packing.spent(model) - node.packing.spent(model);
            let least = self.seen.entry(packing.rest.clone()).or_insert(f64::INFINITY);
            if spent >= self.ceiling.min(*least * (1.0 - 1e-12)) {
                return None;
            }
            *least = spent;
            let relaxation = relax(model, &packing.rest, node.relaxation.patterns(), steps);
            if steps.are_spent() {
                return Some(packing);
            }
            if spent + relaxation.cost >= self.ceiling {
                return None;
            }
            (node, next) =
                (Rc::new(Node { packing, spent, relaxation: relaxation.into() }), Move::Round);
        }
    }

    /// The bulkiest waiting task goes on some machine, or none of its shape does.
    fn fork(&mut self, node: &Rc<Node>, steps: &mut Steps) {
        let (model, rest, prices) = (self.model, &node.packing.rest, &node.relaxation.prices);
        let Some(anchor) = rest.tasks.iter().position(|&count| count > 0) else { return };
        let loss = (model.unmet_cost - prices.worth[anchor]).max(0.0) * rest.tasks[anchor] as f64;
        self.push(node.clone(), Move::GiveUp(anchor), loss);

        // Tasks that are worth nothing must be placed all the same.
        let shapes = prices.worth.iter().zip(&model.shapes);
        let worth: Vec<_> =
            shapes.map(|(worth, shape)| worth + 1e-12 * (1.0 + shape.bulk)).collect();
        let slack = self.ceiling - node.spent - node.relaxation.cost;
        let mut knapsack = Knapsack::new(model);
        for bin in (0..model.bins.len()).filter(|&bin| rest.stock(model, bin) > 0) {
            if steps.are_spent() {
                return;
            }
            let above = prices.charges[bin] - slack;
            let wish = Wish {
                above,
                anchor: Some(anchor),
                count: PATTERNS_PER_BIN,
                branches: BRANCHES,
                splits: 0,
            };
            for (_, pattern) in knapsack.solve(bin, rest, &worth, wish, steps) {
                let pattern = first_fit::topped_up(model, rest, pattern);
                let waste = prices.waste(&pattern);
                self.push(node.clone(), Move::Fill(pattern), waste);
            }
        }
    }

    /// The same machines, with the tasks that were given up waiting again.
    fn replay(&self, packing: Packing) -> Packing {
        let mut replayed = Packing::new(self.start.clone());
        packing.machines.into_iter().for_each(|(it, count)| replayed.add(self.model, it, count));
        replayed
    }

    fn offer(&mut self, mut packing: Packing, steps: &mut Steps) {
        tidy(self.model, &mut packing, steps);
        let cost = packing.cost(self.model);
        if packing.is_better(self.model, &self.best) {
            (self.best, self.ceiling) = (packing, cost - self.margin);
            self.open.split_off(&(self.ceiling.max(0.0).to_bits(), 0));
        }
    }
}

/// Adds the relaxation's whole machines, or if it has none, the one that is nearest to whole.
fn round(model: &Model, relaxation: &Relaxation, packing: &mut Packing) {
    let before = packing.machines.len();
    for (pattern, machines) in relaxation.mix.iter().filter(|it| it.1 + ROUNDING >= 1.0) {
        packing.add(model, pattern.clone(), (machines + ROUNDING) as u64);
    }
    let nearest = relaxation.mix.iter().max_by(|a, b| a.1.total_cmp(&b.1));
    if let Some((pattern, _)) = nearest.filter(|_| packing.machines.len() == before) {
        packing.add(model, first_fit::topped_up(model, &packing.rest, pattern.clone()), 1);
    }
}
