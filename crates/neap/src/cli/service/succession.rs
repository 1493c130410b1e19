//! What becomes of the machines when a service stops leading.

use std::time::Duration;

use neap_protocol::Identity;
use neap_types::Term;
use tokio::time::{Instant, sleep};

use crate::{
    cli::display::say,
    election::{RETRY_PAUSE, STANDBY_PATIENCE, campaign, has_standby, identify, leader},
    host::Host,
    port::Port,
    state::State,
};

/// Time for a waiting command to find the seat empty and take it.
const VACANCY: Duration = Duration::from_secs(1);
/// Time for a winner to replay a long journal. One that takes longer is suspended.
const TAKEOVER: Duration = Duration::from_secs(10);

/// The controller of a later term than `term`, once it answers; `None` if none is coming.
pub(in crate::cli) async fn successor(state: &State, term: Term) -> Option<Identity> {
    let (started, backend) = (Instant::now(), state.backend.as_ref()?);
    loop {
        if let Some(identity) = identify(state).await.filter(|it| it.term > term) {
            return Some(identity);
        }
        let patience = match () {
            () if leader(state).await.ok()?.is_some() => TAKEOVER,
            () if has_standby(state).await.ok()? => STANDBY_PATIENCE,
            () => VACANCY,
        };
        if started.elapsed() > backend.patience(patience) {
            return None;
        }
        sleep(RETRY_PAUSE).await;
    }
}

/// Resigns for good, and says whether a successor has the machines. Otherwise they are ended.
pub(super) async fn leave(state: &State, host: Host, term: Term) -> bool {
    host.close().await;
    let machines = host.resign().await;
    // The seat is held meanwhile, or the machines of a latecomer would be ended too.
    let seat = match successor(state, term).await {
        Some(_) => Ok(None),
        None => campaign(state, &Port::default()).await,
    };
    if let Ok(None) = seat {
        say(format_args!("workers: left to the next controller"));
        return true;
    }
    machines.end().await;
    if let Ok(Some(office)) = seat {
        office.leadership.resign().await;
    }
    say(format_args!("workers: the launched ones have ended"));
    false
}
