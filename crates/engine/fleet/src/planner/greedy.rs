//! Buys the machine that gives most for its cost, again and again. It gives the relaxation its
//! start, and takes over wherever the steps run out. The main function is [`complete`].

use super::{
    first_fit,
    knapsack::{Knapsack, Wish},
    model::{Model, fits},
    packing::{Packing, Rest},
    steps::Steps,
};

/// For the rooms, and again for the offerings. First-fit does whatever is left.
const STEPS: usize = 60_000_000;
const BRANCHES: usize = 30;
/// How many offerings are tried afresh for each purchase. The others keep their last rating.
const RETRIES: usize = 6;

#[derive(Clone, Copy)]
enum Aim {
    LowPrice,
    ManyTasks,
}

/// Places the rest.
pub(super) fn complete(model: &Model, packing: Packing) -> Packing {
    let cheap = pursue(Aim::LowPrice, model, packing.clone());
    if cheap.rest.is_done() {
        return cheap;
    }
    cheap.or_better(model, pursue(Aim::ManyTasks, model, packing))
}

fn pursue(aim: Aim, model: &Model, mut packing: Packing) -> Packing {
    let worth = match aim {
        Aim::LowPrice => shares_of_cost(model, &packing.rest),
        Aim::ManyTasks => vec![1.0; model.shapes.len()],
    };
    let mut knapsack = Knapsack::new(model);
    let mut best = |bin, rest: &Rest, steps: &mut Steps| {
        let is_on_sale = !steps.are_spent() && !rest.is_done() && rest.stock(model, bin) > 0;
        is_on_sale
            .then(|| knapsack.solve(bin, rest, &worth, Wish::best(0.0, BRANCHES), steps).pop())?
    };

    let mut steps = Steps::new(STEPS);
    for bin in model.rooms() {
        while let Some((_, pattern)) = best(bin, &packing.rest, &mut steps) {
            packing.add_all(model, pattern);
        }
    }
    first_fit::fill_rooms(model, &mut packing);

    let mut steps = Steps::new(STEPS);
    let outlay = |bin: usize, rest: &Rest| {
        let shares =
            model.bins[bin].takes.iter().map(|&(it, each)| each as f64 / rest.limits[it] as f64);
        match aim {
            Aim::LowPrice => model.bins[bin].cost,
            Aim::ManyTasks => shares.fold(f64::EPSILON * model.bins[bin].cost, f64::max),
        }
    };
    // Ratings only fall as tasks run out, so an old one is a bound. The best is last.
    let mut rated: Vec<_> = model.offerings().map(|bin| (f64::INFINITY, bin)).collect();
    while !rated.is_empty() {
        let (mut choice, mut rating, mut tried) = (None, 0.0, Vec::new());
        while let Some((_, bin)) =
            rated.pop_if(|it| it.0 > rating && (tried.len() < RETRIES || it.0.is_infinite()))
        {
            let Some((worth, pattern)) = best(bin, &packing.rest, &mut steps) else { continue };
            let fresh = worth / outlay(bin, &packing.rest);
            tried.push((fresh, bin));
            if fresh > rating {
                (choice, rating) = (Some(pattern), fresh);
            }
        }
        let Some(pattern) = choice else { break };
        packing.add_all(model, pattern);
        for entry in tried {
            rated.insert(rated.partition_point(|it| it.0 < entry.0), entry);
        }
    }
    first_fit::finish(model, &mut packing);
    packing
}

/// What each task costs if it pays for its largest share of the machine that suits it best.
fn shares_of_cost(model: &Model, rest: &Rest) -> Vec<f64> {
    let cost = |need: &[u64]| {
        let bins = model.bins[model.offerings()].iter().filter(|bin| fits(need, &bin.space));
        let costs = bins.map(|bin| {
            let shares = need.iter().zip(&bin.space).map(|(&part, &all)| part as f64 / all as f64);
            bin.cost * shares.fold(f64::EPSILON, f64::max)
        });
        costs.fold(model.unmet_cost, f64::min)
    };
    let shapes = model.shapes.iter().zip(&rest.tasks);
    shapes.map(|(shape, &count)| if count > 0 { cost(&shape.need) } else { 0.0 }).collect()
}
