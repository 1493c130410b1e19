//! Small problems whose answers can be worked out on paper.

use std::collections::BTreeMap;

use neap_cloud::Offering;
use neap_types::Money;

use crate::case::Case;

fn dollars(units: f64) -> Money {
    Money::from_units(units).unwrap()
}

/// Offerings are `(POOL/TYPE, resources, price)`.
fn case(offerings: &[(&str, &str, f64)], demands: &[(&str, u64)]) -> Case {
    let offering = |&(id, resources, price): &(&str, &str, f64)| {
        let (pool, name) = id.split_once('/').unwrap();
        Offering::new(pool, name, resources.parse().unwrap(), dollars(price))
    };
    let demands = demands.iter().map(|(need, count)| (need.parse().unwrap(), *count)).collect();
    Case { offerings: offerings.iter().map(offering).collect(), demands, ..Case::default() }
}

fn two_sizes(demands: &[(&str, u64)]) -> Case {
    case(&[("a/small", "cpu=2", 0.1), ("a/large", "cpu=8", 0.5)], demands)
}

#[track_caller]
fn check(case: &Case, expected: &str) {
    let plan = case.solve();
    let mut counts = BTreeMap::<_, u64>::new();
    plan.launches.iter().for_each(|it| *counts.entry(&it.offering).or_default() += it.count);
    let launches = counts.iter().map(|(offering, count)| format!("{count} x {offering}"));
    let unmet = plan.unmet.iter().map(|it| format!("{} {}", it.count, it.reason));
    assert_eq!(launches.chain(unmet).collect::<Vec<_>>().join(", "), expected);
}

#[test]
fn no_demand_needs_nothing() {
    check(&Case::default(), "");
    check(&two_sizes(&[("cpu=100", 0)]), "");
}

#[test]
fn tasks_that_complement_each_other_share_machines() {
    let offerings = [
        ("a/compute", "cpu=3,memory=1GiB", 0.7),
        ("a/memory", "cpu=1,memory=7GiB", 0.7),
        ("a/both", "cpu=4,memory=8GiB", 1.0),
    ];
    check(
        &case(&offerings, &[("cpu=3,memory=1GiB", 50), ("cpu=1,memory=7GiB", 51)]),
        "50 x a/both, 1 x a/memory",
    );
}

#[test]
fn rooms_that_first_fit_would_waste_are_enough() {
    let mut case = two_sizes(&[("cpu=4", 200), ("cpu=3", 400)]);
    case.rooms.push(("cpu=10".parse().unwrap(), 200));
    check(&case, "");
}

#[test]
fn the_fewest_and_then_the_smallest_machines_win_a_tie() {
    for price in [0.0, 1.0] {
        let sizes = [("a/2", "cpu=2", price), ("a/8", "cpu=8", price), ("a/32", "cpu=32", price)];
        check(&case(&sizes, &[("cpu=1", 1)]), "1 x a/2");
        check(&case(&sizes, &[("cpu=1", 7)]), "1 x a/8");
        check(&case(&sizes, &[("cpu=1", 70)]), "2 x a/32, 1 x a/8");
    }
    check(
        &case(&[("a/2", "cpu=2", 0.1), ("a/8", "cpu=8", 0.4)], &[("cpu=1", 21)]),
        "3 x a/2, 2 x a/8",
    );
}

#[test]
fn free_machines_are_used_before_any_are_paid_for() {
    let mut case =
        case(&[("own/box", "cpu=2", 0.0), ("cloud/big", "cpu=8", 0.4)], &[("cpu=1", 26)]);
    case.machine_limits.insert("own".into(), 5);
    check(&case, "2 x cloud/big, 5 x own/box");
}

#[test]
fn a_limit_on_machines_makes_dearer_ones_worth_it() {
    let mut case = two_sizes(&[("cpu=1", 20)]);
    check(&case, "10 x a/small");
    case.machine_limits.insert("a".into(), 4);
    check(&case, "2 x a/large, 2 x a/small");
}

#[test]
fn tiny_tasks_are_mixed_on_huge_machines() {
    let demands = [("cpu=0.003,memory=1MiB", 50_000_000), ("cpu=0.001,memory=3MiB", 50_000_000)];
    check(&case(&[("a/huge", "cpu=4000,memory=4000000MiB", 1.0)], &demands), "50 x a/huge");
}

#[test]
fn tasks_that_need_nothing_still_need_a_machine() {
    check(&two_sizes(&[("", u64::MAX)]), "1 x a/small");
    check(&two_sizes(&[("", 5), ("cpu=8", 1)]), "1 x a/large");
}

#[test]
fn the_largest_counts_do_not_overflow() {
    let mut case = two_sizes(&[("cpu=1", u64::MAX), ("cpu=3", u64::MAX)]);
    case.machine_limits.insert("a".into(), 1);
    assert_eq!(case.solve().launches[0].tasks, [(0, 8)]);
}

#[test]
fn a_task_that_no_type_holds_fits_no_type() {
    let mut case = two_sizes(&[("cpu=9", 2), ("cpu=1,licence=1", 3), ("cpu=1", 1)]);
    case.barred.push("a/large".into());
    check(&case, "1 x a/small, 2 fits no type, 3 fits no type");
}

#[test]
fn a_full_pool_is_over_a_limit() {
    let mut case = two_sizes(&[("cpu=1", 20)]);
    case.machine_limits.insert("a".into(), 2);
    check(&case, "2 x a/large, 4 over a limit");
}

#[test]
fn a_pool_at_its_price_is_over_a_limit() {
    let mut case = two_sizes(&[("cpu=1", 20)]);
    case.price_limits.insert("a".into(), dollars(0.55));
    case.budget = Some(dollars(10.0));
    check(&case, "5 x a/small, 10 over a limit");
}

#[test]
fn what_only_the_budget_forbids_is_over_budget() {
    let mut case = two_sizes(&[("cpu=1", 20)]);
    case.machine_limits.insert("a".into(), 100);
    case.budget = Some(dollars(0.55));
    check(&case, "5 x a/small, 10 over budget");
}

#[test]
fn what_only_a_bar_forbids_is_sold_out() {
    let mut case = two_sizes(&[("cpu=4", 3), ("cpu=1", 2)]);
    case.barred.push("a/large".into());
    check(&case, "1 x a/small, 3 sold out");
    case.machine_limits.insert("a".into(), 1);
    check(&case, "1 x a/small, 3 over a limit");
}
