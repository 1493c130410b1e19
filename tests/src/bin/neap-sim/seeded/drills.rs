//! Runs with no faults, on workers that are all there before the first job.

use std::time::Duration;

use neap_memory::Faults;
use neap_scheduler::{Change, JobSpec, Source, StageSpec};
use neap_types::Resources;

use super::{cluster, jobs::moment};
use crate::{
    dice::Dice,
    scenario::{
        Drill, Errand, Flaw, HandPlan, HostPlan, JobPlan, Scenario, Script, TaskScript, Weather,
    },
};

/// How long a job that streams small tasks would keep all workers busy, were it alone.
const STREAM: Duration = Duration::from_secs(16);
const STREAM_TASKS_MAX: u32 = 1200;

pub(super) fn scenario(dice: &Dice) -> Scenario {
    use Drill::*;
    let drill = dice.one_of([
        EqualSizes,
        EqualSizes,
        EqualSizes,
        MixedSizes,
        MixedSizes,
        MixedSizes,
        BadWorker,
        DoomedStage,
        PoisonTask,
    ]);
    let cpus = if drill == MixedSizes { dice.one_of([2, 4]) } else { dice.one_of([1, 2, 3]) };
    let hand = HandPlan { resources: Resources::cpus(cpus), ..HandPlan::default() };
    let storage = Faults::seeded(dice.seed()).latency(Duration::from_millis(dice.one_of([0, 8])));
    let mut scenario = Scenario {
        seed: dice.seed(),
        offerings: Vec::new(),
        pools: Vec::new(),
        timing: cluster::timing(dice),
        silence: Duration::from_secs(3),
        snapshot_bytes: 64 * 1024,
        boot: Default::default(),
        hosts: vec![HostPlan { is_service: true, ..HostPlan::default() }],
        hands: vec![hand; dice.count(1..=3) as usize],
        keep_jobs: None,
        drill: Some(drill),
        jobs: Vec::new(),
        scripts: Default::default(),
        weather: Weather {
            lasts: Duration::from_secs(600),
            storage,
            latency: Duration::from_millis(dice.one_of([0, 2])),
            ..Weather::default()
        },
        patience: Duration::ZERO,
    };
    let slots = cpus * scenario.hands.len() as u32;
    match drill {
        EqualSizes => {
            let need = dice.one_of([1, 1, 0]);
            (0..dice.count(2..=3))
                .for_each(|_| add_rival(dice, &mut scenario, need, stream(dice, slots)));
        }
        MixedSizes => {
            add_job(&mut scenario, 1, stream(dice, slots));
            for _ in 0..dice.count(1..=2) {
                add_rival(
                    dice,
                    &mut scenario,
                    dice.count(2..=cpus),
                    tasks(dice, dice.count(1..=4), 1.0),
                );
            }
        }
        BadWorker => {
            let bad = HandPlan { flaw: Some(Flaw::Broken), ..scenario.hands[0].clone() };
            scenario.hands.insert(dice.count(0..=1) as usize, bad);
            let job = add_job(&mut scenario, 1, stream(dice, slots));
            job.spec.stages[0].retries = dice.count(1..=3);
        }
        DoomedStage => {
            let mut script = tasks(dice, 500, dice.one_of([0.01, 0.3, 2.0]));
            script.iter_mut().for_each(|task| task.failures = u32::MAX);
            add_job(&mut scenario, 1, script).spec.stages[0].retries = dice.one_of([0, 3, 50]);
        }
        PoisonTask => {
            let mut script = tasks(dice, 60, dice.one_of([0.01, 0.5, 4.0]));
            let poison = &mut script[dice.count(0..=59) as usize];
            // It strikes before its neighbours can finish, so they share each of its losses.
            (poison.is_poison, poison.duration) = (true, poison.duration / 10);
            add_job(&mut scenario, 1, script).spec.stages[0].retries = 0;
        }
    }
    scenario
}

fn tasks(dice: &Dice, count: u32, longest: f64) -> Script {
    let task =
        |_| TaskScript { duration: dice.seconds(longest / 3.0, longest), ..Default::default() };
    (0..count).map(task).collect()
}

/// Tasks that never end together, so that room does not come by luck. Short ones are queued ahead, and
/// then a few turn out long.
fn stream(dice: &Dice, slots: u32) -> Script {
    let longest = dice.one_of([0.025, 0.3, 1.0]);
    let count = (STREAM.as_secs_f64() * f64::from(slots) / (longest * 2.0 / 3.0)) as u32;
    let mut script = tasks(dice, count.min(STREAM_TASKS_MAX), longest);
    for _ in 0..if longest < 0.1 { dice.count(0..=2) } else { 0 } {
        let place = script.len() - dice.count(1..=dice.one_of([12, 400])) as usize;
        script[place].duration = Duration::from_secs(2);
    }
    script
}

fn add_job(scenario: &mut Scenario, cpus: u32, script: Script) -> &mut JobPlan {
    let name = format!("job{}", scenario.jobs.len() + 1);
    let mut stage =
        StageSpec::new(&name, vec!["work".to_owned()], Source::Count(script.len() as u32));
    stage.resources = Resources::cpus(cpus);
    scenario.scripts.insert(name.clone(), script);
    let plan = JobPlan::plain(JobSpec::new(name, "/drill", vec![stage]));
    scenario.jobs.push_mut(JobPlan { arrives: Duration::from_secs(1), is_standing: true, ..plan })
}

fn add_rival(dice: &Dice, scenario: &mut Scenario, cpus: u32, script: Script) {
    let job = add_job(scenario, cpus, script);
    job.arrives += dice.seconds(0.0, 3.0);
    job.spec.priority = dice.one_of([0, 0, 0, 0, 1, -1]);
    job.spec.stages[0].not_before = dice.chance(0.2).then(|| moment(dice, 6.0));
    let update = Errand::Update(Change::Priority(dice.one_of([-1, 0, 1])));
    job.errands.extend(dice.chance(0.2).then(|| (dice.seconds(0.0, 8.0), update)));
}
