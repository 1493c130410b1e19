//! Runs the shipped controller and workers against the memory backend, in virtual time.
//!
//! A [`scenario`] says what to run and what goes wrong, a [`world`] plays it, and the [`oracle`]
//! compares every step with the truth.

mod campaign;
mod dice;
mod economy;
mod oracle;
mod recorder;
mod runtime;
mod scenario;
mod seeded;
mod world;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Runs Neap's engine under seeded faults, in virtual time.
#[derive(Parser)]
#[command(args_conflicts_with_subcommands = true)]
struct Arguments {
    /// How many seeds to run
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u64).range(1..))]
    seeds: u64,
    /// The first of them
    #[arg(long, default_value_t = 0)]
    from: u64,
    /// Run only this seed, and print its trace
    #[arg(long, conflicts_with_all = ["seeds", "from"])]
    seed: Option<u64>,
    /// Go on after a seed has failed
    #[arg(long)]
    keep_going: bool,
    #[command(subcommand)]
    mode: Option<Mode>,
}

#[derive(Subcommand)]
enum Mode {
    /// Print what the scaling spends beside the plain rule and the ideal, as JSON
    Economy(economy::Options),
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let outcome = runtime::prepare().and_then(|()| match (&arguments.mode, arguments.seed) {
        (Some(Mode::Economy(options)), _) => economy::run(options),
        (None, Some(seed)) => campaign::trace(seed),
        (None, None) => {
            let Arguments { from, seeds, keep_going, .. } = arguments;
            campaign::run(from..from.saturating_add(seeds), keep_going)
        }
    });
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
