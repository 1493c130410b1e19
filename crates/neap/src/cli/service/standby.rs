//! Waiting for the lead.

use std::{convert::Infallible, time::Duration};

use futures::future::try_join;
use neap_protocol::{Identity, Manage};
use neap_types::Term;
use tokio::time::sleep;

use crate::{
    cli::display::say,
    election::{NOTICE_LEAD, Office, RETRY_PAUSE, has_standby, identify, leader, standby_seat},
    error::Error,
    port::Port,
    state::{Backend, State},
};

/// A command that hosts the controller is asked again after this. Its jobs run meanwhile.
const LOOK_INTERVAL: Duration = Duration::from_millis(250);

/// Refuses an address that would fail on the day when it is needed, and makes a good one known.
pub(super) async fn announce(state: &State, port: &Port) -> Result<(), Error> {
    let backend = state.backend()?;
    let candidacy = port.candidacy(backend).await?;
    let address = candidacy.address.to_string();
    let is_leaders =
        async || Ok::<_, Error>(leader(state).await?.is_some_and(|it| it.address == address));
    // It may have come to lead during the check.
    if !is_leaders().await?
        && let Err(error) = candidacy.check().await
        && !is_leaders().await?
    {
        return Err(error);
    }
    if candidacy.is_fixed() {
        backend.register(&candidacy.address).await?;
    }
    if !candidacy.address.is_loopback() {
        say(format_args!(
            "note: `neap token worker` prints the file that `neap worker --join` takes"
        ));
        if backend.shared_artifacts().await?.is_none() {
            say(format_args!(
                "warning: logs and shipped files stay on the leader's machine, where a standby \
                 cannot reach them: name a bucket or a shared folder as `artifacts` in the cluster file"
            ));
        }
    }
    Ok(())
}

/// Waits until this process leads. A command that hosts the controller is asked to make way.
pub(super) async fn stand_by(state: &State, port: &Port) -> Result<Office, Error> {
    let backend = state.backend()?;
    let candidacy = port.candidacy(backend).await?;
    let (address, cluster) = (candidacy.address.to_string(), backend.cluster());
    let campaign = backend.coordinator.campaign(&cluster, &address);
    let meanwhile = async {
        let rival = loop {
            // Its own notice is up a moment before its campaign says so.
            let seen = leader(state).await?;
            let may_be_own =
                backend.is_remote() && seen.as_ref().is_some_and(|it| it.address == address);
            sleep(if may_be_own { NOTICE_LEAD } else { RETRY_PAUSE }).await;
            if let Some(rival) = seen {
                break rival.term;
            }
        };
        try_join(hold_standby_seat(backend, &address), depose_commands(state, rival)).await
    };
    let leadership = tokio::select! {
        biased;
        won = campaign => won.map_err(Error::failed)?,
        Err(error) = meanwhile => return Err(error),
    };
    candidacy.take_office(leadership).await
}

/// Lets others know that a service stands by, for as long as this is awaited.
async fn hold_standby_seat(backend: &Backend, address: &str) -> Result<Infallible, Error> {
    loop {
        let won = backend.coordinator.campaign(&standby_seat(backend), address).await;
        won.map_err(Error::failed)?.lost().await;
    }
}

async fn depose_commands(state: &State, rival: Term) -> Result<Infallible, Error> {
    // Only then will a leader that steps down leave its seat to a standby.
    while !has_standby(state).await? {
        sleep(RETRY_PAUSE).await;
    }
    say(format_args!("standing by: another controller leads in term {rival}"));
    let backend = state.backend()?;
    loop {
        let seen = leader(state).await?;
        let identity = if seen.is_some() { identify(state).await } else { None };
        match identity {
            Some(Identity { term, is_service: false }) => {
                state.ask(|api| async move { api.manage(Manage::StepDown(term)).await }).await;
            }
            Some(Identity { is_service: true, .. }) => {
                let (cluster, known) = (backend.cluster(), seen.as_ref());
                backend.coordinator.watch(&cluster, known).await.map_err(Error::failed)?;
            }
            None => {}
        }
        sleep(backend.patience(LOOK_INTERVAL)).await;
    }
}
