//! Becoming a state's leader, or finding the one that it has.

use std::net::Ipv4Addr;

use neap_coordination::{Coordinator, Leadership};
use neap_protocol::{Locator, Manage, Managed};
use neap_types::Term;
use tokio::{
    net::TcpListener,
    time::{sleep, timeout},
};

use super::{
    Error,
    attach::{QUIET, RETRY_PAUSE, SUSPENDED, answered},
    display::say,
    state::State,
};

/// A term that this process has won.
pub(super) struct Office {
    pub(super) leadership: Box<dyn Leadership>,
    /// Where others are told to call.
    pub(super) listener: TcpListener,
}

/// Campaigns until this process leads, or gives `None` as soon as another does.
pub(super) async fn campaign(state: &State) -> Result<Option<Office>, Error> {
    let cannot_listen = |error| Error::failure(format!("cannot listen on loopback: {error}"));
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.map_err(cannot_listen)?;
    let address = format!("http://{}", listener.local_addr().map_err(cannot_listen)?);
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
    pub(super) async fn briefly<T>(self, work: impl AsyncFnOnce(Term) -> T) -> T {
        let result = work(self.leadership.term()).await;
        self.leadership.resign().await;
        result
    }
}

/// Who carries a change out.
pub(super) enum Authority {
    /// The running controller has, with this answer.
    Controller(Managed),
    /// There is none, so this process must.
    Ours(Office),
}

/// Has the running controller make a change, or wins the right to make it.
pub(super) async fn ask_or_lead(state: &State, request: Manage) -> Result<Authority, Error> {
    let discovery = state.discovery(&state.credentials.client);
    let find = async {
        loop {
            if let Some(Some(api)) = answered(discovery.locate().await)? {
                if let Some(answer) = answered(api.manage(request.clone()).await)? {
                    return Ok(Authority::Controller(answer));
                }
            } else if let Some(office) = campaign(state).await? {
                return Ok(Authority::Ours(office));
            }
            sleep(RETRY_PAUSE).await;
        }
    };
    let mut find = std::pin::pin!(find);
    match timeout(QUIET, &mut find).await {
        Ok(found) => found,
        Err(_) => {
            say(format_args!("{SUSPENDED}"));
            find.await
        }
    }
}
