//! The loop that campaigns, leads, and campaigns again. The main type is [`Candidate`].

use std::{convert::Infallible, future::pending, panic::AssertUnwindSafe, sync::Arc};

use futures::FutureExt;
use neap_cloud::CloudProvider;
use neap_coordination::{Coordinator, Leadership};
use neap_storage::Storage;
use neap_types::{Clock, ClusterName, Term, describe};
use tokio::{
    sync::oneshot,
    time::{Instant, sleep, timeout},
};

use super::{desk::Desk, target::Listed};
use crate::{Fleet, FleetError, Timing, Workload};

pub(super) struct Candidate {
    pub(super) storage: Arc<dyn Storage>,
    pub(super) coordinator: Arc<dyn Coordinator>,
    pub(super) provider: Arc<dyn CloudProvider>,
    pub(super) cluster: ClusterName,
    pub(super) address: String,
    pub(super) timing: Timing,
    pub(super) clock: Option<Clock>,
    /// None if it follows targets.
    pub(super) workload: Option<Arc<dyn Workload>>,
}

/// Kept outside the futures that win it, so that it can be resigned however they end.
type Seat = Option<Box<dyn Leadership>>;

impl Candidate {
    /// Runs until the sender of `stopped` is dropped.
    pub(super) async fn run(self, desk: Arc<Desk>, stopped: oneshot::Receiver<()>) {
        let mut seat = None;
        tokio::select! {
            biased;
            _ = stopped => {}
            never = self.persist(&desk, &mut seat) => match never {},
        }
        self.leave(&desk, &mut seat).await;
    }

    async fn persist(&self, desk: &Desk, seat: &mut Seat) -> Infallible {
        let retry = self.timing.retry;
        let mut setbacks = 0u32;
        loop {
            let began = Instant::now();
            let outcome = AssertUnwindSafe(self.serve_a_term(desk, seat)).catch_unwind().await;
            let panicked = |_| Err("the storage or the coordinator has panicked".to_owned());
            if let Err(problem) = outcome.unwrap_or_else(panicked) {
                tracing::warn!(cluster = %self.cluster, "{problem}");
                desk.report(Some(problem));
            }
            self.leave(desk, seat).await;
            // A try that outlasts the longest pause is no part of a quick run of failures.
            let is_quick = began.elapsed() < retry.after(u32::MAX);
            setbacks = if is_quick { setbacks.saturating_add(1) } else { 1 };
            // The pause also lets a healthier candidate win.
            sleep(retry.after(setbacks)).await;
        }
    }

    /// Succeeds if the term ends with the loss of the lead, which is no fault.
    async fn serve_a_term(&self, desk: &Desk, seat: &mut Seat) -> Result<(), String> {
        let won = tokio::select! {
            biased;
            won = self.coordinator.campaign(&self.cluster, &self.address) => won,
            never = self.stand_by(desk) => match never {},
        };
        let won = won.map_err(|error| format!("cannot campaign: {}", describe(&error)))?;
        let leadership = seat.insert(won);
        tokio::select! {
            biased;
            () = leadership.lost() => Ok(()),
            Err(error) = self.lead(desk, leadership.term()) => Err(describe(&error)),
        }
    }

    /// Forgets the last failure once the campaign is seen to be waiting for another leader.
    async fn stand_by(&self, desk: &Desk) -> Infallible {
        while desk.has_problem() {
            sleep(self.timing.listing_interval).await;
            if let Ok(Some(_)) = self.coordinator.leader(&self.cluster).await {
                desk.report(None);
            }
        }
        pending().await
    }

    async fn lead(&self, desk: &Desk, term: Term) -> Result<Infallible, FleetError> {
        let policy = desk.begin_takeover(term);
        let (provider, workload, timing, listed) = match self.workload.clone() {
            Some(workload) => (self.provider.clone(), workload, self.timing.clone(), None),
            None => {
                let listed = Arc::new(Listed::new(self.provider.clone()));
                let timing = Listed::adapt(self.timing.clone());
                (listed.clone() as _, listed.clone() as _, timing, Some(listed))
            }
        };
        let fleet = Fleet::builder(self.storage.clone(), provider)
            .policy(policy)
            .timing(timing)
            .clock(self.clock.unwrap_or_else(Clock::system))
            .workload(workload);
        let fleet = Arc::new(fleet.take_over(term).await?);
        tracing::info!(cluster = %self.cluster, %term, "leading the fleet");
        desk.take_office(term, fleet.clone(), listed);
        Err(fleet.stopped().await)
    }

    async fn leave(&self, desk: &Desk, seat: &mut Seat) {
        desk.step_down();
        if let Some(leadership) = seat.take() {
            // A lead that cannot be resigned lapses by itself.
            let _ = timeout(self.timing.provider_deadline, leadership.resign()).await;
        }
    }
}
