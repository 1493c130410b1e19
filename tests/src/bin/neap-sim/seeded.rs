//! Makes a scenario from a seed.
//!
//! Heartbeats and progress updates keep their real pace, so the cost of a run follows its virtual
//! time. Everything else is a cloud in small: boots take two seconds, and a job about a minute.

use std::{collections::BTreeMap, time::Duration};

use neap_cloud::Offering;
use neap_controller::Pool;
use neap_fleet::{Backoff, Timing};
use neap_memory::Faults;
use neap_protocol::WorkerRange;
use neap_scheduler::{DataSource, JobSpec, Source, StageSpec};
use neap_types::{Money, Resources};

use crate::{
    dice::Dice,
    scenario::{Absence, Blow, JobPlan, Scenario, Script, TaskScript, Weather, money, pool},
};

const GIB: u64 = 1 << 30;

pub(crate) fn scenario(seed: u64) -> Scenario {
    let dice = Dice::new(seed);
    let timing = timing(&dice);
    // Then the true cost of the machines is exactly the job's.
    let is_lone_job = dice.chance(0.4);
    let (mut offerings, mut pools, mut jobs, mut scripts) =
        <(Vec<_>, Vec<_>, Vec<_>, _)>::default();
    for name in &["a", "b", "c"][..dice.count(1..=3) as usize] {
        let own = catalogue(&dice, name);
        pools.push(limits(&dice, name, &own, !is_lone_job));
        offerings.extend(own);
    }
    for number in 1..=if is_lone_job { 1 } else { dice.count(1..=3) } {
        jobs.push(job(&dice, &format!("job{number}"), &offerings, &timing, &mut scripts));
    }
    Scenario {
        seed: dice.seed(),
        offerings,
        pools,
        silence: Duration::from_secs(3),
        snapshot_bytes: dice.one_of([4, 16, 64]) * 1024,
        boot: (timing.boot_time / 4, timing.boot_time),
        controllers: dice.count(1..=2),
        jobs,
        scripts,
        weather: weather(&dice, &timing),
        timing,
        patience: Duration::from_secs(1200),
    }
}

fn timing(dice: &Dice) -> Timing {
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

fn catalogue(dice: &Dice, pool: &str) -> Vec<Offering> {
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

fn limits(dice: &Dice, name: &str, offerings: &[Offering], may_keep_some: bool) -> Pool {
    let max = dice.count(1..=5);
    let min = if may_keep_some && dice.chance(0.25) { dice.count(1..=max.min(2)) } else { 0 };
    // Any one machine is within the cap, so that every job which is admitted can be run.
    let dearest = offerings.iter().map(|it| it.price).max().unwrap_or_default();
    let cap =
        dice.chance(0.35).then(|| dearest + money(dearest.as_units() * 2.0 * dice.fraction()));
    pool(name, WorkerRange { min, max }, Duration::from_secs(dice.one_of([0, 1, 3, 6])), cap)
}

fn job(
    dice: &Dice,
    name: &str,
    offerings: &[Offering],
    timing: &Timing,
    scripts: &mut BTreeMap<String, Script>,
) -> JobPlan {
    let (mut stages, mut cost) = (Vec::<StageSpec>::new(), Money::ZERO);
    for number in 1..=dice.one_of([1, 1, 2, 3]) {
        let host = dice.pick(offerings).expect("every pool has an offering");
        let (mut stage, script) = stage(dice, format!("{name}-{number}"), host);
        stage.after =
            stages.iter().filter(|_| dice.chance(0.6)).map(|it| it.name.clone()).collect();
        let work = script.iter().map(|task| task.duration).sum::<Duration>();
        let slots = stage.resources.copies_in(&host.resources) as u32;
        cost += host.price.over(work / slots + timing.alone_limit + timing.boot_time * 2);
        scripts.insert(stage.name.clone(), script);
        stages.push(stage);
    }
    let budget = |share: f64| money(cost.as_units() * share);
    let first = 0.3 + 2.5 * dice.fraction();
    let mut raises = vec![Some(budget(first * 1.5)), dice.chance(0.5).then(|| budget(first * 4.0))];
    raises.truncate(dice.count(0..=2) as usize);
    let absence = |_| Absence {
        after: dice.seconds(0.0, 15.0),
        lasts: dice.seconds(0.0, 8.0),
        says_goodbye: dice.chance(0.5),
        changes_mind: dice.chance(0.15),
    };
    JobPlan {
        spec: JobSpec {
            priority: 0,
            deadline: None,
            name: name.to_owned(),
            folder: format!("/{name}"),
            overwrite: false,
            budget: dice.chance(0.45).then(|| budget(first)),
            stages,
        },
        arrives: dice.seconds(0.0, 8.0),
        absences: (0..dice.one_of([0, 0, 1, 2])).map(absence).collect(),
        raises,
        is_retried: dice.chance(0.6),
    }
}

/// A stage whose tasks fit on `host`.
fn stage(dice: &Dice, name: String, host: &Offering) -> (StageSpec, Script) {
    let (tasks, longest) = dice.one_of([(3, 12.0), (10, 4.0), (24, 1.5), (40, 0.2)]);
    let (tasks, has_input) = (dice.count(1..=tasks), dice.chance(0.35));
    let source = match has_input {
        false => Source::Count(tasks),
        true => Source::Data(DataSource {
            inputs: vec![format!("/in/{name}")],
            columns: Vec::new(),
            format: "arrow".to_owned(),
            shards: Some(tasks),
            batch_size: None,
        }),
    };
    let mut stage = StageSpec::new(name, vec!["work".to_owned()], source);
    stage.output = (has_input || dice.chance(0.6)).then(|| format!("/out/{}", stage.name));
    stage.retries = dice.count(0..=3);
    let share = |name| host.resources.get(name) / dice.one_of([1, 2, 2, 4]);
    stage.resources = Resources::default().with("cpu", share("cpu"));
    for name in ["memory", "gpu"].into_iter().filter(|_| dice.chance(0.6)) {
        stage.resources = stage.resources.with(name, share(name));
    }
    let (flakiness, narrowness) = (dice.one_of([0.0, 0.0, 0.05, 0.2]), dice.one_of([0.0, 0.2]));
    let task = |_| TaskScript {
        duration: dice.seconds(longest / 10.0, longest),
        failures: if dice.chance(flakiness) { dice.one_of([1, 1, 2, 3]) } else { 0 },
        is_narrow: dice.chance(narrowness),
    };
    (stage, (0..tasks).map(task).collect())
}

/// Each run has only some kinds of fault, since all at once would hide the subtle ones.
fn weather(dice: &Dice, timing: &Timing) -> Weather {
    let (share, seconds) = (dice.one_of([0.0, 0.2, 0.2, 0.4, 0.4, 0.7]), Duration::from_secs);
    let rate = |most: f64| if dice.chance(share) { most * dice.fraction() } else { 0.0 };
    let link = |most: f64, latency: u64, lateness: Duration| {
        Faults::seeded(dice.seed())
            .latency(Duration::from_millis(dice.one_of([0, latency / 10, latency])))
            .refusals(rate(most))
            .lost_requests(rate(most))
            .lost_replies(rate(most))
            .late_writes(rate(most), lateness)
    };
    let lasts = dice.seconds(10.0, 50.0);
    let kinds: Vec<_> = Blow::ALL.into_iter().filter(|_| dice.chance(share)).collect();
    let count = dice.count(1..=10);
    let blow = |_| Some((dice.up_to(lasts / count), *dice.pick(&kinds)?));
    Weather {
        lasts,
        storage: link(0.2, 150, seconds(3)),
        coordinator: link(0.1, 50, seconds(1))
            .depositions(rate(1.0), seconds(20))
            .late_notices(0.5, seconds(8))
            .lingering_leases(rate(1.0), seconds(3)),
        // Together, the delays of a launch and a listing stay within what the fleet is promised.
        cloud: link(0.4, 300, timing.listing_lag / 6)
            .lagging_listings(rate(1.0), timing.listing_lag * 3 / 4)
            .partial_launches(rate(0.6))
            .sell_outs(rate(0.4), seconds(15))
            .quotas(rate(0.3), seconds(15))
            .failed_terminations(rate(0.8))
            .slow_terminations(rate(0.8), seconds(8)),
        latency: Duration::from_millis(dice.one_of([0, 0, 5, 50])),
        resets: rate(0.03),
        failed_boots: rate(0.3),
        blows: (0..count).filter_map(blow).collect(),
    }
}
