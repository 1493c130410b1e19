//! The planner's price and time on each case, beside Ray's autoscaler and the best known plan.

use std::{fs, path::Path, process::Command};

use anyhow::{Result, ensure};
use serde_json::Value;

use super::{Bench, heading, number, verdict};
use crate::shell;

pub(super) fn run(bench: &Bench) -> Result<()> {
    let files = fs::read_dir(bench.shared.join("bench/cases"))?.map(|it| Ok(it?.path()));
    let mut files = files.collect::<Result<Vec<_>>>()?;
    files.sort();
    heading(
        "Planner, in dollars an hour",
        &["Case", "Neap", "Best known", "Ray", "Neap's ms", "Ray's ms", "Targets"],
    );
    files.iter().try_for_each(|file| compare(bench, file))
}

fn compare(bench: &Bench, file: &Path) -> Result<()> {
    let name = file.file_stem().unwrap_or_default().to_string_lossy();
    let best = number(&serde_json::from_slice::<Value>(&fs::read(file)?)?["best_known"])?;
    let mut ours = Value::Null;
    let seconds = bench.median(|| {
        let mut benches = Command::new(bench.binaries.join("neap-benches"));
        ours = serde_json::from_slice(&shell::output(benches.arg("planner").arg(file))?)?;
        number(&ours["seconds"])
    })?;
    ensure!(ours["unplaced"] == 0, "{name}: {} requests have no place", ours["unplaced"]);
    let (price, requests) = (number(&ours["price"])?, number(&ours["requests"])?);

    // Ray would not finish the largest cases in any time that is worth waiting.
    let timeout = if requests >= 100_000.0 { "5" } else { "45" };
    let args = ["ray".as_ref(), file.as_os_str(), "--timeout".as_ref(), timeout.as_ref()];
    let ray = bench.peers.run("planner_peers.py", &args)?;
    let (ray_price, ray_seconds) = (ray["price"].as_f64(), number(&ray["seconds"])?);

    let mut targets = vec![verdict(price <= 1.02 * best, "within 2%")];
    targets.extend(ray_price.map(|theirs| verdict(price <= theirs + 1e-6, "no dearer than Ray")));
    if requests >= 100_000.0 {
        targets.push(verdict(seconds < 1.0, "under 1 s"));
    } else if requests >= 10_000.0 {
        targets.push(verdict(100.0 * seconds <= ray_seconds, "100 times faster"));
    }
    let (ray_price, over) =
        ray_price.map_or(("timed out".to_owned(), "over "), |it| (format!("{it:.2}"), ""));
    println!(
        "| {name} | {price:.2} | {best:.2} | {ray_price} | {:.1} | {over}{:.0} | {} |",
        seconds * 1e3,
        ray_seconds * 1e3,
        targets.join("; "),
    );
    Ok(())
}
