//! `cargo xtask sim`: the engine under seeded faults, in virtual time.

use std::process::Command;

use anyhow::Result;
use clap::Args;

use crate::shell::{self, command};

#[derive(Args)]
pub(crate) struct Options {
    /// How many seeds to run
    #[arg(long, default_value_t = 1000)]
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
    /// Use a debug build, which is quicker to make and slower to run
    #[arg(long)]
    debug: bool,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let Options { seeds, from, seed, keep_going, debug } = *options;
    let mut simulator = simulator(if debug { "dev" } else { "release" });
    match seed {
        Some(seed) => simulator.arg(format!("--seed={seed}")),
        None => simulator.args([format!("--seeds={seeds}"), format!("--from={from}")]),
    };
    shell::run(simulator.args(keep_going.then_some("--keep-going")))
}

/// Builds `neap-sim` and runs it, with whatever arguments are added.
pub(crate) fn simulator(profile: &str) -> Command {
    command(&format!("cargo run --profile {profile} --bin neap-sim --features sim --"))
}
