//! The management calls for a state that has no controller. The main type is [`Stored`].

use std::sync::Arc;

use neap_cloud::Offering;
use neap_fleet::instances::{InstanceManager, Records};
use neap_protocol::{CallError, FleetView, WorkerRange};
use neap_scheduler::{Event, Job, JobId, JobStatus, Ledger};
use neap_storage::{Journal, JournalError, JournalOptions, State, Storage};
use neap_types::{Money, PoolName, Term, Time};

use crate::{
    Pool,
    fleet_view::fleet_view,
    scales::{self, Scales},
};

/// A state's logs. It starts no fleet and hears no worker, so machines and tasks stay as they are.
///
/// Anyone may read. A change takes the one log over that it needs, for the winner of a term.
#[derive(Clone, Debug)]
pub struct Stored(pub Arc<dyn Storage>);

/// Why a change was not made.
#[derive(Debug, thiserror::Error)]
pub enum StoredError {
    /// The request is wrong.
    #[error(transparent)]
    Call(#[from] CallError),
    /// A log cannot be read or written.
    #[error(transparent)]
    Journal(#[from] JournalError),
}

impl Stored {
    /// The cluster file's pools, with the sizes that they were scaled to.
    pub async fn pools(&self, configured: &[Pool]) -> Result<Vec<Pool>, JournalError> {
        scales::inspect(&*self.0, configured).await
    }

    /// The machines as the last leader recorded them.
    pub async fn fleet(
        &self,
        configured: &[Pool],
        offerings: &[Offering],
        now: Time,
    ) -> Result<FleetView, JournalError> {
        let records = InstanceManager::inspect(&*self.0).await?;
        Ok(fleet_view(&records, offerings, configured, &self.pools(configured).await?, now))
    }

    /// The fleet of a state that does not exist.
    pub fn empty_fleet(configured: &[Pool]) -> FleetView {
        fleet_view(&Records::default(), &[], configured, configured, Time::default())
    }

    /// Each job's status, with what it has spent.
    pub async fn statuses(
        &self,
        jobs: impl IntoIterator<Item = &Job>,
        now: Time,
    ) -> Result<Vec<JobStatus>, JournalError> {
        let records = InstanceManager::inspect(&*self.0).await?;
        let spent = |job: &Job| records.spent(&job.id.account(), now);
        Ok(jobs
            .into_iter()
            .map(|job| JobStatus { spent: spent(job), ..job.stored_status() })
            .collect())
    }

    /// As [`Manage::Scale`](neap_protocol::Manage::Scale).
    pub async fn scale(
        &self,
        term: Term,
        configured: &[Pool],
        pool: &PoolName,
        size: WorkerRange,
    ) -> Result<(), StoredError> {
        // Before the takeover, which lets scales lapse, so that a refusal changes nothing.
        Pool::find(configured, pool)?;
        let options = JournalOptions::default().term(term);
        let mut scales = Scales::take_over(self.0.clone(), options, configured.to_vec()).await?;
        scales.scale(pool, size)?;
        scales.durable().await?;
        Ok(())
    }

    /// As [`Manage::SetBudget`](neap_protocol::Manage::SetBudget).
    pub async fn set_budget(
        &self,
        term: Term,
        job: &str,
        budget: Option<Money>,
        now: Time,
    ) -> Result<JobStatus, StoredError> {
        let options = JournalOptions::default().term(term);
        let (journal, mut ledger) =
            Journal::<Ledger>::take_over(self.0.clone(), Ledger::LOG.into(), options).await?;
        let id = unfinished_job(&ledger, job)?;
        let event = Event::BudgetSet { job: id, budget };
        ledger.apply(&event);
        journal.durable(journal.record([&event])).await?;
        let status = self.statuses(ledger.job(id), now).await?.pop();
        Ok(status.ok_or_else(|| no_such_job(job))?)
    }
}

pub(crate) fn no_such_job(job: &str) -> CallError {
    CallError::Refused(format!(
        "the state has no job {job:?}: `neap status` lists its jobs, and --state picks another"
    ))
}

/// The job with this number or name, if a new budget could still matter to it.
pub(crate) fn unfinished_job(ledger: &Ledger, job: &str) -> Result<JobId, CallError> {
    match ledger.find(job) {
        Some(job) if job.is_resumable() => Ok(job.id),
        Some(job) => Err(CallError::Refused(format!(
            "job {} has ended ({}), so a budget would change nothing: give --budget to the next run",
            job.id,
            job.stored_status().state
        ))),
        None => Err(no_such_job(job)),
    }
}
