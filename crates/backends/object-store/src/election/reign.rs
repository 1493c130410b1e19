//! Keeps a won lease, and gives it back. The main type is [`Reign`].

use std::{fmt, sync::Arc, time::Duration};

use async_trait::async_trait;
use neap_coordination::Leadership;
use neap_types::{Term, describe};
use object_store::PutMode;
use tokio::{
    select,
    sync::{oneshot, watch},
    time::{Instant, sleep_until, timeout},
};

use super::{
    Election, Timing,
    lease::{Holder, Lease},
};
use crate::{failure::Failure, requests::within, retry::Retries};

/// A process that is stopping waits for this. If it is not enough, the lease runs out instead.
const RESIGN_TIME_MAX: Duration = Duration::from_secs(3);

/// A task renews the lease until this is dropped, and then frees it.
pub(crate) struct Reign {
    term: Term,
    /// Closed to tell the task to resign.
    wanted: oneshot::Sender<()>,
    /// Closed when the task ends.
    running: watch::Receiver<()>,
}

impl Reign {
    /// `claimed` is when the winning write was sent.
    pub(super) fn begin(mut tenure: Tenure, claimed: Instant) -> Self {
        let term = tenure.term;
        let (wanted, unwanted) = oneshot::channel();
        let (is_running, running) = watch::channel(());
        tokio::spawn(async move {
            let is_held = select! {
                biased;
                _ = unwanted => true,
                () = tenure.keep(claimed) => false,
            };
            if is_held {
                let _ = timeout(RESIGN_TIME_MAX, tenure.replace(None)).await;
            }
            drop(is_running);
        });
        Self { term, wanted, running }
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

/// What a holder knows of its lease.
pub(super) struct Tenure {
    pub(super) election: Arc<Election>,
    pub(super) holder: Holder,
    pub(super) term: Term,
    pub(super) timing: Timing,
    /// The condition for replacing our last write. `None` while its outcome is unknown.
    pub(super) unchanged: Option<PutMode>,
}

impl Tenure {
    /// Renews until the lease is another's, or a renewal is not confirmed in time.
    async fn keep(&mut self, mut confirmed: Instant) {
        let (timing, path) = (self.timing, self.election.path.clone());
        loop {
            sleep_until(confirmed + timing.renewal_interval()).await;
            let holder = self.holder.clone();
            // The deadline comes first, so that a process that was frozen writes nothing more.
            let renewed = select! {
                biased;
                () = sleep_until(confirmed + timing.trust()) => {
                    tracing::warn!("the lease `{path}` could not be renewed in time");
                    return;
                }
                renewed = self.replace(Some(holder)) => renewed,
            };
            let Some(sent) = renewed else { return };
            confirmed = sent;
        }
    }

    /// Writes our term with `holder`, through every failure. Gives when the confirmed write was
    /// sent, or `None` if the lease is no longer ours.
    async fn replace(&mut self, holder: Option<Holder>) -> Option<Instant> {
        let lease = Lease { term: self.term, holder };
        let mut retries = Retries::new();
        loop {
            match self.try_replace(lease.clone()).await {
                Ok(sent) => return sent,
                Err(failure) => {
                    let path = &self.election.path;
                    tracing::debug!("cannot write `{path}`: {}", describe(&failure));
                }
            }
            retries.pause().await;
        }
    }

    async fn try_replace(&mut self, lease: Lease) -> Result<Option<Instant>, Failure> {
        let time = self.timing.renewal_request_time();
        let condition = match self.unchanged.take() {
            Some(condition) => condition,
            None => {
                let stored = within(time, self.election.read()).await?;
                if !stored.lease.is_held_by(&self.holder) {
                    return Ok(None);
                }
                stored.unchanged
            }
        };
        let sent = Instant::now();
        self.unchanged = Some(within(time, self.election.write(lease, condition)).await?);
        Ok(Some(sent))
    }
}
