//! The controller's calls, apart from any transport.

use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::BoxStream;
use neap_scheduler::{JobKey, JobStatus, SpecError};

use crate::{AttachRequest, FromWorker, JobUpdate, Manage, Managed, ToWorker};

/// What a leading controller answers. Nothing that it says is ahead of its journal.
#[async_trait]
pub trait Api: Send + Sync + 'static {
    /// Opens a worker's link. The first message must be a hello; either side may end its stream.
    async fn work(
        &self,
        messages: BoxStream<'static, FromWorker>,
    ) -> Result<BoxStream<'static, ToWorker>, CallError>;

    /// Submits, resumes or watches a job. Unless it is standing, it runs for as long as the stream is
    /// held. The first update says that the request is durable, and the last is
    /// [`JobUpdate::settled`]; a stream that ends before that has lost its controller.
    async fn attach(
        &self,
        request: AttachRequest,
    ) -> Result<BoxStream<'static, JobUpdate>, CallError>;

    /// Stops the work that was attached under `key`. Its stream goes on until the job has settled.
    async fn detach(&self, key: JobKey) -> Result<(), CallError>;

    /// Every job, or the one with this number or name.
    async fn status(&self, job: Option<String>) -> Result<Vec<JobStatus>, CallError>;

    /// Looks at the fleet, or changes a limit or a job. A change is durable when this returns.
    async fn manage(&self, request: Manage) -> Result<Managed, CallError>;
}

/// Finds whichever controller leads now.
#[async_trait]
pub trait Locator: Send + Sync + 'static {
    /// The leader, or `None` if there is none.
    async fn locate(&self) -> Result<Option<Arc<dyn Api>>, CallError>;
}

/// A failed call, sorted by what the caller should do next.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CallError {
    /// The controller is gone, or going. Find the leader again and repeat the call.
    #[error("the controller is unavailable: {0}")]
    Unavailable(String),
    /// Repeating it will not help. The text gives the cause and the remedy.
    #[error("{0}")]
    Refused(String),
    /// As `Refused`, for one key of the job.
    #[error(transparent)]
    Invalid(SpecError),
}
