//! What holds for every plan. [`Case::solve`] checks fit, counts, limits and reasons each time.

use fastrand::Rng;
use neap_fleet::planner::Plan;
use neap_types::Resources;

use crate::{
    brute_force::optimum,
    case::{Case, unmet},
    generate::{case, restrict},
};

fn modest(rng: &mut Rng) -> Case {
    let (offerings, shapes, rooms) = (rng.usize(1..8), rng.usize(1..6), rng.usize(..4));
    let most = [3, 20, 500][rng.usize(..3)];
    case(rng, offerings, shapes, most, rooms)
}

#[test]
fn tiny_cases_come_near_the_optimum() {
    for seed in 0..300 {
        let rng = &mut Rng::with_seed(seed);
        let mut case = case(rng, 4, 4, 2, seed as usize % 3);
        if rng.bool() {
            restrict(rng, &mut case);
        }
        let (plan, (least_unmet, least_price)) = (case.solve(), optimum(&case));
        assert_eq!(unmet(&plan), least_unmet, "seed {seed}");
        assert!(
            plan.price * 100 <= least_price * 101,
            "seed {seed}: {} > {least_price}",
            plan.price
        );
    }
}

#[test]
fn order_does_not_matter() {
    let in_words = |case: &Case, plan: Plan| {
        let named = |tasks: Vec<(usize, u64)>| {
            let mut named: Vec<_> =
                tasks.iter().map(|&(it, n)| (case.demands[it].clone(), n)).collect();
            named.sort();
            named
        };
        let launches = plan.launches.into_iter().map(|it| (it.offering, it.count, named(it.tasks)));
        let placements = plan.placements.into_iter();
        let placements =
            placements.map(|it| (case.rooms[it.room].clone(), it.count, named(it.tasks)));
        (launches.collect::<Vec<_>>(), placements.collect::<Vec<_>>())
    };
    for seed in 0..40 {
        let rng = &mut Rng::with_seed(seed);
        let mut case = modest(rng);
        case.demands.push((case.demands[0].0.clone(), 600));
        case.offerings.push(case.offerings[0].clone().in_zone("twin"));
        if rng.bool() {
            restrict(rng, &mut case);
        }
        let before = in_words(&case, case.solve());
        rng.shuffle(&mut case.offerings);
        rng.shuffle(&mut case.demands);
        rng.shuffle(&mut case.rooms);
        assert_eq!(in_words(&case, case.solve()), before, "seed {seed}");
    }
}

#[test]
fn a_plan_that_is_carried_out_needs_nothing_more() {
    for seed in 0..80 {
        let mut case = modest(&mut Rng::with_seed(seed));
        let plan = case.solve();
        for launch in &plan.launches {
            case.rooms.push((case.offering(&launch.offering).resources.clone(), launch.count));
        }
        let again = case.solve();
        assert_eq!(again.launches, [], "seed {seed}");
        assert!(unmet(&again) <= unmet(&plan), "seed {seed}");
    }
}

#[test]
fn a_budget_of_just_the_price_buys_the_same() {
    for seed in 0..30 {
        let mut case = modest(&mut Rng::with_seed(seed));
        let plan = case.solve();
        case.budget = Some(plan.price);
        assert_eq!(case.solve().launches, plan.launches, "seed {seed}");
    }
}

#[test]
fn a_huge_problem_gets_a_whole_plan() {
    let mut case = case(&mut Rng::with_seed(1), 1000, 256, 800_000, 10_000);
    case.demands.push((Resources::default().with("cpu", 1), 1 << 40));
    assert_eq!(case.solve().unmet, []);
}
