//! The time of a reconcile pass over a large fleet, and its memory over a long life.

use anyhow::Result;

use super::{Bench, heading, number, verdict};

/// The allocator's own drift. A leak of four bytes a machine would exceed it.
const GROWTH_MEBIBYTES_MAX: f64 = 3.0;

pub(super) fn run(bench: &Bench) -> Result<()> {
    heading("A reconcile pass over 10,000 machines", &["Pass", "Milliseconds", "Target"]);
    let figures = bench.inside("fleet-pass 10000")?;
    for (pass, key) in [("steady", "steady"), ("slowest while 10 are replaced", "replacing")] {
        let millis = number(&figures[key])?;
        println!("| {pass} | {millis:.1} | {} |", verdict(millis < 50.0, "under 50"));
    }

    let columns = ["Launched and ended", "Seconds", "MiB at a tenth", "MiB at the end", "Target"];
    heading("The fleet's resident memory", &columns);
    let figures = bench.inside("fleet-churn 1000000")?;
    let (launched, seconds) = (number(&figures["launched"])?, number(&figures["seconds"])?);
    let (tenth, end) = (number(&figures["tenth"])?, number(&figures["end"])?);
    let target = verdict(end - tenth <= GROWTH_MEBIBYTES_MAX, "flat");
    println!("| {launched} | {seconds:.0} | {tenth:.1} | {end:.1} | {target} |");
    Ok(())
}
