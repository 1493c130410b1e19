//! Repository chores, so that a laptop and CI run the same checks.

mod bench;
mod integration;
mod layers;
mod lint;
mod python;
mod shell;
mod sim;
mod wheel;

use clap::Parser;

/// Repository chores.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Chore {
    /// Check the layers, formatting, clippy, licences and Python
    Lint,
    /// Run the tests that need servers, pyarrow or the shared data sets
    Integration(integration::Options),
    /// Run the engine under seeded faults, in virtual time
    Sim(sim::Options),
    /// Measure a release build beside its peers
    Bench(bench::Options),
    /// Build the Python package
    Wheel(wheel::Options),
}

fn main() -> anyhow::Result<()> {
    std::env::set_current_dir(shell::root()?)?;
    match Chore::parse() {
        Chore::Lint => lint::run(),
        Chore::Integration(options) => integration::run(&options),
        Chore::Sim(options) => sim::run(&options),
        Chore::Bench(options) => bench::run(&options),
        Chore::Wheel(options) => wheel::run(&options),
    }
}
