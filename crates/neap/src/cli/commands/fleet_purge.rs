//! `neap fleet purge`.

use std::{sync::Arc, time::Duration};

use neap_cloud::{CloudProvider, MachineState};
use neap_fleet::Fleet;
use neap_local::LocalProvider;
use neap_types::{MachineId, describe};
use serde::Serialize;
use tokio::time::{Instant, sleep};

use crate::cli::{
    Error, Exit,
    args::Global,
    cluster::Cluster,
    display::{counted, print, print_json, printable, say},
    election::campaign,
    state::{self, State},
};

const LISTING_GAP: Duration = Duration::from_millis(20);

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
    Missing,
    Unreadable,
}

pub(in crate::cli) async fn purge(global: &Global) -> Result<Exit, Error> {
    // Ending machines takes no types, so a broken cluster file is not in the way.
    let cluster = Cluster::plain();
    let provider = Arc::new(cluster.provider(&state::locate(&global.state)?)?);
    // The machines come first, since whatever is wrong with the state must not keep them alive.
    let ended = end_machines(&provider, cluster.timing().end_timeout).await?;
    let records = update_records(global, &cluster, provider).await.unwrap_or_else(|error| {
        let error = printable(&error.to_string());
        say(format_args!("warning: the machines are gone, but not from the records: {error}"));
        Records::Unreadable
    });
    if matches!(records, Records::LeftToController) {
        say(format_args!(
            "warning: a controller is running, and will replace the machines that its jobs or a \
             pool's minimum need: interrupt its command, or use `neap fleet scale POOL 0..0`"
        ));
    }
    if global.json {
        return print_json(&Purged { ended, records });
    }
    print(|out| writeln!(out, "ended {}", counted(ended.len() as u64, "machine")))
}

/// Ends those that are alive now, and returns once a listing shows none of them.
async fn end_machines(provider: &LocalProvider, limit: Duration) -> Result<Vec<MachineId>, Error> {
    let alive = async || {
        let listed = provider.list().await.map_err(Error::failed)?.into_iter();
        let alive = listed.filter(|machine| machine.state != MachineState::Terminated);
        Ok::<Vec<_>, Error>(alive.map(|machine| machine.id).collect())
    };
    let (doomed, deadline) = (alive().await?, Instant::now() + limit);
    let mut left = doomed.clone();
    while !left.is_empty() {
        let outcome = provider.terminate(&left).await;
        let listed = alive().await?;
        left.retain(|machine| listed.contains(machine));
        match left.first() {
            Some(first) if Instant::now() >= deadline => {
                let why = outcome.map_or_else(|error| describe(&error), |()| "still listed".into());
                let count = counted(left.len() as u64, "machine");
                return Err(Error::failure(format!("cannot end {count}, such as {first}: {why}")));
            }
            Some(_) => sleep(LISTING_GAP).await,
            None => {}
        }
    }
    Ok(doomed)
}

async fn update_records(
    global: &Global,
    cluster: &Cluster,
    provider: Arc<LocalProvider>,
) -> Result<Records, Error> {
    let Some(state) = State::open_existing(&global.state)? else { return Ok(Records::Missing) };
    let Some(office) = campaign(&state).await? else { return Ok(Records::LeftToController) };
    let fleet = Fleet::builder(state.storage.clone(), provider).timing(cluster.timing());
    let end_all = async |term| fleet.take_over(term).await?.end_all().await;
    office.briefly(end_all).await.map_err(Error::failed)?;
    Ok(Records::Updated)
}
