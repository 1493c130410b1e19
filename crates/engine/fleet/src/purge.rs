//! Ends a cluster's machines with no records to go by. The main function is [`purge`].

use std::collections::{BTreeMap, BTreeSet};

use neap_cloud::{CloudError, CloudProvider, MachineState};
use neap_types::{MachineId, describe};
use tokio::time::{Instant, sleep, timeout};

use crate::{FleetError, Timing};

/// Ends every machine that `provider` lists, and gives their ids. It needs no storage, so it works
/// when the cluster's state is lost.
///
/// It returns once listings confirm that nothing is left. That takes at least
/// [`Timing::listing_lag`], since a machine launched a moment ago may not show before then. It fails
/// if that has not happened [`Timing::end_timeout`] later. Stop any leader first, or it will launch
/// replacements.
pub async fn purge(
    provider: &dyn CloudProvider,
    timing: &Timing,
) -> Result<Vec<MachineId>, FleetError> {
    let (doomed, ended) = Default::default();
    let mut purge = Purge { provider, timing, began: Instant::now(), doomed, ended, error: None };
    match timeout(timing.listing_lag.saturating_add(timing.end_timeout), purge.run()).await {
        Ok(()) => Ok(purge.ended.into_iter().collect()),
        Err(_) => Err(FleetError::NotEnded(match (purge.error, purge.doomed.keys().next()) {
            (Some(error), _) => error,
            (None, Some(id)) => format!("the provider has not confirmed the end of {id}"),
            (None, None) => "the provider does not answer".to_owned(),
        })),
    }
}

struct Purge<'a> {
    provider: &'a dyn CloudProvider,
    timing: &'a Timing,
    began: Instant,
    doomed: BTreeMap<MachineId, Doomed>,
    ended: BTreeSet<MachineId>,
    error: Option<String>,
}

/// A machine that was listed as alive, and is not yet known to be gone.
struct Doomed {
    first_seen: Instant,
    terminated: Option<Instant>,
}

impl Purge<'_> {
    async fn run(&mut self) {
        let mut failures = 0;
        loop {
            let round = self.round().await;
            failures = if round.is_ok() { 0 } else { failures + 1 };
            self.error = round.clone().err();
            let Timing { listing_gap, listing_interval, retry, .. } = self.timing;
            match round {
                Ok(true) => return,
                // Quick at first, and cheap if it lasts.
                Ok(false) => {
                    sleep((self.began.elapsed() / 2).min(*listing_interval).max(*listing_gap))
                        .await;
                }
                Err(_) => sleep(retry.after(failures)).await,
            }
        }
    }

    /// Lists once, terminates what needs it, and says whether nothing is left.
    async fn round(&mut self) -> Result<bool, String> {
        let (asked, lag) = (Instant::now(), self.timing.listing_lag);
        let listing = self.in_time(self.provider.list()).await;
        let listing = listing.map_err(|error| format!("cannot list the machines: {error}"))?;
        let states: BTreeMap<_, _> = listing.into_iter().map(|it| (it.id, it.state)).collect();
        for (id, &state) in &states {
            // An old listing may show a machine alive after a newer one showed it ended.
            if state != MachineState::Terminated && !self.ended.contains(id) {
                let seen = Doomed { first_seen: Instant::now(), terminated: None };
                self.doomed.entry(id.clone()).or_insert(seen);
            }
        }
        let gone = self.doomed.extract_if(.., |id, doomed| match states.get(id) {
            Some(&state) => state == MachineState::Terminated,
            None => doomed.terminated.is_some() && asked - doomed.first_seen >= lag,
        });
        self.ended.extend(gone.map(|(id, _)| id));
        self.terminate().await.map_err(|error| format!("cannot end the machines: {error}"))?;
        Ok(self.doomed.is_empty() && asked - self.began >= lag)
    }

    async fn terminate(&mut self) -> Result<(), String> {
        let is_due = |doomed: &Doomed| {
            doomed.terminated.is_none_or(|at| at.elapsed() >= self.timing.terminate_timeout)
        };
        let due = self.doomed.iter().filter(|(_, doomed)| is_due(doomed));
        let due: Vec<_> = due.map(|(id, _)| id.clone()).collect();
        if !due.is_empty() {
            self.in_time(self.provider.terminate(&due)).await?;
        }
        for id in due {
            self.doomed.entry(id).and_modify(|doomed| doomed.terminated = Some(Instant::now()));
        }
        Ok(())
    }

    async fn in_time<T>(
        &self,
        call: impl Future<Output = Result<T, CloudError>>,
    ) -> Result<T, String> {
        let answer = timeout(self.timing.provider_deadline, call).await;
        answer.map_err(|_| "the provider does not answer")?.map_err(|error| describe(&error))
    }
}
