//! Keeps a won lease, and gives it back. The main type is [`Reign`].

use std::{fmt, time::Duration};

use async_trait::async_trait;
use neap_coordination::Leadership;
use neap_types::Term;
use tokio::{
    select,
    sync::{oneshot, watch},
    time::{Instant, sleep, sleep_until, timeout},
};

use super::lease::Lease;

/// Also how soon a leader learns that it was deposed.
const RENEWAL_INTERVAL: Duration = Duration::from_millis(500);
/// While etcd elects a leader of its own, nothing can be renewed, and afterwards it extends every
/// lease. Holding on through that is safe, since the log turns a deposed leader away.
const GRACE: Duration = Duration::from_secs(2);
/// A process that is stopping waits for this. If it is not enough, the lease runs out instead.
const RESIGN_TIME_MAX: Duration = Duration::from_secs(2);

/// A task renews the lease until this is dropped, and then revokes it.
pub(crate) struct Reign {
    term: Term,
    /// Closed to tell the task to resign.
    wanted: oneshot::Sender<()>,
    /// Closed when the task ends.
    running: watch::Receiver<()>,
}

impl Reign {
    pub(super) fn begin(lease: Lease, key: String, term: Term) -> Self {
        let (wanted, unwanted) = oneshot::channel();
        let (is_running, running) = watch::channel(());
        tokio::spawn(async move {
            let is_held = select! {
                biased;
                _ = unwanted => true,
                () = keep(&lease, &key) => false,
            };
            if is_held {
                let _ = timeout(RESIGN_TIME_MAX, lease.revoke()).await;
            }
            drop(is_running);
        });
        Self { term, wanted, running }
    }
}

/// Renews until the key is no longer the lease's, or a renewal is not confirmed in time.
async fn keep(lease: &Lease, key: &str) {
    let mut confirmed = Instant::now();
    loop {
        let renewed = select! {
            biased;
            () = sleep_until(confirmed + lease.duration() + GRACE) => {
                tracing::warn!("the lease on `{key}` could not be renewed in time");
                return;
            }
            renewed = async {
                sleep(RENEWAL_INTERVAL).await;
                lease.renew(key).await
            } => renewed,
        };
        match renewed {
            Ok(true) => confirmed = Instant::now(),
            Ok(false) => return,
            Err(failure) => tracing::debug!("cannot renew the lease on `{key}`: {failure}"),
        }
    }
}

#[async_trait]
impl Leadership for Reign {
    fn term(&self) -> Term {
        self.term
    }

    async fn lost(&self) {
        let _ = self.running.clone().changed().await;
    }

    async fn resign(self: Box<Self>) {
        let Self { wanted, mut running, .. } = *self;
        drop(wanted);
        let _ = running.changed().await;
    }
}

impl fmt::Debug for Reign {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reign").field("term", &self.term).finish_non_exhaustive()
    }
}
