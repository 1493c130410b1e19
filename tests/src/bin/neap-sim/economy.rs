//! What the scaling spends and how long it takes, with no faults and a cloud's real pace.

use std::{collections::BTreeMap, f64::consts::TAU, time::Duration};

use clap::{Args, ValueEnum};
use neap_cloud::Offering;
use neap_fleet::Timing;
use neap_memory::Faults;
use neap_protocol::WorkerRange;
use neap_scheduler::{JobSpec, Source, StageSpec};
use neap_types::{Money, Resources};
use serde::Serialize;
use serde_json::json;

use crate::{
    dice::Dice,
    runtime::in_parallel,
    scenario::{HostPlan, JobPlan, Scenario, TaskScript, Weather, money, pool},
    world::{Run, play},
};

const MACHINES_MAX: u32 = 12;
/// The fleet's default for this boot time.
const IDLE: Duration = Duration::from_secs(10);

#[derive(Args)]
pub(crate) struct Options {
    /// Which to run [default: all]
    workloads: Vec<Workload>,
    /// Draws other task durations
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Print the trace of the adaptive rule instead
    #[arg(long)]
    trace: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
enum Workload {
    /// 5,600 tasks of about two minutes
    Steady,
    /// Four times: 1,500 tasks of about a minute, then four tasks of about five minutes
    Bursty,
    /// 4,000 log-normal tasks with a median of a minute, the longest cut off at twenty
    LongTailed,
    /// 1,000 tasks of one second
    Tiny,
}

impl Workload {
    /// The durations of each stage's tasks, in seconds. Each stage waits for the one before.
    fn stages(self, dice: &Dice) -> Vec<Vec<f64>> {
        let about =
            |count, mean: f64| (0..count).map(|_| mean * (0.75 + dice.fraction() / 2.0)).collect();
        let normal =
            || (-2.0 * (1.0 - dice.fraction()).ln()).sqrt() * (TAU * dice.fraction()).cos();
        match self {
            Self::Steady => vec![about(5600, 120.0)],
            Self::Bursty => (0..4).flat_map(|_| [about(1500, 60.0), about(4, 300.0)]).collect(),
            Self::LongTailed => {
                vec![(0..4000).map(|_| (60.0 * (1.2 * normal()).exp()).min(1200.0)).collect()]
            }
            Self::Tiny => vec![vec![1.0; 1000]],
        }
    }
}

pub(crate) fn run(options: &Options) -> Result<(), String> {
    let all = Workload::value_variants();
    let workloads = if options.workloads.is_empty() { all } else { &options.workloads };
    if options.trace {
        let trace = |&it| play(scenario(it, options.seed, false), true).map(drop);
        return workloads.iter().try_for_each(trace);
    }
    let mut runs = BTreeMap::new();
    in_parallel(
        workloads.iter().flat_map(|&workload| [(workload, false), (workload, true)]),
        |(workload, eager)| play(scenario(workload, options.seed, eager), false),
        |case, run| {
            runs.insert(case, run);
            true
        },
    );
    let mut rows = Vec::new();
    for &workload in workloads {
        let figures = |eager| match &runs[&(workload, eager)] {
            Ok(Run { cost, finished, machines, .. }) => Ok(json!({
                "spent": cost,
                "seconds": finished.as_secs_f64(),
                "machines": machines,
            })),
            Err(error) => Err(format!("{workload:?} failed {error}")),
        };
        let ideal = ideal_spend(&scenario(workload, options.seed, false));
        rows.push(json!({
            "workload": workload,
            "ideal": ideal,
            "neap": figures(false)?,
            "plain": figures(true)?,
        }));
    }
    println!("{}", json!(rows));
    Ok(())
}

/// The task-seconds at the cheapest price of a slot that fits.
fn ideal_spend(scenario: &Scenario) -> Money {
    let stages = scenario.jobs.iter().flat_map(|job| &job.spec.stages);
    let cheapest = |stage: &StageSpec| {
        let work: Duration = scenario.scripts[&stage.name].iter().map(|task| task.duration).sum();
        let costs = scenario.offerings.iter().filter_map(|offering| {
            let slots = stage.resources.copies_in(&offering.resources) as u32;
            Some(offering.price.over(work.checked_div(slots)?))
        });
        costs.min()
    };
    stages.filter_map(cheapest).sum()
}

/// Three families in four sizes, priced by the core as EC2's c7i, m7i and r7i are.
fn catalogue() -> Vec<Offering> {
    let families = [("c", 2, 0.044_625), ("m", 4, 0.0504), ("r", 8, 0.066_15)];
    let sizes = families.into_iter().flat_map(|(family, gib_per_cpu, price)| {
        [2, 4, 8, 16].map(|cpus| {
            let size = Resources::cpus(cpus).with("memory", (u64::from(cpus) * gib_per_cpu) << 30);
            Offering::new("cpu", &format!("{family}{cpus}"), size, money(price * f64::from(cpus)))
        })
    });
    sizes.collect()
}

fn scenario(workload: Workload, seed: u64, eager: bool) -> Scenario {
    let (mut stages, mut scripts) = (Vec::<StageSpec>::new(), BTreeMap::new());
    for (number, seconds) in workload.stages(&Dice::new(seed)).into_iter().enumerate() {
        let source = Source::Count(seconds.len() as u32);
        let mut stage = StageSpec::new(format!("stage{number}"), vec!["work".to_owned()], source);
        stage.resources = Resources::cpus(1).with("memory", 3 << 30);
        stage.after.extend(stages.last().map(|earlier| earlier.name.clone()));
        let task = |it| TaskScript { duration: Duration::from_secs_f64(it), ..Default::default() };
        scripts.insert(stage.name.clone(), seconds.into_iter().map(task).collect());
        stages.push(stage);
    }
    let mut timing = Timing::cloud();
    timing.eager = eager;
    let patience = Duration::from_secs(12 * 3600);
    Scenario {
        seed,
        offerings: catalogue(),
        pools: vec![pool("cpu", WorkerRange { min: 0, max: MACHINES_MAX }, IDLE, None)],
        timing,
        silence: Duration::from_secs(10),
        snapshot_bytes: 64 * 1024,
        boot: (Duration::from_secs(60), Duration::from_secs(60)),
        hosts: vec![HostPlan::default()],
        hands: Vec::new(),
        keep_jobs: None,
        drill: None,
        jobs: vec![JobPlan::plain(JobSpec::new("job", "/job", stages))],
        scripts,
        weather: Weather {
            lasts: patience,
            storage: Faults::seeded(seed).latency(Duration::from_millis(10)),
            cloud: Faults::seeded(seed).latency(Duration::from_secs(1)),
            ..Weather::default()
        },
        patience,
    }
}
