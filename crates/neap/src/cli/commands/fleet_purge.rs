//! `neap fleet purge`.

use std::{sync::Arc, time::Duration};

use neap_cloud::{CloudProvider, Machine, MachineState};
use neap_fleet::{Fleet, Timing};
use neap_storage::Storage;
use neap_types::{ClusterName, MachineId};
use serde::Serialize;

use crate::{
    cli::{
        args::Global,
        display::{counted, print, print_json, printable, say},
    },
    cluster::Cluster,
    ec2::{is_controller_machine, with_rented_machines},
    election::{Office, campaign},
    error::{Error, Exit},
    port::Port,
    state::State,
};

/// How long EC2's listing is watched. A machine that it hides for longer ends itself.
const WATCH: Duration = Duration::from_secs(10);

#[derive(Serialize)]
struct Purged {
    ended: Vec<MachineId>,
    records: Records,
}

/// What became of the state's records of the machines.
#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
enum Records {
    Updated,
    LeftToController,
    LeftToNextController,
    Missing,
    Unreadable,
}

pub(in crate::cli) async fn purge(
    global: &Global,
    named: Option<ClusterName>,
) -> Result<Exit, Error> {
    // Ending machines takes no types, so a broken cluster file is not in the way.
    let cluster = global.cluster().unwrap_or_else(|error| {
        say(format_args!(
            "warning: the cluster file is left out: {}",
            printable(&error.to_string())
        ));
        Cluster::plain()
    });
    let (place, opened) = (global.place(), global.open_existing().await);
    let backend = opened.as_ref().ok().and_then(Option::as_ref).map(State::backend).transpose()?;
    let folder = place.folder()?.or(backend.map(|it| it.folder.clone()));
    let local = folder.map(|folder| cluster.provider(&folder, &place)).transpose()?;
    let local = local.map(|local| Arc::new(local) as Arc<dyn CloudProvider>);
    let found =
        with_rented_machines(local.clone(), cluster.ec2.as_ref(), (&place, backend), named).await;
    if let (Err(_), Some(local)) = (&found, &local) {
        // These need not wait for EC2.
        end(&**local, alive(&**local).await?).await?;
    }
    let Some(provider) = found? else {
        let why = opened.err().map_or(format!("there is no state in {place}"), |it| it.to_string());
        return Err(Error::refused(why));
    };
    let is_local = local.is_some_and(|local| Arc::ptr_eq(&local, &provider));
    let timing = timing(&cluster, is_local);
    let purge = async || neap_fleet::purge(&*provider, &timing).await.map_err(Error::failed);
    let purged = match claim(opened).await {
        Ok(Claim::Won(storage, office)) => {
            // The machines come first, so that nothing wrong with the records can keep them alive.
            let fleet = Fleet::builder(storage, provider.clone()).timing(timing.clone());
            let work = async |term| {
                let ended = purge().await?;
                let recorded = async { fleet.take_over(term).await?.end_all().await }.await;
                let records = recorded
                    .map_or_else(|it| unreadable(&Error::failed(it)), |()| Records::Updated);
                Ok::<_, Error>(Purged { ended, records })
            };
            office.briefly(work).await?
        }
        Ok(Claim::ControllerRuns) => {
            let alive = alive(&*provider).await?;
            // Nothing launches once the controller's own machine is gone.
            if alive.iter().any(is_controller_machine) {
                Purged { ended: purge().await?, records: Records::LeftToNextController }
            } else {
                Purged { ended: end(&*provider, alive).await?, records: Records::LeftToController }
            }
        }
        Ok(Claim::NoState) => Purged { ended: purge().await?, records: Records::Missing },
        Err(error) => Purged { ended: purge().await?, records: unreadable(&error) },
    };
    if matches!(purged.records, Records::LeftToController) {
        say(format_args!(
            "warning: a controller is running, and will replace the machines that its jobs or a \
             pool's minimum need: interrupt its command, or use `neap fleet scale POOL 0..0`"
        ));
    }
    if is_local && matches!(purged.records, Records::Missing | Records::Unreadable) {
        say(format_args!(
            "note: no state in {place} tells where its machines are, so only this machine was \
             searched; for those on EC2, give the cluster file as --config"
        ));
    }
    if global.json {
        return print_json(&purged);
    }
    print(|out| writeln!(out, "ended {}", counted(purged.ended.len() as u64, "machine")))
}

fn timing(cluster: &Cluster, is_local: bool) -> Timing {
    if is_local {
        return Timing::local();
    }
    let mut timing = cluster.timing_keys.applied_to(Timing::cloud());
    timing.listing_lag = timing.listing_lag.min(WATCH);
    timing
}

enum Claim {
    /// No command can launch a machine until the office is given up.
    Won(Arc<dyn Storage>, Box<Office>),
    ControllerRuns,
    NoState,
}

async fn claim(opened: Result<Option<State>, Error>) -> Result<Claim, Error> {
    let Some(state) = opened? else { return Ok(Claim::NoState) };
    Ok(match campaign(&state, &Port::default()).await? {
        Some(office) => Claim::Won(state.backend()?.storage.clone(), office.into()),
        None => Claim::ControllerRuns,
    })
}

fn unreadable(error: &Error) -> Records {
    let error = printable(&error.to_string());
    say(format_args!("warning: the machines are gone, but not from the records: {error}"));
    Records::Unreadable
}

async fn alive(provider: &dyn CloudProvider) -> Result<Vec<Machine>, Error> {
    let mut listed = provider.list().await.map_err(Error::failed)?;
    listed.retain(|machine| machine.state != MachineState::Terminated);
    Ok(listed)
}

/// One round only: going on until none is listed would chase the controller's replacements.
async fn end(
    provider: &dyn CloudProvider,
    machines: Vec<Machine>,
) -> Result<Vec<MachineId>, Error> {
    let ids: Vec<_> = machines.into_iter().map(|machine| machine.id).collect();
    provider.terminate(&ids).await.map_err(Error::failed)?;
    Ok(ids)
}
