//! The measurements that `cargo xtask bench` takes inside a process. Each prints one line of JSON.

mod fleet;
mod journal;
mod planner;

use clap::Parser;

#[derive(Parser)]
enum Measurement {
    /// The time of a reconcile pass over so many machines
    FleetPass { machines: u32 },
    /// The fleet's memory while so many machines are launched and ended
    FleetChurn { machines: u64 },
    /// Events and commits a second on SQLite
    Journal { writers: u32 },
    /// The price of the plan for a case file, and the time that it takes
    Planner { case: std::path::PathBuf },
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let figures = match Measurement::parse() {
        Measurement::FleetPass { machines } => fleet::pass(machines)?,
        Measurement::FleetChurn { machines } => fleet::churn(machines)?,
        Measurement::Planner { case } => planner::measure(&case)?,
        Measurement::Journal { writers } => journal::measure(writers).await?,
    };
    println!("{figures}");
    Ok(())
}
