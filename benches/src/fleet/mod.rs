//! The shipped fleet at scale, on one thread, in a [`World`] that costs little and keeps no history.

mod world;

use std::{fs, sync::Arc, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use neap_fleet::{Fleet, Policy, PoolPolicy, Timing};
use neap_types::Term;
use serde_json::{Value, json};
use tokio::{
    runtime::Builder,
    time::{Instant, sleep},
};

use world::{POOL, Sink, World};

const ROUNDS: usize = 40;
/// How many machines die before each round that has deaths.
const DEATHS: usize = 10;
/// How many machines are launched together, and then ended together.
const WAVE: u32 = 1000;
const PATIENCE: Duration = Duration::from_secs(120);

/// Milliseconds for a pass over busy machines at their pool's maximum, while more work waits.
pub(crate) fn pass(machines: u32) -> Result<Value> {
    on_one_thread(async move || {
        let (world, fleet) = start().await?;
        resize(&world, &fleet, machines).await?;
        let mut medians = Vec::new();
        for deaths in [0, DEATHS] {
            let mut slowest = Vec::new();
            for _ in 0..ROUNDS {
                world.take_passes();
                world.disturb(deaths);
                settle(&world, &fleet, machines).await?;
                slowest.push(world.take_passes().into_iter().max().context("no pass was made")?);
            }
            slowest.sort();
            medians.push(slowest[ROUNDS / 2].as_secs_f64() * 1000.0);
        }
        Ok(json!({ "steady": medians[0], "replacing": medians[1] }))
    })
}

/// Resident MiB after a tenth of the machines have been launched and ended, and after all have.
pub(crate) fn churn(machines: u64) -> Result<Value> {
    on_one_thread(async move || {
        let ((world, fleet), began) = (start().await?, Instant::now());
        let mut resident = Vec::new();
        for goal in [machines / 10, machines] {
            while world.launched() < goal {
                resize(&world, &fleet, WAVE).await?;
                resize(&world, &fleet, 0).await?;
                world.take_passes();
            }
            resident.push(resident_mebibytes()?);
        }
        let (launched, seconds) = (world.launched(), began.elapsed().as_secs_f64());
        Ok(json!({
            "tenth": resident[0], "end": resident[1], "launched": launched, "seconds": seconds,
        }))
    })
}

/// With one thread, nothing of a pass can hide on another core.
fn on_one_thread(measure: impl AsyncFnOnce() -> Result<Value>) -> Result<Value> {
    tokio::task::block_in_place(|| {
        Builder::new_current_thread().enable_time().build()?.block_on(measure())
    })
}

async fn start() -> Result<(Arc<World>, Fleet)> {
    let mut timing = Timing::local();
    (timing.pass_gap, timing.rejoin_grace) = (Duration::ZERO, Duration::ZERO);
    let world = Arc::new(World::new());
    let fleet =
        Fleet::builder(Arc::new(Sink), world.clone()).timing(timing).workload(world.clone());
    Ok((world, fleet.take_over(Term(1)).await?))
}

async fn resize(world: &World, fleet: &Fleet, machines: u32) -> Result<()> {
    fleet.set_policy(Policy::new([PoolPolicy::new(POOL.into()).max(machines)]));
    // Busy machines would drain for as long as their endless tasks last.
    world.set_busy(machines > 0);
    settle(world, fleet, machines).await
}

async fn settle(world: &World, fleet: &Fleet, machines: u32) -> Result<()> {
    let began = Instant::now();
    loop {
        sleep(Duration::from_millis(1)).await;
        let status = fleet.status();
        if [status.starting, status.running, status.stopping] == [0, machines, 0]
            && world.is_settled_at(machines)
        {
            return Ok(());
        }
        ensure!(began.elapsed() < PATIENCE, "the fleet does not reach {machines}: {status:?}");
    }
}

fn resident_mebibytes() -> Result<f64> {
    let status = fs::read_to_string("/proc/self/status").context("this measurement needs Linux")?;
    match status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.strip_suffix("kB")) {
        Some(kibibytes) => Ok(kibibytes.trim().parse::<f64>()? / 1024.0),
        None => bail!("/proc/self/status has no VmRSS"),
    }
}
