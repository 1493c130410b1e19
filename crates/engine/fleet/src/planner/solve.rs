//! The order in which the methods are tried, and what each may spend. The main function is
//! [`solve`].

use std::rc::Rc;

use super::{
    first_fit, greedy, model::Model, packing::Packing, relaxation::relax, repack::repack,
    search::Search, steps::Steps, tidy::tidy,
};

/// A plan this near to the relaxation is not worth improving.
const GAP: f64 = 2e-3;
const RELAXATION_STEPS: usize = 200_000_000;
const DIVE_STEPS: usize = 100_000_000;
/// For improving on the dive. Few shapes leave little to find, and get fewer.
const POLISH_STEPS_MAX: usize = 60_000_000;
const POLISH_STEPS_PER_SHAPE_SQUARED: usize = 400_000;
/// With more shapes and limits than this, the relaxation would get nowhere in its steps.
const ROWS_MAX: usize = 600;

/// The packing, if the problem is so plain that first-fit cannot be beaten.
pub(super) fn solve_plain(model: &Model) -> Option<Packing> {
    let mut packing = Packing::new(model.whole.clone());
    first_fit::fill_rooms(model, &mut packing);
    let shapes = model.whole.tasks.iter().filter(|&&count| count > 0).count();
    if shapes == 1 && model.offerings().len() <= 1 {
        first_fit::finish(model, &mut packing);
        return Some(packing);
    }
    packing.rest.is_done().then_some(packing)
}

pub(super) fn solve(model: &Model) -> Packing {
    let mut best = greedy::complete(model, Packing::new(model.whole.clone()));
    tidy(model, &mut best, &mut Steps::new(0));
    if best.is_free(model) || model.shapes.len() + model.whole.limits.len() > ROWS_MAX {
        return best;
    }

    let seeds = best.machines.iter().map(|it| &it.0);
    let whole = Rc::new(relax(model, &model.whole, seeds, &mut Steps::new(RELAXATION_STEPS)));
    let margin = GAP * best.spent(model).min(whole.cost);
    let mut search = Search::new(model, model.whole.clone(), whole.clone(), best, margin);
    search.dive(&mut Steps::new(DIVE_STEPS));

    let polish = POLISH_STEPS_MAX.min(POLISH_STEPS_PER_SHAPE_SQUARED * model.shapes.len().pow(2));
    let mut steps = Steps::new(polish);
    let is_settled =
        search.best().is_free(model) || steps.lend(polish / 3, |steps| search.explore(steps));
    let mut best = search.into_best();
    if !is_settled {
        let is_good_enough =
            |it: &Packing| it.is_free(model) || it.cost(model) <= whole.cost + margin;
        repack(model, &whole, &mut best, is_good_enough, polish / 40, &mut steps);
        tidy(model, &mut best, &mut steps);
    }
    best
}
