//! `neap controller`.

use neap_protocol::{Address, Identity, Manage, Managed};
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::{
    cli::{
        args::{ControllerArgs, ControllerCommand, Global},
        display::{awaited, print, print_json, say},
        interrupts::Interrupts,
        service::{Service, serve_summons, successor},
    },
    cluster::Cluster,
    election::{self, RETRY_PAUSE, STANDBY_PATIENCE, leader, standby},
    error::{Error, Exit},
};

pub(in crate::cli) async fn controller(
    global: &Global,
    args: ControllerArgs,
) -> Result<Exit, Error> {
    if let Some(ControllerCommand::StepDown) = args.command {
        return step_down(global).await;
    }
    if let Some((request, offering)) = args.summoned.zip(args.offering) {
        return Box::pin(serve_summons(global, &request, offering.into())).await;
    }
    let mut interrupts = Interrupts::listen().map_err(Error::failed)?;
    let mut cluster = args.workers.into_iter().fold(global.cluster()?, Cluster::sized);
    cluster.keep_jobs = args.keep_jobs.or(cluster.keep_jobs);
    args.workers.and(cluster.workers_note()).inspect(|note| say(format_args!("{note}")));
    if cluster.pools.is_empty() {
        say(format_args!("note: there is no pool, so jobs wait for `neap worker`"));
    }
    let (port, state) = (global.port()?, global.open(&cluster).await?);
    let cluster = cluster.connect(&state).await?;
    cluster.check_launches(&port).await?;
    let service = Service { state, cluster, port };
    let tenure = service.run(&mut interrupts).await?;
    say(format_args!("the controller has ended"));
    if global.json { print_json(&tenure) } else { Ok(Exit::Success) }
}

async fn step_down(global: &Global) -> Result<Exit, Error> {
    let nobody = || {
        let state = global.place();
        Error::refused(format!("no controller leads the state {state}: --state picks another"))
    };
    let state = global.open_existing().await?.ok_or_else(nobody)?;
    let before = leader(&state).await?.ok_or_else(nobody)?.term;
    let heir = standby(&state).await?;
    let ask = async {
        while leader(&state).await?.is_some_and(|leader| leader.term == before) {
            match election::manage(&state, &Manage::StepDown(before)).await? {
                Some(Managed::Identity(_)) | None => sleep(RETRY_PAUSE).await,
                Some(_) => return Err(Error::unexpected_answer()),
            }
        }
        Ok(())
    };
    awaited(ask).await?;
    let vacated = Instant::now();
    // The old leader waits as long for a successor as this does, before it campaigns itself.
    let next = match successor(&state, before).await {
        None => successor(&state, before).await,
        found => found,
    };
    let Identity { term, .. } = next.ok_or_else(|| {
        Error::failure(format!(
            "the controller of term {before} has stepped down, and none leads yet: see what the \
             controllers say, or start one with `neap controller`"
        ))
    })?;
    let address = leader(&state).await?.and_then(|it| it.address.parse::<Address>().ok());
    let (address, patience) =
        (address.map(|it| it.url()), state.backend()?.patience(STANDBY_PATIENCE));
    let heir_slept = vacated.elapsed() > patience && standby(&state).await? == heir;
    let handed_over = heir.is_some() && !heir_slept;
    if global.json {
        return print_json(&json!({
            "stepped_down": before, "term": term, "address": address, "handed_over": handed_over,
        }));
    }
    let who = if handed_over {
        "a standby has taken over"
    } else {
        "no standby came, so the same one leads again"
    };
    let at = address.map(|address| format!(" at {address}")).unwrap_or_default();
    print(|out| writeln!(out, "{who}, in term {term}{at}"))
}
