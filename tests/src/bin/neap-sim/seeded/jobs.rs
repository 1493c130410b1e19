//! The jobs of a storm, and what their users do.

use std::time::Duration;

use neap_scheduler::{
    Action, Bundle, Change, DataSource, JobSpec, Moment, Opaque, Source, StageSpec,
};
use neap_types::{Money, Resources};

use crate::{
    dice::Dice,
    scenario::{
        Absence, COMMON_FUNCTION, Errand, JobPlan, ORIGIN, SECRET, Scenario, Script, TaskScript,
        money,
    },
};

/// A type of machine, or a sound worker started by hand. Each stage is made to fit one.
struct Home<'a> {
    resources: &'a Resources,
    price: Money,
    functions: Vec<&'a str>,
}

fn homes(scenario: &Scenario) -> Vec<Home<'_>> {
    let types = scenario.offerings.iter().map(|it| Home {
        resources: &it.resources,
        price: it.price,
        functions: vec![COMMON_FUNCTION],
    });
    let hands = scenario.hands.iter().filter(|hand| hand.flaw.is_none()).map(|hand| Home {
        resources: &hand.resources,
        price: money(1.0),
        functions: hand.functions.iter().map(String::as_str).collect(),
    });
    types.chain(hands).collect()
}

pub(super) fn add_job(dice: &Dice, name: &str, scenario: &mut Scenario) {
    let (mut stages, mut scripts, mut cost) = (Vec::<StageSpec>::new(), Vec::new(), Money::ZERO);
    let (homes, timing) = (homes(scenario), &scenario.timing);
    for number in 1..=dice.one_of([1, 1, 2, 3]) {
        let home = dice.pick(&homes).expect("there is a pool or a sound worker");
        let script = script(dice);
        let mut stage = stage(dice, format!("{name}-{number}"), script.len() as u32, home);
        stage.after =
            stages.iter().filter(|_| dice.chance(0.6)).map(|it| it.name.clone()).collect();
        let work = script.iter().map(|task| task.duration).sum::<Duration>();
        let slots = stage.resources.copies_in(home.resources).min(8) as u32;
        cost += home.price.over(work / slots + timing.alone_limit + timing.boot_time * 2);
        scripts.push((stage.name.clone(), script));
        stages.push(stage);
    }
    let budget = |share: f64| money(cost.as_units() * share);
    let first = 0.3 + 2.5 * dice.fraction();
    let mut raises = vec![Some(budget(first * 1.5)), dice.chance(0.5).then(|| budget(first * 4.0))];
    raises.truncate(dice.count(0..=2) as usize);
    let has_poison = scripts.iter().flat_map(|(_, script)| script).any(|task| task.is_poison);
    let has_named_key = dice.chance(0.3);
    scenario.jobs.push(JobPlan {
        spec: JobSpec {
            budget: dice.chance(0.4).then(|| budget(first)),
            priority: dice.one_of([0, 0, 0, 1, -1]),
            deadline: dice.chance(0.25).then(|| moment(dice, 60.0)),
            ..JobSpec::new(name, format!("/{name}"), stages)
        },
        arrives: dice.seconds(0.0, 8.0),
        is_standing: scenario.hosts.iter().any(|host| host.is_service) && dice.chance(0.6),
        has_named_key,
        absences: (0..dice.one_of([0, 0, 1, 2])).map(|_| absence(dice)).collect(),
        errands: errands(dice, has_named_key),
        raises,
        // Each round with a poison task takes minutes.
        second_chances: if has_poison { dice.one_of([0, 0, 1]) } else { dice.one_of([0, 2, 6]) },
    });
    scenario.scripts.extend(scripts);
}

pub(super) fn moment(dice: &Dice, latest_seconds: f64) -> Moment {
    let length = dice.seconds(0.0, latest_seconds);
    if dice.chance(0.5) { Moment::After(length) } else { Moment::At(ORIGIN + length) }
}

fn absence(dice: &Dice) -> Absence {
    Absence {
        after: dice.seconds(0.0, 15.0),
        lasts: dice.seconds(0.0, 8.0),
        says_goodbye: dice.chance(0.5),
        changes_mind: dice.chance(0.15),
    }
}

fn errands(dice: &Dice, has_named_key: bool) -> Vec<(Duration, Errand)> {
    let errand = |_| match dice.count(0..=3) {
        0 | 1 => Errand::Cancel,
        2 => Errand::Update(Change::Priority(dice.one_of([-2, 0, 2]))),
        _ => Errand::Update(Change::Deadline(dice.chance(0.8).then(|| moment(dice, 30.0)))),
    };
    let mut errands: Vec<_> = (0..dice.one_of([0, 0, 1, 3])).map(errand).collect();
    errands.extend(has_named_key.then_some(Errand::Resubmit));
    errands.into_iter().map(|errand| (dice.seconds(0.0, 10.0), errand)).collect()
}

fn script(dice: &Dice) -> Script {
    // The last two are short enough to be queued ahead, and the last to be run in batches.
    let (tasks, longest) =
        dice.one_of([(3, 12.0), (10, 4.0), (24, 1.5), (40, 0.2), (120, 0.03), (300, 0.003)]);
    let is_short = longest < 0.1;
    let flakiness = dice.one_of([0.0, 0.0, 0.05, 0.2]) / if is_short { 8.0 } else { 1.0 };
    let (narrowness, surprises) = (dice.one_of([0.0, 0.2]), dice.one_of([0.0, 0.02]));
    let task = |_| TaskScript {
        duration: match is_short && dice.chance(surprises) {
            true => dice.seconds(0.1, 4.0),
            false => dice.seconds(longest / 10.0, longest),
        },
        failures: if dice.chance(flakiness) { dice.one_of([1, 1, 2, 3]) } else { 0 },
        is_narrow: dice.chance(narrowness),
        is_poison: false,
    };
    let mut script: Script = (0..dice.count(1..=tasks)).map(task).collect();
    if dice.chance(0.015) {
        let victim = dice.count(0..=script.len() as u32 - 1);
        script[victim as usize].is_poison = true;
    } else if dice.chance(0.02) {
        script.iter_mut().for_each(|task| task.failures = 4);
    }
    script
}

fn stage(dice: &Dice, name: String, tasks: u32, home: &Home) -> StageSpec {
    // Publishing a file takes several calls to the disk, which many tasks would spend the run on.
    let has_files = dice.chance(if tasks > 40 { 0.3 } else { 0.75 });
    let source = match has_files && dice.chance(0.45) {
        false => Source::Count(tasks),
        true => Source::Data(DataSource {
            inputs: vec![format!("/in/{name}")],
            columns: Vec::new(),
            text: Default::default(),
            format: "arrow".to_owned(),
            shards: Some(tasks),
            batch_size: None,
        }),
    };
    let action = match dice.pick(&home.functions).filter(|_| dice.chance(0.35)) {
        Some(&name) => {
            Action::Function { name: name.into(), args: Opaque::encode(&()).expect("null is JSON") }
        }
        None => Action::Command(vec!["work".to_owned()]),
    };
    let bundle = || Bundle { hash: format!("{:064x}", dice.count(0..=3)), paths: Vec::new() };
    StageSpec {
        output: has_files.then(|| format!("/out/{name}")),
        resources: if dice.chance(0.15) { Resources::default() } else { share_of(dice, home) },
        retries: dice.count(0..=3),
        not_before: dice.chance(0.15).then(|| moment(dice, 12.0)),
        env: [("STAGE".to_owned(), name.clone())].into(),
        secrets: dice.chance(0.25).then(|| SECRET.0.to_owned()).into_iter().collect(),
        files: dice.chance(0.3).then(bundle),
        ..StageSpec::new(name, action, source)
    }
}

fn share_of(dice: &Dice, home: &Home) -> Resources {
    let names = ["cpu", "memory", "gpu"].into_iter().filter(|&it| it == "cpu" || dice.chance(0.6));
    names.fold(Resources::default(), |need, name| {
        need.with(name, home.resources.get(name) / dice.one_of([1, 2, 2, 4]))
    })
}
