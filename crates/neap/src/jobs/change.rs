//! Cancelling and updating a job.

use neap_protocol::{Environment, Manage, Managed};
use neap_scheduler::{Change, JobState, JobStatus};
use neap_types::Clock;

use super::Watch;
use crate::{
    election::{Authority, ask_or_lead},
    error::Error,
    state::State,
};

/// Returns once the job's tasks are stopped. With no controller, workers that still run some stop
/// them when they meet the next one, or have been alone for too long.
pub(crate) async fn cancel(state: &State, job: &str) -> Result<JobStatus, Error> {
    let status = match ask_or_lead(state, Manage::Cancel { job: job.to_owned() }).await? {
        Authority::Controller(answer) => job_in(answer)?,
        Authority::Ours(office) => {
            let (stored, now) = (state.backend()?.stored(), Clock::system().now());
            office.briefly(|term| stored.cancel(term, job, now)).await?
        }
    };
    if status.state != JobState::Running {
        return Ok(status);
    }
    let watch = Watch { state, job: &status.job, secrets: &Environment::default() };
    watch.until_settled(None, |_| {}).await
}

pub(crate) async fn update(
    state: &State,
    job: &str,
    changes: &[Change],
) -> Result<JobStatus, Error> {
    let request = Manage::Update { job: job.to_owned(), changes: changes.to_vec() };
    match ask_or_lead(state, request).await? {
        Authority::Controller(answer) => job_in(answer),
        Authority::Ours(office) => {
            let (stored, now) = (state.backend()?.stored(), Clock::system().now());
            Ok(office.briefly(|term| stored.update(term, job, changes, now)).await?)
        }
    }
}

fn job_in(answer: Managed) -> Result<JobStatus, Error> {
    match answer {
        Managed::Job(status) => Ok(*status),
        _ => Err(Error::unexpected_answer()),
    }
}
