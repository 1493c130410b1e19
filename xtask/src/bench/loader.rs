//! The loader beside its peers on three data sets, and on a store with latency.

use std::{
    ffi::OsStr,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};
use serde_json::Value;

use super::{Bench, heading, number, verdict};
use crate::shell;

const SCRIPT: &str = "loader_peers.py";
const DELAY_MS: u32 = 50;
/// The quick ones take turns with Neap, so that a slow spell of the machine hits all alike.
pub(super) const QUICK_PEERS: [&str; 2] = ["polars", "pyarrow"];
/// They take up to minutes for an epoch, and are run once.
const SLOW_PEERS: [&str; 2] = ["datasets", "ray"];

/// Each with its shuffle buffer, and the target over the best peer.
pub(super) const SETS: [(&str, u32, f64); 3] =
    [("narrow", 100_000, 2.0), ("text", 100_000, 1.5), ("tensor", 20_000, 1.1)];

/// Makes the data sets, unless that has been done.
pub(super) fn data(bench: &Bench, scale: &str) -> Result<PathBuf> {
    let folder = shell::cache()?.join("loader-data").join(scale);
    if !folder.join("_made").exists() {
        let mut make = Command::new(&bench.peers.python);
        make.arg(bench.shared.join("bench").join(SCRIPT)).arg("make").arg(&folder);
        shell::run(make.args(["--scale", scale]))?;
        fs::write(folder.join("_made"), "")?;
    }
    Ok(folder)
}

fn ours(bench: &Bench, folder: &Path, shuffle_rows: u32, delay_ms: u32) -> Result<Value> {
    let mut benches = Command::new(bench.binaries.join("neap-benches"));
    benches.arg("epochs").args([shuffle_rows, delay_ms].map(|it| it.to_string())).arg(folder);
    Ok(serde_json::from_slice(&shell::output(&mut benches)?)?)
}

pub(super) fn theirs(bench: &Bench, peer: &str, folder: &Path, epochs: &str) -> Result<Value> {
    let [run, peer, flag, epochs] = ["run", peer, "--epochs", epochs].map(OsStr::new);
    bench.peers.run(SCRIPT, &[run, peer, folder.as_os_str(), flag, epochs])
}

pub(super) fn median(runs: &[Value], key: &str) -> Result<f64> {
    let mut figures = runs.iter().map(|run| number(&run[key])).collect::<Result<Vec<_>>>()?;
    figures.sort_by(f64::total_cmp);
    Ok(figures[figures.len() / 2])
}

pub(super) fn peers(bench: &Bench) -> Result<()> {
    let data = data(bench, "1")?;
    heading(
        "Shuffled batches of 256",
        &[
            "Data",
            "Loader",
            "Thousand rows a second",
            "Peak MiB",
            "Neap's speed over it",
            "Targets",
        ],
    );
    for (name, shuffle_rows, target) in SETS {
        let (folder, mut own) = (data.join(name), Vec::new());
        let mut peers = QUICK_PEERS.map(|_| Vec::new()).to_vec();
        for _ in 0..bench.repeat {
            own.push(ours(bench, &folder, shuffle_rows, 0)?);
            for (peer, runs) in QUICK_PEERS.iter().zip(&mut peers) {
                runs.push(theirs(bench, peer, &folder, "3")?);
            }
        }
        for peer in SLOW_PEERS {
            peers.push(vec![theirs(bench, peer, &folder, "1")?]);
        }
        let figures = |runs: &[_]| {
            anyhow::Ok((median(runs, "rows_per_second")?, median(runs, "peak_rss_mib")?))
        };
        let (rate, peak) = figures(&own)?;
        println!("| {name} | Neap | {:.0} | {peak:.0} | | |", rate / 1e3);
        let rates = peers.iter().map(|runs| median(runs, "rows_per_second"));
        let best = rates.collect::<Result<Vec<_>>>()?.into_iter().fold(0.0, f64::max);
        for runs in &peers {
            let (their_rate, their_peak) = figures(runs)?;
            let their_peak = their_peak + median(runs, "children_rss_mib")?;
            let [peer, version] =
                ["peer", "version"].map(|key| runs[0][key].as_str().unwrap_or_default());
            let (ratio, mut targets) = (rate / their_rate, Vec::new());
            if their_rate == best {
                targets.push(verdict(ratio >= target, &format!("{target} times")));
                targets.push(verdict(peak < their_peak, "less memory"));
            }
            targets.extend((peer == "ray").then(|| verdict(ratio > 10.0, "10 times")));
            let (their_rate, targets) = (their_rate / 1e3, targets.join("; "));
            println!(
                "| {name} | {peer} {version} | {their_rate:.0} | {their_peak:.0} | {ratio:.2} | {targets} |"
            );
        }
    }
    Ok(())
}

pub(super) fn at_scale(bench: &Bench) -> Result<()> {
    let (small, large) = (data(bench, "1")?, data(bench, "10")?);
    heading(
        "The loader on ten times the data",
        &[
            "Data",
            "Peak MiB at once",
            "Peak MiB",
            "Seconds",
            "Thousand rows a second",
            "The same with 50 ms",
            "Peak MiB with 50 ms",
            "Targets",
        ],
    );
    for (name, shuffle_rows, _) in SETS {
        let mut runs = [Vec::new(), Vec::new(), Vec::new()];
        for _ in 0..bench.repeat {
            for (runs, (data, delay)) in
                runs.iter_mut().zip([(&small, 0), (&large, 0), (&large, DELAY_MS)])
            {
                runs.push(ours(bench, &data.join(name), shuffle_rows, delay)?);
            }
        }
        let medians = |key| runs.iter().map(|runs| median(runs, key)).collect::<Result<Vec<_>>>();
        let (peaks, seconds) = (medians("peak_rss_mib")?, medians("seconds")?);
        let rates = medians("rows_per_second_after_first")?;
        let share = rates[2] / rates[1];
        println!(
            "| {name} | {:.0} | {:.0} | {:.1} | {:.0} | {:.0} ({:.0}%) | {:.0} | {}; {} |",
            peaks[0],
            peaks[1],
            seconds[1],
            rates[1] / 1e3,
            rates[2] / 1e3,
            share * 100.0,
            peaks[2],
            verdict(peaks[1] <= 1.15 * peaks[0], "the same memory, within 15%"),
            verdict(share >= 0.8, "80%"),
        );
    }
    Ok(())
}

pub(super) fn small_files(bench: &Bench) -> Result<()> {
    heading(
        "Seconds to the first batch of 10,000 files, with 50 ms a request",
        &["Shuffle", "Listing", "First batch", "After the listing, with a schema", "Targets"],
    );
    for shuffle_rows in [0, 20_000, 100_000] {
        let figures = bench.medians(&format!("small-files 10000 {shuffle_rows} {DELAY_MS}"))?;
        let figure = |key| figures[key].as_f64().context("a figure is missing");
        let (listing, first, given) =
            (figure("listing")?, figure("first")?, figure("first_with_schema")?);
        let targets = [verdict(first <= 10.0, "10 s"), verdict(given <= 1.0, "1 s")].join("; ");
        println!("| {shuffle_rows} | {listing:.2} | {first:.2} | {given:.2} | {targets} |");
    }
    Ok(())
}
