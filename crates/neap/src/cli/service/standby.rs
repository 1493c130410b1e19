//! Waiting for the lead.

use std::{convert::Infallible, future::pending, io::ErrorKind, net::SocketAddr, time::Duration};

use futures::future::try_join;
use neap_coordination::Coordinator;
use neap_protocol::{Identity, Manage};
use neap_types::Term;
use tokio::{
    net::TcpListener,
    time::{Instant, sleep},
};

use crate::{
    cli::display::say,
    election::{
        Office, RETRY_PAUSE, cannot_listen, has_standby, identify, leader, standby_seat, url,
    },
    error::Error,
    state::State,
};

/// A command that hosts the controller is found within this. Its jobs run meanwhile.
const LOOK_INTERVAL: Duration = Duration::from_millis(250);
/// A predecessor that is killed frees its port and its seat at about the same time.
const PORT_PATIENCE: Duration = Duration::from_secs(1);

/// Refuses an address that would fail on the day when it is needed.
pub(super) async fn check_port(state: &State, listen: SocketAddr) -> Result<(), Error> {
    let is_leaders = async || Ok(leader(state).await?.is_some_and(|it| it.address == url(listen)));
    if is_leaders().await? {
        return Ok(());
    }
    match bind(listen).await {
        // It may have come to lead in the meantime.
        Err(error) => is_leaders().await.and_then(|it| if it { Ok(()) } else { Err(error) }),
        Ok(_) => Ok(()),
    }
}

/// Waits until this process leads. A command that hosts the controller is asked to make way.
pub(super) async fn stand_by(state: &State, listen: SocketAddr) -> Result<Office, Error> {
    // A fixed port may be the leader's too, so it can only be taken after the seat.
    let early = if listen.port() == 0 { Some(bind(listen).await?) } else { None };
    let address = early.as_ref().map_or(Ok(listen), TcpListener::local_addr);
    let (address, cluster) = (url(address.map_err(Error::failed)?), state.cluster());
    let campaign = state.coordinator.campaign(&cluster, &address);
    let meanwhile = async {
        let rival = loop {
            // Its own notice is up a moment before its campaign says so.
            let seen = leader(state).await?;
            sleep(RETRY_PAUSE).await;
            if let Some(rival) = seen {
                break rival.term;
            }
        };
        try_join(hold_standby_seat(state, &address), depose_commands(state, rival)).await
    };
    let leadership = tokio::select! {
        biased;
        won = campaign => won.map_err(Error::failed)?,
        Err(error) = meanwhile => return Err(error),
    };
    let listener = match early {
        Some(listener) => listener,
        None => bind(listen).await?,
    };
    Ok(Office { leadership, listener })
}

/// Lets others know that a service stands by, for as long as this is awaited.
async fn hold_standby_seat(state: &State, address: &str) -> Result<Infallible, Error> {
    let won = state.coordinator.campaign(&standby_seat(state), address).await;
    let _held = won.map_err(Error::failed)?;
    pending().await
}

async fn depose_commands(state: &State, rival: Term) -> Result<Infallible, Error> {
    // Only then will a leader that steps down leave its seat to a standby.
    while !has_standby(state).await? {
        sleep(RETRY_PAUSE).await;
    }
    say(format_args!("standing by: another controller leads in term {rival}"));
    let mut service = None;
    loop {
        if leader(state).await?.map(|leader| leader.term) != service {
            match identify(state).await {
                Some(Identity { term, is_service: true }) => service = Some(term),
                Some(Identity { term, is_service: false }) => {
                    state.ask(|api| async move { api.manage(Manage::StepDown(term)).await }).await;
                }
                None => {}
            }
        }
        sleep(LOOK_INTERVAL).await;
    }
}

async fn bind(listen: SocketAddr) -> Result<TcpListener, Error> {
    let deadline = Instant::now() + PORT_PATIENCE;
    loop {
        match TcpListener::bind(listen).await {
            Err(error) if error.kind() == ErrorKind::AddrInUse && Instant::now() < deadline => {
                sleep(RETRY_PAUSE).await;
            }
            bound => {
                let refuse = |error| {
                    let cause = cannot_listen(listen, &error);
                    Error::refused(format!("{cause}; give --listen another port, or leave it out"))
                };
                return bound.map_err(refuse);
            }
        }
    }
}
