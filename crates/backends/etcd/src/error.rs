//! Why a connection could not be made. The main type is [`ConnectError`].

use crate::failure::{Failure, Kind};

/// Each message names the cause and the remedy, and holds no secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ConnectError {
    /// The URL is not `etcd://HOST:PORT,HOST:PORT/NAME`.
    #[error("{0}")]
    Url(String),
    /// A variable, or a file that it names, cannot be used.
    #[error("{0}")]
    Settings(String),
    /// No member answered, or those that did have no quorum. Trying again may help.
    #[error("{0}")]
    Unreachable(String),
    /// The two sides disagree on TLS, or one does not trust the other.
    #[error("{0}")]
    Tls(String),
    /// The user or the password is missing or wrong.
    #[error("{0}")]
    Credentials(String),
    /// The user may not read the keys of this name.
    #[error("{0}")]
    PermissionDenied(String),
    /// The server turned the first request down for another reason.
    #[error("{0}")]
    Rejected(String),
}

impl ConnectError {
    pub(crate) fn from_first_request(failure: &Failure) -> Self {
        let message = failure.to_string();
        match failure.kind {
            Kind::Tls => Self::Tls(message),
            Kind::Credentials => Self::Credentials(message),
            Kind::Denied => Self::PermissionDenied(message),
            _ if failure.is_transient() => Self::Unreachable(message),
            _ => Self::Rejected(message),
        }
    }
}
