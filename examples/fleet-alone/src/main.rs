//! Neap's fleet manager on its own: two candidates keep a number of prime counters running.
//!
//! `cargo run -p fleet-alone` starts three machines, loses one, hands the lead over, goes down to
//! one and ends it. Each machine is this program again, as a [`worker`].

mod worker;

use std::{collections::BTreeSet, env, path::Path, sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow, bail};
use neap_cloud::{CloudProvider, MachineState, Offering};
use neap_fleet::{ElectedFleet, Timing, purge};
use neap_local::{LocalCoordinator, LocalProvider, LocalStorage};
use neap_types::{MachineId, Money, Resources};
use tokio::time::{sleep, timeout};

const CLUSTER: &str = "primes";
const POOL: &str = "counters";
const PATIENCE: Duration = Duration::from_secs(60);

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    match &env::args_os().skip(1).collect::<Vec<_>>()[..] {
        [] => manage().await,
        [role, folder] if role == "worker" => worker::run(folder.as_ref()).await,
        _ => bail!("fleet-alone takes no arguments"),
    }
}

async fn manage() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let offerings = vec![Offering::new(POOL, "small", Resources::cpus(1), Money::ZERO)];
    let args = vec!["worker".into(), folder.path().into()];
    let provider = LocalProvider::new(folder.path(), offerings, env::current_exe()?, args);
    let outcome = tokio::select! {
        biased;
        _ = tokio::signal::ctrl_c() => Err(anyhow!("interrupted")),
        outcome = tour(folder.path(), &provider) => outcome,
    };
    if outcome.is_err() {
        // Machines outlive their fleet, so that another leader can take them over.
        purge(&provider, &Timing::local()).await?;
    }
    outcome
}

/// In real use each candidate is a process of its own.
fn candidate(folder: &Path, provider: &LocalProvider) -> Result<ElectedFleet> {
    let storage = Arc::new(LocalStorage::open(folder)?);
    let coordinator = Arc::new(LocalCoordinator::open(folder)?);
    Ok(ElectedFleet::builder(storage, coordinator, Arc::new(provider.clone()))
        .cluster(CLUSTER.into())
        .timing(Timing::local())
        .target(POOL.into(), 3)
        .start()?)
}

async fn tour(folder: &Path, provider: &LocalProvider) -> Result<()> {
    let mut watch = Watch { provider, alive: BTreeSet::new() };
    let first = candidate(folder, provider)?;
    println!("the first candidate leads in term {}, with a target of 3", first.leading().await);
    let second = candidate(folder, provider)?;
    watch.until(&first, 3).await?;

    println!("a machine dies");
    let victim = watch.alive.first().context("no machine runs")?.clone();
    provider.terminate(&[victim]).await?;
    watch.until(&first, 3).await?;

    first.hand_over().await;
    println!("the second candidate leads in term {}", second.leading().await);
    watch.until(&second, 3).await?;

    println!("the target drops to 1");
    second.set_target(POOL.into(), 1)?;
    watch.until(&second, 1).await?;

    println!("the fleet ends");
    second.end_all().await?;
    watch.until(&second, 0).await?;
    second.hand_over().await;
    Ok(())
}

/// Prints machines as they come and go.
struct Watch<'a> {
    provider: &'a LocalProvider,
    alive: BTreeSet<MachineId>,
}

impl Watch<'_> {
    /// Returns once the provider and the fleet agree that `count` machines run.
    async fn until(&mut self, fleet: &ElectedFleet, count: usize) -> Result<()> {
        let settled = async {
            while self.look().await? != count || fleet.status().fleet.running as usize != count {
                sleep(Duration::from_millis(20)).await;
            }
            Ok(())
        };
        let stuck = || format!("the fleet does not reach {count} machines: {:?}", fleet.status());
        timeout(PATIENCE, settled).await.with_context(stuck)?
    }

    async fn look(&mut self) -> Result<usize> {
        let listing = self.provider.list().await?.into_iter();
        let alive = listing.filter(|it| it.state == MachineState::Alive).map(|it| it.id).collect();
        self.alive.difference(&alive).for_each(|id| println!("  - {id}"));
        alive.difference(&self.alive).for_each(|id| println!("  + {id}"));
        self.alive = alive;
        Ok(self.alive.len())
    }
}
