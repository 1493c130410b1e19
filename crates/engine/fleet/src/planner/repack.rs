//! Empties a few machines and searches for a cheaper home for their tasks, again and again. The
//! main function is [`repack`].

use fastrand::Rng;

use super::{
    model::Model,
    packing::Packing,
    relaxation::{Relaxation, relax},
    search::Search,
    steps::Steps,
};

/// How many machines a round empties: few enough to search well.
const MACHINES: std::ops::RangeInclusive<usize> = 2..=9;

/// Goes on until the packing is good enough or the steps are spent.
pub(super) fn repack(
    model: &Model,
    whole: &Relaxation,
    packing: &mut Packing,
    is_good_enough: impl Fn(&Packing) -> bool,
    steps_per_round: usize,
    steps: &mut Steps,
) {
    let mut rng = Rng::with_seed(0);
    while !steps.are_spent() && !packing.machines.is_empty() && !is_good_enough(packing) {
        let mut kept = packing.clone();
        let mut emptied = Vec::new();
        for turn in 0..rng.usize(MACHINES) {
            steps.spend(100 + 40 * kept.machines.len());
            let Some(index) = pick(model, whole, &kept, turn, &mut rng) else { break };
            emptied.push(kept.remove(model, index, 1));
        }
        let start = kept.rest.clone();
        let mut old = Packing::new(start.clone());
        emptied.iter().for_each(|pattern| old.add(model, pattern.clone(), 1));

        let better = steps.lend(steps_per_round, |steps| {
            let relaxation = relax(model, &start, emptied.iter(), steps);
            let margin = 1e-4 * old.spent(model);
            let mut search = Search::new(model, start, relaxation.into(), old, margin);
            search.explore(steps);
            search.into_best()
        });
        better.machines.into_iter().for_each(|(pattern, count)| kept.add(model, pattern, count));
        *packing = kept;
    }
}

/// Wasteful machines and any machines take turns: the first have the saving in them, and the second
/// bring tasks to trade with.
fn pick(
    model: &Model,
    whole: &Relaxation,
    packing: &Packing,
    turn: usize,
    rng: &mut Rng,
) -> Option<usize> {
    let odds = packing.machines.iter().map(|(pattern, _)| {
        let cost = model.bins[pattern.bin].cost;
        let weight =
            if turn.is_multiple_of(2) { whole.prices.waste(pattern) + 1e-3 * cost } else { 1.0 };
        weight / (1.0 - rng.f64())
    });
    odds.enumerate().max_by(|a, b| a.1.total_cmp(&b.1)).map(|it| it.0)
}
