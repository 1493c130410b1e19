//! `neap fleet list`.

use std::{
    io::{self, Write},
    sync::Arc,
    time::Duration,
};

use neap_cloud::{CloudProvider, Machine, MachineState};
use neap_controller::Stored;
use neap_protocol::{FleetView, MachineView, Manage, Managed, PoolView, WorkerStatus};
use neap_types::{Clock, Money, describe};
use serde::Serialize;

use super::warn_of_another_cluster;
use crate::{
    cli::{
        args::Global,
        display::{
            counted, length_of_time,
            money::{ESTIMATE, amount},
            print, print_json, printable, table,
        },
    },
    cluster::Cluster,
    ec2::{is_controller_machine, with_rented_machines},
    error::{Error, Exit},
    state::State,
};

#[derive(Serialize)]
struct Listing {
    /// Whether a running controller has answered.
    controller: bool,
    #[serde(flatten)]
    fleet: FleetView,
}

pub(in crate::cli) async fn list(global: &Global, all: bool) -> Result<Exit, Error> {
    let cluster = global.cluster()?;
    let state = global.open_existing().await?;
    let mut live = None;
    if let Some(state) = &state {
        live = state.inquire(|api| async move { api.manage(Manage::ListFleet).await }).await?;
        if live.is_some() && global.config().is_some() {
            warn_of_another_cluster(state, &cluster).await;
        }
    }
    let listing = match live {
        Some(Managed::Fleet(fleet)) => Listing { controller: true, fleet },
        _ => Listing { controller: false, fleet: unattended(global, state, &cluster).await? },
    };
    if global.json { print_json(&listing) } else { print(|out| show(out, &listing, all)) }
}

/// The records, which nobody keeps up to date, held against the provider's listing.
async fn unattended(
    global: &Global,
    state: Option<State>,
    cluster: &Cluster,
) -> Result<FleetView, Error> {
    let (pools, now) = (&cluster.pools, Clock::system().now());
    let mut fleet = match &state {
        Some(state) => state
            .backend()?
            .stored()
            .fleet(pools, &cluster.offerings, now)
            .await
            .map_err(Error::failed)?,
        None => Stored::empty_fleet(pools),
    };
    let place = global.place();
    let backend = state.as_ref().and_then(|state| state.backend.as_ref());
    let folder = backend.map(|it| it.folder.clone()).or(place.folder()?);
    let local = folder.map(|folder| cluster.provider(&folder, &place)).transpose()?;
    let local = local.map(|local| Arc::new(local) as Arc<dyn CloudProvider>);
    let listed =
        match with_rented_machines(local, cluster.ec2.as_ref(), (&place, backend), None).await {
            Ok(Some(provider)) => provider.list().await.map_err(|error| describe(&error)),
            Ok(None) => return Ok(fleet),
            Err(error) => Err(error.to_string()),
        };
    match listed {
        Ok(listed) => correct(&mut fleet, listed, cluster),
        Err(why) => fleet.problem = Some(format!("cannot list machines: {why}")),
    }
    let is_one_coming = fleet.machines.iter().any(|machine| machine.reason == COMING);
    if !fleet.machines.is_empty() && fleet.problem.is_none() && !is_one_coming {
        let problem = "no controller answers for these machines: they end themselves after \
            `alone_limit`, and `neap fleet purge` ends them now";
        fleet.problem = Some(problem.into());
    }
    Ok(fleet)
}

const COMING: &str = "it is booting to be the controller";

fn correct(fleet: &mut FleetView, mut listed: Vec<Machine>, cluster: &Cluster) {
    listed.retain(|machine| machine.state != MachineState::Terminated);
    for mut recorded in std::mem::take(&mut fleet.machines) {
        match listed.iter().position(|it| Some(&it.id) == recorded.machine.as_ref()) {
            Some(position) => {
                listed.remove(position);
                fleet.machines.push(recorded);
            }
            None => {
                if recorded.log.is_none() {
                    recorded.reason =
                        format!("the records say {}, but it is not up", recorded.status);
                }
                (recorded.status, recorded.age_seconds) = ("gone".into(), None);
                fleet.ended.push(recorded);
            }
        }
    }
    fleet.machines.extend(listed.into_iter().map(|machine| {
        let offering = cluster.offerings.iter().find(|it| it.id == machine.offering);
        let is_controller = is_controller_machine(&machine);
        let mut names = machine.offering.as_str().split('/');
        MachineView {
            instance: None,
            machine: Some(machine.id),
            pool: names.next().map(Into::into),
            machine_type: names.next().map(Into::into),
            status: "unrecorded".into(),
            reason: if is_controller { COMING } else { "it is up, and has no record" }.into(),
            log: None,
            price_per_hour: offering.map_or(Money::ZERO, |it| it.price),
            spent: Money::ZERO,
            started: None,
            age_seconds: None,
        }
    }));
    fleet.price_per_hour = fleet.machines.iter().map(|machine| machine.price_per_hour).sum();
}

fn show(out: &mut dyn Write, Listing { fleet, .. }: &Listing, all: bool) -> io::Result<()> {
    let shown: Vec<_> = fleet.ended.iter().filter(|_| all).chain(&fleet.machines).collect();
    if !shown.is_empty() {
        let headings = ["MACHINE", "POOL", "TYPE", "STATUS", "PRICE/H", "SPENT", "AGE", "REASON"];
        writeln!(out, "{}\n", table(headings, shown.into_iter().map(machine_line)))?;
    }
    // A launched worker that is well says nothing that its machine's line does not.
    let is_notable = |worker: &&WorkerStatus| worker.machine.is_none() || worker.status != "ready";
    let workers: Vec<_> = fleet.workers.iter().filter(is_notable).collect();
    if !workers.is_empty() {
        let headings = ["WORKER", "MACHINE", "STATUS", "TASKS", "RESOURCES"];
        writeln!(out, "{}\n", table(headings, workers.into_iter().map(worker_line)))?;
    }
    if !fleet.pools.is_empty() {
        let pools = fleet.pools.iter().map(|pool| pool_line(pool, &fleet.machines));
        writeln!(out, "{}\n", table(["POOL", "MACHINES", "SIZE", "PRICE/H", "CAP/H"], pools))?;
    }
    write!(out, "{}", counted(fleet.machines.len() as u64, "machine"))?;
    if fleet.price_per_hour + fleet.spent > Money::ZERO {
        let (price, spent) = (amount(fleet.price_per_hour), amount(fleet.spent));
        write!(out, " at {price} an hour; {spent} spent in all, {ESTIMATE}")?;
    }
    match fleet.workers.iter().filter(|worker| worker.machine.is_none()).count() {
        0 => writeln!(out)?,
        by_hand => writeln!(out, "; {} started by hand", counted(by_hand as u64, "worker"))?,
    }
    show_failed_boot(out, fleet)?;
    fleet.unmet.iter().try_for_each(|unmet| writeln!(out, "no machine: {unmet}"))?;
    fleet.problem.iter().try_for_each(|problem| writeln!(out, "problem: {}", printable(problem)))
}

/// Only the newest, since machines as a rule fail alike.
fn show_failed_boot(out: &mut dyn Write, fleet: &FleetView) -> io::Result<()> {
    let failed = fleet.ended.iter().chain(&fleet.machines).filter(|it| it.log.is_some());
    let Some(MachineView { machine: Some(machine), reason, log: Some(log), .. }) =
        failed.max_by_key(|it| it.instance)
    else {
        return Ok(());
    };
    writeln!(out, "{machine} failed to boot: {}", printable(reason))?;
    printable(log).lines().try_for_each(|line| writeln!(out, "    {line}"))
}

fn machine_line(machine: &MachineView) -> [String; 8] {
    let or_dash = |text: Option<String>| text.unwrap_or("-".into());
    let age = machine.age_seconds.and_then(|it| Duration::try_from_secs_f64(it).ok());
    [
        or_dash(machine.machine.as_ref().map(ToString::to_string)),
        or_dash(machine.pool.as_ref().map(ToString::to_string)),
        or_dash(machine.machine_type.clone()),
        machine.status.clone(),
        amount(machine.price_per_hour),
        amount(machine.spent),
        or_dash(age.map(length_of_time)),
        machine.reason.clone(),
    ]
}

fn worker_line(worker: &WorkerStatus) -> [String; 5] {
    [
        worker.worker.to_string(),
        worker.machine.as_ref().map_or("by-hand".into(), ToString::to_string),
        worker.status.clone(),
        worker.running.to_string(),
        worker.resources.to_string(),
    ]
}

fn pool_line(pool: &PoolView, machines: &[MachineView]) -> [String; 5] {
    let own = machines.iter().filter(|machine| machine.pool.as_ref() == Some(&pool.name));
    let mut size = pool.size.to_string();
    if pool.size != pool.configured {
        size += &format!(" (configured: {})", pool.configured);
    }
    [
        pool.name.to_string(),
        own.clone().count().to_string(),
        size,
        amount(own.map(|machine| machine.price_per_hour).sum()),
        pool.max_price_per_hour.map_or("-".into(), amount),
    ]
}
