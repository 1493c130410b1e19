//! The same service with its state in a folder, in etcd and in a bucket.

use anyhow::Result;

use super::{Bench, heading, number, verdict};
use crate::integration::{ETCD, ETCDCTL, MINIO, require};

const TASKS: u32 = 100_000;
const NAMES: [(&str, &str); 3] =
    [("folder", "SQLite"), ("etcd", "etcd, three members"), ("bucket", "MinIO, 50 ms a request")];

pub(super) fn run(bench: &Bench) -> Result<()> {
    require(&[ETCD, ETCDCTL, MINIO])?;
    heading(
        "State backends",
        &[
            "State",
            "Function tasks a second",
            "A job of one task, ms",
            "Kill to next dispatch, s",
            "Slowest",
            "Targets",
        ],
    );
    let mut sqlite = 0.0;
    for (backend, name) in NAMES {
        let load = bench.medians(&format!("load {backend} {TASKS}"))?;
        let (rate, latency) = (number(&load["tasks_per_second"])?, number(&load["p50_ms"])?);
        let mut slowest = 0.0_f64;
        let failover = bench.median(|| {
            let seconds = number(&bench.inside(&format!("failover {backend}"))?["seconds"])?;
            slowest = slowest.max(seconds);
            Ok(seconds)
        })?;
        let targets = match backend {
            "etcd" => {
                vec![verdict(rate >= sqlite / 2.0, "half of SQLite"), verdict(slowest < 5.0, "5 s")]
            }
            "bucket" => {
                vec![verdict(rate >= 1000.0, "1,000 tasks"), verdict(slowest < 20.0, "20 s")]
            }
            _ => {
                sqlite = rate;
                Vec::new()
            }
        };
        let targets = targets.join("; ");
        println!(
            "| {name} | {rate:.0} | {latency:.1} | {failover:.2} | {slowest:.2} | {targets} |"
        );
    }

    heading("Requests a second to a bucket", &["Cluster", "Writes", "Reads", "Target"]);
    let figures = bench.inside("requests")?;
    for (phase, name) in
        [("busy", "busy"), ("idle", "idle, with a standby"), ("stopped", "stopped")]
    {
        let (writes, reads) =
            (number(&figures[phase]["writes"])?, number(&figures[phase]["reads"])?);
        let target = match phase {
            "idle" => verdict(writes < 1.0, "under one write"),
            "stopped" => verdict(writes == 0.0, "none"),
            _ => String::new(),
        };
        println!("| {name} | {writes:.2} | {reads:.2} | {target} |");
    }
    Ok(())
}
