//! Makes a scenario from a seed.
//!
//! Heartbeats and progress updates keep their real pace, so the cost of a run follows its virtual
//! time. Everything else is a cloud in small: boots take two seconds, and a job about a minute.

mod cluster;
mod drills;
mod jobs;
mod weather;

use std::time::Duration;

use crate::{
    dice::Dice,
    scenario::{Flaw, Scenario},
};

pub(crate) fn scenario(seed: u64) -> Scenario {
    let dice = Dice::new(seed);
    if dice.chance(0.2) { drills::scenario(&dice) } else { storm(&dice) }
}

fn storm(dice: &Dice) -> Scenario {
    let timing = cluster::timing(dice);
    // Then the true cost of the machines is exactly the job's.
    let is_lone_job = dice.chance(0.35);
    let (mut offerings, mut pools) = (Vec::new(), Vec::new());
    for name in &["a", "b", "c"][..dice.one_of([0, 1, 1, 2, 2, 3, 3])] {
        let own = cluster::catalogue(dice, name);
        pools.push(cluster::limits(dice, name, &own, !is_lone_job));
        offerings.extend(own);
    }
    let sound = dice.one_of([0, 0, 0, 1, 2]) + usize::from(pools.is_empty());
    let flawed = [Flaw::Broken, Flaw::Blind].into_iter().filter(|_| dice.chance(0.12)).map(Some);
    let hands = vec![None; sound].into_iter().chain(flawed);
    let mut scenario = Scenario {
        seed: dice.seed(),
        offerings,
        pools,
        // The longer one outlasts a worker's trust in its link, as the shipped setting does.
        silence: Duration::from_secs(dice.one_of([3, 7])),
        snapshot_bytes: dice.one_of([4, 16, 64]) * 1024,
        boot: (timing.boot_time / 4, timing.boot_time),
        hosts: cluster::hosts(dice),
        hands: hands.map(|flaw| cluster::hand(dice, flaw)).collect(),
        keep_jobs: dice.chance(0.25).then(|| dice.seconds(1.0, 10.0)),
        drill: None,
        jobs: Vec::new(),
        scripts: Default::default(),
        weather: weather::weather(dice, &timing),
        timing,
        patience: Duration::from_secs(1200),
    };
    for number in 1..=if is_lone_job { 1 } else { dice.count(1..=3) } {
        jobs::add_job(dice, &format!("job{number}"), &mut scenario);
    }
    scenario
}
