//! Waits for a lease to be free, and claims it.

use std::sync::Arc;

use neap_types::{Term, describe};
use object_store::{Error, PutMode};
use tokio::time::Instant;

use super::{
    Election, Timing,
    lease::{Holder, Lease},
    reign::{Reign, Tenure},
    sighting::Sighting,
};
use crate::{
    failure::{Failure, Transient},
    names::unique_id,
    retry::Retries,
};

impl Election {
    pub(crate) async fn campaign(
        self: Arc<Self>,
        address: &str,
        timing: Timing,
    ) -> Result<Reign, Failure> {
        let lease_ms = timing.lease.as_millis() as u64;
        let holder = Holder { id: unique_id(), address: address.to_owned(), lease_ms };
        let is_ours = |sighting: &Sighting| sighting.stored.lease.is_held_by(&holder);
        let mut retries = Retries::new();
        loop {
            let sighting = self.wait_for(timing, |it| is_ours(it) || it.may_be_claimed()).await?;
            // A claim that landed unconfirmed is written again, since its age is not known.
            let last = sighting.stored.lease.term;
            let term = if is_ours(&sighting) { last } else { Term(last.0 + 1) };
            let claim = self.clone().claim(holder.clone(), term, sighting.stored.unchanged, timing);
            // If the campaign is dropped meanwhile, the task drops what it wins, which resigns.
            let claimed = tokio::spawn(claim).await;
            match claimed
                .map_err(|error| Error::Generic { store: "bucket", source: error.into() })?
            {
                Ok(reign) => return Ok(reign),
                Err(failure) if failure.is_transient() => {
                    tracing::debug!("cannot claim `{}`: {}", self.path, describe(&failure));
                }
                Err(failure) => return Err(failure),
            }
            retries.pause().await;
        }
    }

    async fn claim(
        self: Arc<Self>,
        holder: Holder,
        term: Term,
        condition: PutMode,
        timing: Timing,
    ) -> Result<Reign, Failure> {
        let sent = Instant::now();
        let unchanged = self.write(Lease { term, holder: Some(holder.clone()) }, condition).await?;
        let unchanged = Some(unchanged);
        Ok(Reign::begin(Tenure { election: self, holder, term, timing, unchanged }, sent))
    }
}
