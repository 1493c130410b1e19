//! The management calls for a state that has no controller. The main type is [`Stored`].

use std::sync::Arc;

use neap_cloud::Offering;
use neap_fleet::instances::{InstanceManager, Records};
use neap_protocol::{CallError, FleetView, WorkerRange};
use neap_scheduler::{Change, Event, Job, JobId, JobStatus, Ledger, Scheduler};
use neap_storage::{Journal, JournalError, JournalOptions, State, Storage};
use neap_types::{PoolName, Term, Time};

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
            .map(|job| JobStatus { spent: spent(job), ..job.stored_status(now) })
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

    /// As [`Manage::Update`](neap_protocol::Manage::Update).
    pub async fn update(
        &self,
        term: Term,
        job: &str,
        changes: &[Change],
        now: Time,
    ) -> Result<JobStatus, StoredError> {
        self.change_job(term, now, |ledger| {
            let job = job_to_update(ledger, job, now)?;
            Ok((
                job,
                changes.iter().map(|&change| Event::Changed { job, change, at: now }).collect(),
            ))
        })
        .await
    }

    /// As [`Manage::Cancel`](neap_protocol::Manage::Cancel). Tasks that the last leader left running
    /// are stopped by the next.
    pub async fn cancel(&self, term: Term, job: &str, now: Time) -> Result<JobStatus, StoredError> {
        self.change_job(term, now, |ledger| {
            let job = find_job(ledger, job)?;
            let event = Event::Cancelled { job, replaced: false, at: now };
            Ok((job, Vec::from_iter(ledger.job(job).filter(|it| it.is_resumable()).map(|_| event))))
        })
        .await
    }

    async fn change_job(
        &self,
        term: Term,
        now: Time,
        decide: impl FnOnce(&Ledger) -> Result<(JobId, Vec<Event>), CallError>,
    ) -> Result<JobStatus, StoredError> {
        let options = JournalOptions::default().term(term);
        let (journal, mut ledger) =
            Journal::<Ledger>::take_over(self.0.clone(), Ledger::LOG.into(), options).await?;
        let (job, events) = decide(&ledger)?;
        events.iter().for_each(|event| ledger.apply(event));
        journal.durable(journal.record(&events)).await?;
        let status = self.statuses(ledger.job(job), now).await?.pop();
        Ok(status.or(ledger.dropped_status(job)).ok_or_else(|| no_such_job(&job.to_string()))?)
    }
}

pub(crate) fn no_such_job(job: &str) -> CallError {
    CallError::Refused(format!(
        "the state has no job {job:?}: `neap status` lists its jobs, and --state picks another"
    ))
}

/// The job with this number or name. By its number, one that has been dropped is found too.
pub(crate) fn find_job(ledger: &Ledger, job: &str) -> Result<JobId, CallError> {
    let dropped = job.parse().ok().filter(|&job| ledger.dropped_status(job).is_some());
    dropped.or_else(|| Some(ledger.find(job)?.id)).ok_or_else(|| no_such_job(job))
}

/// The number of the job with this number or name, and the names of its secrets.
pub fn secret_names(ledger: &Ledger, job: &str) -> Option<(JobId, Vec<String>)> {
    let job = find_job(ledger, job).ok()?;
    let names = ledger.job(job).into_iter().flat_map(|job| job.spec.secrets());
    Some((job, names.map(String::from).collect()))
}

pub(crate) fn update_job(
    scheduler: &mut Scheduler,
    now: Time,
    job: &str,
    changes: &[Change],
) -> Result<JobId, CallError> {
    let job = job_to_update(scheduler.ledger(), job, now)?;
    changes.iter().for_each(|&change| scheduler.change(now, job, change));
    Ok(job)
}

pub(crate) fn cancel_job(
    scheduler: &mut Scheduler,
    now: Time,
    job: &str,
) -> Result<JobId, CallError> {
    find_job(scheduler.ledger(), job).inspect(|&job| scheduler.cancel(now, job))
}

/// The job with this number or name, if a change could still matter to it.
fn job_to_update(ledger: &Ledger, job: &str, now: Time) -> Result<JobId, CallError> {
    let id = find_job(ledger, job)?;
    let state = match ledger.job(id) {
        Some(job) if !job.has_succeeded() && !job.replaced => return Ok(id),
        Some(job) => job.stored_status(now).state.to_string(),
        None => "dropped".to_owned(),
    };
    Err(CallError::Refused(format!(
        "job {id} has ended ({state}), so this would change nothing: give it to the next run"
    )))
}
