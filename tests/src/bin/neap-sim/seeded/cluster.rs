//! The pools, controllers and hand-started workers of a run.

use std::time::Duration;

use neap_cloud::Offering;
use neap_controller::Pool;
use neap_fleet::{Backoff, Timing};
use neap_protocol::WorkerRange;
use neap_types::Resources;

use crate::{
    dice::Dice,
    scenario::{COMMON_FUNCTION, Flaw, HandPlan, HostPlan, money, pool},
};

const GIB: u64 = 1 << 30;

pub(super) fn timing(dice: &Dice) -> Timing {
    let (millis, seconds) = (Duration::from_millis, Duration::from_secs);
    let mut timing = Timing::cloud();
    timing.pass_gap = millis(100);
    timing.tick = millis(250);
    timing.listing_interval = seconds(2);
    timing.listing_gap = millis(500);
    timing.listing_lag = seconds(6);
    timing.offerings_interval = seconds(20);
    timing.provider_deadline = seconds(3);
    timing.workload_deadline = seconds(1);
    timing.retry = Backoff::new(millis(100), seconds(2));
    timing.launch_timeout = seconds(8);
    timing.boot_time = seconds(2);
    timing.eager = dice.chance(0.2);
    timing.alone_limit = seconds(12);
    timing.settle_interval = seconds(1);
    timing.boot_timeout = seconds(8);
    timing.work_timeout = seconds(8);
    timing.setup_retry = Backoff::new(seconds(1), seconds(8));
    timing.bar = seconds(4);
    timing.rejoin_grace = seconds(6);
    timing.lost_grace = seconds(dice.one_of([0, 2]));
    timing.drain_timeout = seconds(10);
    timing.terminate_timeout = seconds(4);
    timing.end_timeout = seconds(60);
    timing
}

pub(super) fn catalogue(dice: &Dice, pool: &str) -> Vec<Offering> {
    let mut offerings = Vec::new();
    for number in 1..=dice.count(1..=3) {
        let (cpus, gpus) = (dice.one_of([1, 2, 4, 8]), dice.one_of([0, 0, 0, 1]));
        let memory = u64::from(cpus) * dice.one_of([2, 4]) * GIB;
        let size = Resources::cpus(cpus).with("memory", memory).with("gpu", gpus * 1000);
        let price = (f64::from(cpus) + 6.0 * gpus as f64) * (0.5 + dice.fraction());
        let price = if dice.chance(0.03) { 0.0 } else { price };
        let offering =
            |price| Offering::new(pool, &format!("t{number}"), size.clone(), money(price));
        offerings.push(offering(price));
        offerings.extend(dice.chance(0.2).then(|| offering(price).in_zone("z2")));
        offerings.extend(dice.chance(0.3).then(|| offering(price * 0.4).spot()));
    }
    offerings
}

pub(super) fn limits(dice: &Dice, name: &str, offerings: &[Offering], may_keep_some: bool) -> Pool {
    let max = dice.count(1..=5);
    let min = if may_keep_some && dice.chance(0.25) { dice.count(1..=max.min(2)) } else { 0 };
    // Any one machine is within the cap, so that every job which is admitted can be run.
    let dearest = offerings.iter().map(|it| it.price).max().unwrap_or_default();
    let cap =
        dice.chance(0.35).then(|| dearest + money(dearest.as_units() * 2.0 * dice.fraction()));
    pool(name, WorkerRange { min, max }, Duration::from_secs(dice.one_of([0, 1, 3, 6])), cap)
}

/// If there is a service, it may come late and find a command hosting.
pub(super) fn hosts(dice: &Dice) -> Vec<HostPlan> {
    let services: &[bool] = dice.one_of([
        &[false][..],
        &[false, false],
        &[true],
        &[true, true],
        &[true, false],
        &[true, false],
    ]);
    let host = |&is_service| HostPlan {
        is_service,
        has_secrets: dice.chance(0.3),
        arrives: dice
            .seconds(0.0, if is_service && services.contains(&false) { 12.0 } else { 0.0 }),
    };
    services.iter().map(host).collect()
}

pub(super) fn hand(dice: &Dice, flaw: Option<Flaw>) -> HandPlan {
    let cpus = dice.one_of([1, 2, 4, 8]);
    let resources = Resources::cpus(cpus).with("memory", u64::from(cpus) * 2 * GIB);
    let functions = [COMMON_FUNCTION, "rare"].into_iter().filter(|_| dice.chance(0.6));
    HandPlan {
        resources: resources.with("gpu", dice.one_of([0, 0, 0, 1000])),
        slots: dice.one_of([None, None, Some(1), Some(3), Some(6)]),
        functions: functions.map(String::from).collect(),
        flaw,
        arrives: dice.seconds(0.0, dice.one_of([0.0, 10.0])),
    }
}
