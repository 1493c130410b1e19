//! How a command ends.

use std::fmt;

use neap_controller::StoredError;
use neap_protocol::CallError;
use neap_scheduler::SpecError;
use neap_types::describe;

use super::display::{print_json, printable, say};

/// The exit statuses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Exit {
    Success = 0,
    /// The job or the read failed, or the job paused.
    Failed = 1,
    /// The request was refused.
    Refused = 2,
    Interrupted = 130,
}

/// A message for the user, and the status to exit with.
#[derive(Debug)]
pub(crate) struct Error {
    exit: Exit,
    message: String,
    /// The controller's refusal of one key of a job, which only the job's origin can place.
    invalid: Option<Box<SpecError>>,
}

impl Error {
    pub(super) fn refused(message: impl Into<String>) -> Self {
        Self { exit: Exit::Refused, message: message.into(), invalid: None }
    }

    pub(super) fn failed(error: impl std::error::Error + 'static) -> Self {
        Self::failure(describe(&error))
    }

    pub(super) fn failure(message: impl Into<String>) -> Self {
        Self { exit: Exit::Failed, message: message.into(), invalid: None }
    }

    pub(super) fn interrupted() -> Self {
        Self { exit: Exit::Interrupted, message: "interrupted".into(), invalid: None }
    }

    pub(super) fn into_invalid(mut self) -> Result<SpecError, Self> {
        self.invalid.take().map(|invalid| *invalid).ok_or(self)
    }

    pub(super) fn report(self, json: bool) -> Exit {
        say(format_args!("error: {}", printable(&self.message)));
        if json {
            let _ = print_json(&serde_json::json!({ "error": self.message }));
        }
        self.exit
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl From<neap_data::Error> for Error {
    fn from(error: neap_data::Error) -> Self {
        if error.is_refusal() { Self::refused(describe(&error)) } else { Self::failed(error) }
    }
}

impl From<SpecError> for Error {
    fn from(error: SpecError) -> Self {
        Self { exit: Exit::Refused, message: error.to_string(), invalid: Some(error.into()) }
    }
}

impl From<CallError> for Error {
    fn from(error: CallError) -> Self {
        match error {
            CallError::Refused(reason) => Self::refused(reason),
            CallError::Invalid(error) => error.into(),
            CallError::Unavailable(_) => Self::failed(error),
        }
    }
}

impl From<StoredError> for Error {
    fn from(error: StoredError) -> Self {
        match error {
            StoredError::Call(error) => error.into(),
            StoredError::Journal(error) => Self::failed(error),
        }
    }
}
