//! Whole jobs, from a new process to its exit, beside Ray and Dask.

use std::{path::Path, process::Command, time::Instant};

use anyhow::{Result, ensure};
use serde_json::Value;

use super::{Bench, heading, number, verdict};
use crate::shell;

pub(super) const FLIGHTS: u64 = 336_776;
pub(super) const COLUMNS: [&str; 4] = ["System", "Seconds", "Times Neap's", "Target"];

/// Neap's figure is that of its whole process, so it includes ending the worker. The peers' do not.
pub(super) fn cold_start(bench: &Bench) -> Result<()> {
    let ours = bench.median(|| {
        timed(bench, "/tasks/succeeded", 1, |neap| {
            neap.args(["run", "--count", "1", "--workers", "0..2", "--", "true"]);
        })
    })?;
    let (dask, ray) = (peer(bench, "dask", "cold-start")?, peer(bench, "ray", "cold-start")?);
    heading("From a new process to the first result", &COLUMNS);
    println!(
        "| Neap | {ours:.3} | | {} |",
        verdict(dask.1 >= 5.0 * ours, "5 times sooner than Dask")
    );
    print_peers(ours, [dask, ray]);
    Ok(())
}

pub(super) fn map(bench: &Bench) -> Result<()> {
    let script = add_speed(bench)?;
    let ours = bench.median(|| {
        timed(bench, "/rows/written", FLIGHTS, |neap| {
            map_args(neap, &bench.flights(), "arrow", &script)
        })
    })?;
    let (dask, ray) = (peer(bench, "dask", "map")?, peer(bench, "ray", "map")?);
    heading("Adding a column to the flights with pyarrow", &COLUMNS);
    let is_met = dask.1.min(ray.1) >= 3.0 * ours;
    println!("| Neap | {ours:.3} | | {} |", verdict(is_met, "3 times faster than the faster"));
    print_peers(ours, [dask, ray]);
    Ok(())
}

/// The example script, under the same Python and pyarrow as the peers.
pub(super) fn add_speed(bench: &Bench) -> Result<Vec<String>> {
    let script = shell::root()?.join("examples/add-column/add_speed.py");
    Ok([&bench.peers.python, &script].map(|path| path.display().to_string()).into())
}

pub(super) fn map_args(neap: &mut Command, input: &Path, format: &str, command: &[String]) {
    neap.arg("map").arg(input).args([
        "--out",
        "out",
        "--workers",
        "0..2",
        "--format",
        format,
        "--",
    ]);
    neap.args(command);
}

/// Runs a job on a new state, and checks one count of its result.
pub(super) fn timed(
    bench: &Bench,
    count: &str,
    expected: u64,
    args: impl Fn(&mut Command),
) -> Result<f64> {
    let folder = tempfile::tempdir()?;
    let mut neap = bench.neap(folder.path());
    args(&mut neap);
    let start = Instant::now();
    let output = neap.output()?;
    let seconds = start.elapsed().as_secs_f64();
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let status: Value = serde_json::from_slice(&output.stdout)?;
    ensure!(status.pointer(count) == Some(&expected.into()), "a wrong result: {status}");
    Ok(seconds)
}

pub(super) fn peer(bench: &Bench, name: &str, measure: &str) -> Result<(String, f64)> {
    let (name, figures) = bench.peer(name, measure)?;
    Ok((name, number(&figures["seconds"])?))
}

pub(super) fn print_peers(ours: f64, peers: impl IntoIterator<Item = (String, f64)>) {
    for (name, seconds) in peers {
        println!("| {name} | {seconds:.3} | {:.2} | |", seconds / ours);
    }
}
