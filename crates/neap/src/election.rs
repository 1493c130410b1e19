//! Becoming a state's leader, or finding the one that it has.

use std::{
    io,
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use neap_coordination::{Coordinator, Leader, Leadership};
use neap_protocol::{Api, CallError, Identity, Manage, Managed};
use neap_types::{ClusterName, Term};
use tokio::{
    net::TcpListener,
    time::{Instant, sleep},
};

use crate::{error::Error, state::State};

/// A leader that turns callers away is gone within milliseconds.
pub(crate) const RETRY_PAUSE: Duration = Duration::from_millis(10);
/// A standby that has not taken a free seat by now is suspended.
pub(crate) const STANDBY_PATIENCE: Duration = Duration::from_secs(3);

/// A term that this process has won.
pub(crate) struct Office {
    pub(crate) leadership: Box<dyn Leadership>,
    /// Where others are told to call.
    pub(crate) listener: TcpListener,
}

/// The second election of a state. Its winner stands by for the first, which is how others can tell
/// that some service does.
pub(crate) fn standby_seat(state: &State) -> ClusterName {
    format!("{}/standby", state.cluster()).into()
}

pub(crate) async fn has_standby(state: &State) -> Result<bool, Error> {
    Ok(standby(state).await?.is_some())
}

pub(crate) async fn standby(state: &State) -> Result<Option<Leader>, Error> {
    state.coordinator.leader(&standby_seat(state)).await.map_err(Error::failed)
}

pub(crate) async fn leader(state: &State) -> Result<Option<Leader>, Error> {
    state.coordinator.leader(&state.cluster()).await.map_err(Error::failed)
}

pub(crate) fn url(address: SocketAddr) -> String {
    format!("http://{address}")
}

pub(crate) fn cannot_listen(address: SocketAddr, error: &io::Error) -> String {
    format!("cannot listen on {address}: {error}")
}

/// Campaigns until this process leads, or gives `None` as soon as another does. A service that
/// stands by goes first, since a command would stop the jobs that were left with its predecessor.
pub(crate) async fn campaign(state: &State) -> Result<Option<Office>, Error> {
    let deadline = Instant::now() + STANDBY_PATIENCE;
    while has_standby(state).await? && Instant::now() < deadline {
        if leader(state).await?.is_some() {
            return Ok(None);
        }
        sleep(RETRY_PAUSE).await;
    }
    let any_port = (Ipv4Addr::LOCALHOST, 0).into();
    let failed = |error| Error::failure(cannot_listen(any_port, &error));
    let listener = TcpListener::bind(any_port).await.map_err(failed)?;
    let address = url(listener.local_addr().map_err(failed)?);
    let cluster = state.cluster();
    let rival_leads = async {
        let mut leader = state.coordinator.leader(&cluster).await?;
        while leader.as_ref().is_none_or(|leader| leader.address == address) {
            leader = state.coordinator.watch(&cluster, leader.as_ref()).await?;
        }
        Ok(None)
    };
    let won = tokio::select! {
        biased;
        won = state.coordinator.campaign(&cluster, &address) => won.map(Some),
        lost = rival_leads => lost,
    };
    Ok(won.map_err(Error::failed)?.map(|leadership| Office { leadership, listener }))
}

impl Office {
    /// Leads for one piece of work, and answers no call. Whoever calls meanwhile is cut off at the
    /// end, and looks for the next leader.
    pub(crate) async fn briefly<F: Future>(self, work: impl FnOnce(Term) -> F) -> F::Output {
        let result = work(self.leadership.term()).await;
        self.leadership.resign().await;
        result
    }
}

/// Who carries a change out.
pub(crate) enum Authority {
    /// The running controller has, with this answer.
    Controller(Managed),
    /// There is none, so this process must.
    Ours(Office),
}

/// Has the running controller make a change, or wins the right to make it.
pub(crate) async fn ask_or_lead(state: &State, request: Manage) -> Result<Authority, Error> {
    loop {
        if let Some(answer) = manage(state, &request).await? {
            return Ok(Authority::Controller(answer));
        }
        if let Some(office) = campaign(state).await? {
            return Ok(Authority::Ours(office));
        }
        sleep(RETRY_PAUSE).await;
    }
}

pub(crate) async fn manage(state: &State, request: &Manage) -> Result<Option<Managed>, Error> {
    state.call(|api| async move { api.manage(request.clone()).await }).await
}

/// The controller that leads, if one does and answers soon.
pub(crate) async fn identify(state: &State) -> Option<Identity> {
    let leader = leader(state).await.ok()??;
    // A kept connection may reach a controller that has resigned and not yet ended.
    let ask = |api: Arc<dyn Api>| async move {
        match api.manage(Manage::Identify).await? {
            Managed::Identity(identity) if identity.term >= leader.term => Ok(identity),
            _ => Err(CallError::Unavailable("it has resigned".into())),
        }
    };
    state.ask(ask).await
}
