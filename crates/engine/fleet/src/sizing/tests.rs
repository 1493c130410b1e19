//! Sizing for accounts that have budgets.

use super::*;
use crate::{Demand, PoolPolicy};

/// An account, its waiting tasks, its allowance in machines, and whether it may use the member.
type Account = (&'static str, u64, Option<u64>, bool);

/// Machines hold four tasks, and there is one member with room for two.
#[track_caller]
fn check(accounts: &[Account], expected: &str) {
    let offering = Offering::new("cpu", "quad", Resources::cpus(4), Money::from_nanos(10));
    let offerings = [(offering.id.clone(), offering.clone())].into();
    let waiting = accounts.iter().map(|&(name, count, ..)| Demand {
        account: Some(name.into()),
        ..Demand::new(Resources::cpus(1), count)
    });
    let allowances = accounts.iter().filter_map(|&(name, _, machines, is_free)| {
        let (price, members) = (offering.price * machines?, (!is_free).then(BTreeSet::new));
        Some((name.into(), Allowance { price, members }))
    });
    let member = Member {
        instance: InstanceId(0),
        offering: Some(&offering),
        room: Resources::cpus(2),
        activity: Activity::Busy,
        load: None,
    };
    let situation = Situation {
        now: Time::default(),
        policy: &Policy::new([PoolPolicy::new("cpu".into())]),
        observation: &Observation::new(waiting.collect(), Vec::new()),
        boot_time: Duration::ZERO,
        eager: false,
        notice: Duration::ZERO,
        offerings: &offerings,
        barred: BTreeSet::new(),
        members: vec![member],
        leavers: Vec::new(),
        draining: &BTreeSet::new(),
        allowances: allowances.collect(),
    };
    let sizing = size(&situation, &mut Memo::default());
    let machines = sizing.orders.values().flatten().map(|order| {
        let tasks =
            order.sponsors.iter().map(|(name, weight)| format!("{}{name}", weight / 250_000));
        tasks.collect::<Vec<_>>().join("+")
    });
    let mut found: Vec<_> = machines.collect();
    found.sort();
    found.extend(sizing.unmet.iter().map(ToString::to_string));
    assert_eq!(found.join(", "), expected);
}

#[test]
fn each_new_machine_is_sponsored_by_the_accounts_of_its_tasks() {
    check(&[("a", 5, None, true), ("b", 5, None, true)], "1a+3b, 4a");
}

#[test]
fn an_account_gets_no_more_than_its_allowance_and_holds_no_other_back() {
    check(
        &[("a", 20, Some(2), true), ("b", 4, None, true)],
        "4a, 4a, 4b, 10 waiting for cpu=1: over budget",
    );
}

#[test]
fn a_confined_account_does_not_count_on_room_that_it_may_not_use() {
    check(&[("a", 2, Some(1), true)], "");
    check(&[("a", 2, Some(1), false)], "2a");
    check(&[("a", 2, Some(0), false)], "2 waiting for cpu=1: over budget");
}
