//! Becoming a state's leader, or finding the one that it has.

use std::{sync::Arc, time::Duration};

use neap_coordination::{Leader, Leadership};
use neap_protocol::{Address, Api, CallError, Certificate, Identity, Manage, Managed};
use neap_types::{ClusterName, Term};
use tokio::{
    net::TcpListener,
    time::{Instant, sleep},
};

use crate::{
    error::Error,
    port::Port,
    state::{Backend, State},
};

/// A leader that turns callers away is gone within milliseconds.
pub(crate) const RETRY_PAUSE: Duration = Duration::from_millis(10);
/// A standby that has not taken a free seat by now is suspended.
pub(crate) const STANDBY_PATIENCE: Duration = Duration::from_secs(3);

/// A campaign that has won says so within this time of its notice.
pub(crate) const NOTICE_LEAD: Duration = Duration::from_secs(2);

/// A leader that keeps its lease for this long and never answers is behind a firewall.
const UNANSWERED_MAX: Duration = Duration::from_secs(30);

/// A term that this process has won.
pub(crate) struct Office {
    pub(crate) leadership: Box<dyn Leadership>,
    pub(crate) listener: TcpListener,
    /// Where others are told to call.
    pub(crate) address: Address,
    pub(crate) certificate: Option<Certificate>,
}

/// The second election of a state. Its winner stands by for the first, which is how others can tell
/// that some service does.
pub(crate) fn standby_seat(backend: &Backend) -> ClusterName {
    format!("{}/standby", backend.cluster()).into()
}

/// A join file does not tell.
pub(crate) async fn has_standby(state: &State) -> Result<bool, Error> {
    Ok(state.backend.is_some() && standby(state).await?.is_some())
}

pub(crate) async fn standby(state: &State) -> Result<Option<Leader>, Error> {
    let backend = state.backend()?;
    backend.coordinator.leader(&standby_seat(backend)).await.map_err(Error::failed)
}

pub(crate) async fn leader(state: &State) -> Result<Option<Leader>, Error> {
    let backend = state.backend()?;
    backend.coordinator.leader(&backend.cluster()).await.map_err(Error::failed)
}

/// Campaigns until this process leads, or gives `None` as soon as another does. A service that
/// stands by goes first, since a command would stop the jobs that were left with its predecessor.
/// Behind a join file, it never leads.
pub(crate) async fn campaign(state: &State, port: &Port) -> Result<Option<Office>, Error> {
    let Some(backend @ Backend { coordinator, .. }) = &state.backend else { return Ok(None) };
    let (cluster, deadline) =
        (backend.cluster(), Instant::now() + backend.patience(STANDBY_PATIENCE));
    loop {
        if leader(state).await?.is_some() {
            return Ok(None);
        }
        if !has_standby(state).await? || Instant::now() > deadline {
            break;
        }
        sleep(RETRY_PAUSE).await;
    }
    let candidacy = port.candidacy(backend).await?;
    let address = candidacy.address.to_string();
    let rival_leads = async {
        let mut leader = None;
        loop {
            leader = coordinator.watch(&cluster, leader.as_ref()).await?;
            match &leader {
                Some(leader) if leader.address != address => return Ok(None),
                Some(_) if candidacy.is_fixed() => {
                    sleep(NOTICE_LEAD).await;
                    return Ok(None);
                }
                _ => {}
            }
        }
    };
    let won = tokio::select! {
        biased;
        won = coordinator.campaign(&cluster, &address) => won.map(Some),
        lost = rival_leads => lost,
    };
    let Some(leadership) = won.map_err(Error::failed)? else { return Ok(None) };
    candidacy.take_office(leadership).await.map(Some)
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

/// Since when one leader has not answered.
#[derive(Default)]
pub(crate) struct Silence(Option<(Term, Instant)>);

impl Silence {
    /// Pauses before the next try, or gives up. A folder's leader is on this machine, and is awaited.
    pub(crate) async fn bear(&mut self, state: &State) -> Result<(), Error> {
        sleep(RETRY_PAUSE).await;
        if !state.backend.as_ref().is_some_and(Backend::is_remote) {
            return Ok(());
        }
        let Some(Leader { term, address, .. }) = leader(state).await? else { return Ok(()) };
        self.0.take_if(|(known, _)| *known != term);
        if self.0.get_or_insert((term, Instant::now())).1.elapsed() < UNANSWERED_MAX {
            return Ok(());
        }
        let url = address.parse::<Address>().map_or(address, |it| it.url().to_string());
        Err(Error::failure(format!(
            "the controller at {url} leads, and has not answered this machine for {UNANSWERED_MAX:?}: \
             open its port in its firewall or security group, or start it with --advertise"
        )))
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
    let mut silence = Silence::default();
    loop {
        if let Some(answer) = manage(state, &request).await? {
            return Ok(Authority::Controller(answer));
        }
        if let Some(office) = campaign(state, &Port::default()).await? {
            return Ok(Authority::Ours(office));
        }
        silence.bear(state).await?;
    }
}

pub(crate) async fn manage(state: &State, request: &Manage) -> Result<Option<Managed>, Error> {
    state.call(|api| async move { api.manage(request.clone()).await }).await
}

/// The controller that leads, if one does and answers soon.
pub(crate) async fn identify(state: &State) -> Option<Identity> {
    let term = match state.backend {
        Some(_) => leader(state).await.ok()??.term,
        None => Term(0),
    };
    // A kept connection may reach a controller that has resigned and not yet ended.
    let ask = |api: Arc<dyn Api>| async move {
        match api.manage(Manage::Identify).await? {
            Managed::Identity(identity) if identity.term >= term => Ok(identity),
            _ => Err(CallError::Unavailable("it has resigned".into())),
        }
    };
    state.ask(ask).await
}
