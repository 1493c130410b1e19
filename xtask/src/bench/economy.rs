//! What the scaling spends and how long it takes, in the simulator.

use anyhow::Result;
use serde_json::Value;

use super::{heading, number, verdict};
use crate::{shell, sim::simulator};

pub(super) fn run() -> Result<()> {
    let rows: Vec<Value> =
        serde_json::from_slice(&shell::output(simulator("release").arg("economy"))?)?;
    heading(
        "Money and time in the simulator, with 60 s boots",
        &["Work", "Ideal", "Spent", "Time", "Plain rule spent", "Plain rule time", "Targets"],
    );
    for row in rows {
        let (name, ideal) = (row["workload"].as_str().unwrap_or_default(), number(&row["ideal"])?);
        let figures =
            |rule: &str| anyhow::Ok((number(&row[rule]["spent"])?, number(&row[rule]["seconds"])?));
        let ((spent, time), (plain_spent, plain_time)) = (figures("neap")?, figures("plain")?);
        let (cost, delay) = (spent / ideal, time / plain_time);
        let targets =
            [verdict(cost <= 1.15, "1.15 x ideal"), verdict(delay <= 1.25, "1.25 x plain")];
        // The targets are for jobs of an hour.
        let targets = if name == "tiny" { String::new() } else { targets.join(", ") };
        println!(
            "| {name} | {ideal:.3} | {spent:.3} ({cost:.2} x) | {time:.0} s ({delay:.2} x) \
             | {plain_spent:.3} ({:.2} x) | {plain_time:.0} s | {targets} |",
            plain_spent / ideal
        );
    }
    Ok(())
}
