//! What each machine runs: it counts primes on its own disk, and reports to nobody.

use std::{
    env, fs,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use neap_cloud::MACHINE_DIR_VARIABLE;
use neap_coordination::Coordinator;
use neap_fleet::Timing;
use neap_local::LocalCoordinator;
use tokio::time::{Instant, sleep};

use crate::CLUSTER;

const BATCH: u64 = 1000;

/// Ends by itself once the cluster has had no leader for long, so that no machine is left for good.
pub(crate) async fn run(folder: &Path) -> Result<()> {
    let disk = env::var_os(MACHINE_DIR_VARIABLE).context("only the fleet starts a worker")?;
    let tally = PathBuf::from(disk).join("primes");
    let coordinator = LocalCoordinator::open(folder)?;
    let (mut below, mut primes, mut last_led) = (0, 0, Instant::now());
    while last_led.elapsed() < Timing::local().alone_limit {
        primes += (below..below + BATCH).filter(|&n| is_prime(n)).count();
        below += BATCH;
        fs::write(&tally, format!("{primes} primes below {below}\n"))?;
        if let Ok(Some(_)) = coordinator.leader(&CLUSTER.into()).await {
            last_led = Instant::now();
        }
        sleep(Duration::from_millis(100)).await;
    }
    Ok(())
}

fn is_prime(n: u64) -> bool {
    n >= 2 && (2..=n.isqrt()).all(|divisor| !n.is_multiple_of(divisor))
}
