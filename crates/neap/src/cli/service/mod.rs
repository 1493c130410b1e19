//! A controller that runs until it is told to stop: it stands by, leads, and stands by again.

mod standby;
mod succession;
mod summoned;

use std::time::Duration;

use tokio::time::timeout;

use super::{display::say, interrupts::Interrupts};
use crate::{
    cluster::Cluster,
    election::has_standby,
    error::Error,
    host::{Host, Role, Upset},
    port::Port,
    state::State,
};
pub(super) use succession::successor;
pub(super) use summoned::serve_summons;

/// From the first signal to giving up on an orderly end.
const STOP_MAX: Duration = Duration::from_secs(60);

pub(super) struct Service {
    pub(super) state: State,
    pub(super) cluster: Cluster,
    pub(super) port: Port,
}

/// What a service did before it was told to stop.
#[derive(Default, serde::Serialize)]
pub(super) struct Tenure {
    /// The terms that it led in.
    terms: Vec<neap_types::Term>,
    /// Whether it was leading at the end, and a successor took the machines over.
    handed_over: bool,
}

impl Service {
    /// Returns after a signal. A second one cuts the shutdown short, and leaves the workers to end
    /// themselves.
    pub(super) async fn run(&self, interrupts: &mut Interrupts) -> Result<Tenure, Error> {
        // Any call to a state that is down may hold the service up, so a listener of its own watches.
        let mut signals = Interrupts::listen().map_err(Error::failed)?;
        let impatience = async {
            signals.next().await;
            let _ = timeout(STOP_MAX, signals.next()).await;
        };
        tokio::select! {
            biased;
            tenure = self.serve(interrupts) => tenure,
            () = impatience => Err(Error::interrupted()),
        }
    }

    async fn serve(&self, interrupts: &mut Interrupts) -> Result<Tenure, Error> {
        let Self { state, cluster, port } = self;
        let backend = state.backend()?;
        let mut tenure = Tenure::default();
        standby::announce(state, port).await?;
        loop {
            let office = tokio::select! {
                biased;
                () = interrupts.next() => return Ok(tenure),
                won = standby::stand_by(state, port) => won?,
            };
            let (term, address) = (office.leadership.term(), office.address.url());
            let host = match Host::start(backend, cluster, Role::Service, office).await {
                Ok(host) => host,
                Err(Upset::Broken(error)) => return Err(error),
                Err(Upset::Deposed | Upset::AskedToStepDown) => continue,
            };
            say(format_args!("leading at {address} in term {term}"));
            tenure.terms.push(term);

            let upset = tokio::select! {
                biased;
                () = interrupts.next() => None,
                upset = host.upset() => Some(upset),
            };
            match upset {
                Some(Upset::AskedToStepDown) => {
                    say(format_args!("stepping down from term {term}"));
                    host.step_down().await;
                    if has_standby(state).await? {
                        successor(state, term).await;
                    }
                }
                Some(Upset::Deposed) if host.is_remote() => {
                    say(format_args!("lost the lead of term {term}"));
                    host.abandon().await;
                }
                Some(Upset::Deposed) => {
                    say(format_args!("lost the lead of term {term}"));
                    let machines = host.resign().await;
                    if let Err(error) = backend.ledger().await {
                        // No controller can come for the machines of a state that is gone.
                        machines.end().await;
                        return Err(error);
                    }
                }
                Some(Upset::Broken(error)) => {
                    succession::leave(state, host, term).await;
                    return Err(error);
                }
                None => {
                    say(format_args!("stopping; interrupt again to leave at once"));
                    tenure.handed_over = succession::leave(state, host, term).await;
                    return Ok(tenure);
                }
            }
        }
    }
}
