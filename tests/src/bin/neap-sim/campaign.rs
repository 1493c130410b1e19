//! Runs many seeds, and reports on them.

use std::{collections::BTreeMap, fmt::Display, ops::Range, time::Duration};

use crate::{
    recorder::Tally,
    runtime::in_parallel,
    seeded,
    world::{Run, play},
};

/// One seed in so many runs twice, and must give the same trace.
const REPEAT_EVERY: u64 = 20;

pub(crate) fn trace(seed: u64) -> Result<(), String> {
    let scenario = seeded::scenario(seed);
    println!("{scenario}");
    let run = play(scenario, true).map_err(|error| format!("seed {seed}: {error}"))?;
    println!("seed {seed} passed, with the trace {:016x}", run.digest);
    Ok(())
}

pub(crate) fn run(seeds: Range<u64>, keep_going: bool) -> Result<(), String> {
    let (mut tally, mut time) = (Tally::default(), Duration::ZERO);
    let (mut passed, mut repeated, mut failures) = (0, 0, BTreeMap::new());
    in_parallel(seeds.clone(), run_one, |seed, outcome| {
        match outcome {
            Ok(run) => {
                passed += 1;
                repeated += u64::from(seed.is_multiple_of(REPEAT_EVERY));
                time += run.duration;
                tally.add(run.tally);
            }
            Err(error) => drop(failures.insert(seed, error)),
        }
        keep_going || failures.is_empty()
    });
    println!(
        "{passed} seeds passed, from seed {}, in {:.1} virtual hours; {repeated} ran twice with the \
         same trace",
        seeds.start,
        time.as_secs_f64() / 3600.0
    );
    print_counts("Work", tally.events);
    print_counts("Faults injected", tally.faults);
    print_counts("Invariants checked", tally.checks);
    failures.iter().for_each(|(seed, error)| eprintln!("seed {seed} FAILED {error}"));
    match failures.keys().next() {
        Some(seed) => Err(format!("see the trace with `cargo xtask sim --seed {seed}`")),
        None => Ok(()),
    }
}

fn run_one(seed: u64) -> Result<Run, String> {
    let run = play(seeded::scenario(seed), false)?;
    if seed.is_multiple_of(REPEAT_EVERY)
        && play(seeded::scenario(seed), false)?.digest != run.digest
    {
        return Err("because a second run gave another trace".to_owned());
    }
    Ok(run)
}

fn print_counts(title: &str, counts: BTreeMap<impl Display, u64>) {
    println!("\n{title}");
    counts.iter().for_each(|(name, count)| println!("{count:>12}  {name}"));
}
