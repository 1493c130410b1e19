//! Why a client's call failed.

use super::JobStatus;
use crate::error::Error as Internal;

/// A failed call, sorted by what the caller can do about it.
///
/// A controller that dies is no error: the call goes to the next one.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The request is wrong, and repeating it will not help.
    #[error("{message}")]
    #[non_exhaustive]
    Refused {
        /// The cause and the remedy, and for a job file the line.
        message: String,
    },
    /// The state has no such job, or has forgotten it for its age.
    #[error("the state has no job {job:?}")]
    #[non_exhaustive]
    NoSuchJob {
        /// The number or name that was asked for.
        job: String,
    },
    /// The job that was waited for has failed, was cancelled, or is paused.
    #[error("job {} ({}) has not succeeded: {}", status.id, status.name, status.why)]
    #[non_exhaustive]
    Unsuccessful {
        /// The job as it was then.
        status: Box<JobStatus>,
    },
    /// The state could not be read or written. A change may have been made all the same.
    #[error("{message}")]
    #[non_exhaustive]
    State {
        /// The cause.
        message: String,
    },
}

impl From<Internal> for Error {
    fn from(error: Internal) -> Self {
        match error.missing_job() {
            Some(job) => Self::NoSuchJob { job: job.to_owned() },
            None if error.is_refusal() => Self::Refused { message: error.to_string() },
            None => Self::State { message: error.to_string() },
        }
    }
}
