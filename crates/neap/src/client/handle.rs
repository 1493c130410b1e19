//! One submitted job. The main type is [`JobHandle`].

use std::{
    fmt,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use neap_protocol::{Environment, Given, JobUpdate};
use neap_scheduler::Change;
use neap_types::Money;

use super::{Error, JobId, JobState, JobStatus, When};
use crate::{
    cluster::Cluster,
    error::Error as Internal,
    jobs::{self, LogChoice, Logs, Submitted, Updates, Watch},
    state::State,
};

/// How long a submission's stream is kept for a wait that follows at once. Updates that nobody reads
/// would in the end stall every call on the connection.
const STREAM_KEPT: Duration = Duration::from_millis(250);

type Parked = Mutex<Option<(JobUpdate, Updates)>>;

/// A job of a state. Dropping the handle does nothing to the job.
#[derive(Clone)]
pub struct JobHandle {
    state: Arc<State>,
    id: JobId,
    /// Handed to each controller that is met while waiting.
    secrets: Environment,
    stream: Arc<Parked>,
}

/// Which of a job's logs are wanted. The default is all of them.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct LogFilter(LogChoice);

/// What one attempt has logged so far.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Log {
    /// Its stage's name.
    pub stage: String,
    /// Its task's index, from 0.
    pub task: u32,
    /// Its number, from 1.
    pub attempt: u32,
    /// Bytes that are not UTF-8 are replaced.
    pub text: String,
}

impl JobHandle {
    pub(super) fn new(state: Arc<State>, job: &str, secrets: Environment) -> Result<Self, Error> {
        Ok(Self { state, id: JobId::of(job)?, secrets, stream: Arc::default() })
    }

    pub(super) fn submitted(
        state: Arc<State>,
        submitted: Submitted,
        secrets: Environment,
    ) -> Result<Self, Error> {
        let handle = Self::new(state, &submitted.first.status.job, secrets)?;
        handle.park(submitted);
        Ok(handle)
    }

    /// The job's number.
    pub fn id(&self) -> JobId {
        self.id
    }

    /// Waits for the job's end, through any number of controllers and the times with none. Only a
    /// committed success is `Ok`; a job that has failed, was cancelled or is paused until somebody
    /// acts on it gives [`Error::Unsuccessful`].
    ///
    /// Dropping the future, as a time-out does, does nothing to the job.
    pub async fn wait(&self) -> Result<JobStatus, Error> {
        let job = self.id.to_string();
        let watch = Watch { state: &self.state, job: &job, secrets: &self.secrets };
        let stream = replace(&self.stream, None);
        let status = self.typed(watch.until_settled(stream, |_| {}).await).await?;
        match JobStatus::of(status)? {
            status if status.state == JobState::Succeeded => Ok(status),
            status => Err(Error::Unsuccessful { status: status.into() }),
        }
    }

    /// The job as it is now.
    pub async fn status(&self) -> Result<JobStatus, Error> {
        JobStatus::of(jobs::status(&self.state, &self.id.to_string()).await?)
    }

    /// Stops the job, and returns once its tasks are stopped. What is committed stays, and a job that
    /// has succeeded stays so.
    pub async fn cancel(&self) -> Result<JobStatus, Error> {
        replace(&self.stream, None);
        JobStatus::of(self.typed(jobs::cancel(&self.state, &self.id.to_string()).await).await?)
    }

    /// Has what is missing of a failed, cancelled or paused job run, and returns once that is durable.
    ///
    /// Use the handle that it gives. If nothing was committed and the input has changed or the output
    /// is gone, that is of a new job which takes this one's place.
    pub async fn retry(&self) -> Result<Self, Error> {
        replace(&self.stream, None);
        let given = Given::Retry(self.id.to_string());
        let request = jobs::standing_request(given, None, self.secrets.clone());
        let submitted = jobs::submit(&self.state, &Cluster::by_hand(), &request).await;
        let submitted = self.typed(submitted).await?;
        Self::submitted(self.state.clone(), submitted, self.secrets.clone())
    }

    /// Changes an unfinished job's priority. Running tasks are left alone.
    pub async fn set_priority(&self, priority: i32) -> Result<JobStatus, Error> {
        self.change(Change::Priority(priority)).await
    }

    /// Changes or removes an unfinished job's deadline. A length of time counts from now.
    pub async fn set_deadline(&self, deadline: Option<When>) -> Result<JobStatus, Error> {
        self.change(Change::Deadline(deadline.map(|when| when.0))).await
    }

    /// Changes or removes an unfinished job's budget, which includes what is spent.
    pub async fn set_budget(&self, budget: Option<Money>) -> Result<JobStatus, Error> {
        self.change(Change::Budget(budget)).await
    }

    /// The chosen attempts' logs, in the order of stages, tasks and attempts. They are all read into
    /// memory, and each may have 8 MiB.
    pub async fn logs(&self, filter: LogFilter) -> Result<Vec<Log>, Error> {
        let status = jobs::status(&self.state, &self.id.to_string()).await?;
        let (logs, mut read) = (Logs::of(&self.state, &status, filter.0).await?, Vec::new());
        for log in logs.list().await? {
            read.push(Log {
                stage: log.stage.to_owned(),
                task: log.attempt.task.index,
                attempt: log.attempt.number,
                text: String::from_utf8_lossy(&logs.read(&log, 0).await?).into_owned(),
            });
        }
        Ok(read)
    }

    async fn change(&self, change: Change) -> Result<JobStatus, Error> {
        replace(&self.stream, None);
        let changed = jobs::update(&self.state, &self.id.to_string(), &[change]).await;
        JobStatus::of(self.typed(changed).await?)
    }

    fn park(&self, Submitted { first, updates }: Submitted) {
        replace(&self.stream, updates.map(|updates| (first, updates)));
        let stream = Arc::downgrade(&self.stream);
        tokio::spawn(async move {
            tokio::time::sleep(STREAM_KEPT).await;
            stream.upgrade().and_then(|stream| replace(&stream, None));
        });
    }

    /// A controller's refusal is only text, so this looks whether the job is gone.
    async fn typed<T>(&self, result: Result<T, Internal>) -> Result<T, Error> {
        if result.as_ref().is_err_and(Internal::is_refusal) {
            self.status().await?;
        }
        Ok(result?)
    }
}

fn replace(parked: &Parked, stream: Option<(JobUpdate, Updates)>) -> Option<(JobUpdate, Updates)> {
    std::mem::replace(&mut parked.lock().unwrap_or_else(PoisonError::into_inner), stream)
}

impl fmt::Debug for JobHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut shown = f.debug_struct("JobHandle");
        shown.field("state", &self.state.place).field("id", &self.id).finish_non_exhaustive()
    }
}

impl LogFilter {
    /// Every log of the job.
    pub fn all() -> Self {
        Self::default()
    }

    /// Only those of this stage.
    pub fn stage(self, name: impl Into<String>) -> Self {
        Self(LogChoice { stage: Some(name.into()), ..self.0 })
    }

    /// Only those of the task with this index.
    pub fn task(self, index: u32) -> Self {
        Self(LogChoice { task: Some(index), ..self.0 })
    }

    /// Only those of attempts with this number.
    pub fn attempt(self, number: u32) -> Self {
        Self(LogChoice { attempt: Some(number), ..self.0 })
    }
}
