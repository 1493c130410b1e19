//! A failed request, sorted by what to do next. The main type is [`Failure`].

use std::{error::Error, iter};

use neap_coordination::CoordinationError;
use neap_storage::StorageError;
use tonic::{Code, Status};

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub(crate) struct Failure {
    pub(crate) kind: Kind,
    pub(crate) message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// No connection could be made.
    Unreachable,
    /// The handshake failed.
    Tls,
    /// The connection broke after it was made.
    Dropped,
    /// The member is not part of a quorum, and took nothing.
    NoQuorum,
    /// The member gave up on the request, or has not answered.
    Stalled,
    /// The member belongs to another etcd than the one that answered first.
    Foreign,
    TokenExpired,
    /// A password was sent, and the server has authentication turned off.
    PasswordNotWanted,
    Credentials,
    Denied,
    Full,
    /// The revision that was asked for has left the history.
    Compacted,
    LeaseGone,
    /// A lasting refusal of any other sort.
    Rejected,
    /// A stored value is missing, damaged or too new.
    Unreadable,
}

impl Failure {
    pub(crate) fn new(kind: Kind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    /// Whether another member would say the same.
    pub(crate) fn is_verdict(&self) -> bool {
        use Kind::*;
        !matches!(
            self.kind,
            Unreachable | Tls | Dropped | NoQuorum | Stalled | Foreign | TokenExpired
        )
    }

    /// Whether it may pass with nobody acting.
    pub(crate) fn is_transient(&self) -> bool {
        !self.is_verdict() || matches!(self.kind, Kind::Compacted | Kind::LeaseGone)
    }

    /// Whether the request may have taken effect, or still may.
    pub(crate) fn leaves_doubt(&self) -> bool {
        matches!(self.kind, Kind::Dropped | Kind::Stalled)
    }
}

impl From<etcd_client::Error> for Failure {
    fn from(error: etcd_client::Error) -> Self {
        use etcd_client::Error::*;
        match error {
            GRpcStatus(status) if status.source().is_some() => from_transport(&status),
            GRpcStatus(status) => from_server(&status),
            // The client's own words for a keep-alive that was answered with no time to live.
            LeaseKeepAliveError(text) if text == "lease not found" => {
                Self::new(Kind::LeaseGone, text)
            }
            // Connections are made lazily, so this can only come from setting TLS up.
            TransportError(error) => Self::new(Kind::Tls, root_cause(&error)),
            other => Self::new(Kind::Dropped, other.to_string()),
        }
    }
}

/// One code covers several of etcd's errors, so its own clients match on the text too.
fn from_server(status: &Status) -> Failure {
    let text = status.message();
    let by_text = [
        ("no leader", Kind::NoQuorum),
        ("database space exceeded", Kind::Full),
        ("has been compacted", Kind::Compacted),
        ("lease not found", Kind::LeaseGone),
        ("invalid auth token", Kind::TokenExpired),
        ("revision of auth store is old", Kind::TokenExpired),
        ("revision in header is old", Kind::TokenExpired),
        ("authentication is not enabled", Kind::PasswordNotWanted),
        ("authentication failed", Kind::Credentials),
        ("user name is empty", Kind::Credentials),
    ];
    let kind = match by_text.iter().find(|(words, _)| text.contains(words)) {
        Some(&(_, kind)) => kind,
        None => match status.code() {
            Code::PermissionDenied => Kind::Denied,
            Code::Unauthenticated => Kind::TokenExpired,
            Code::InvalidArgument | Code::OutOfRange | Code::Unimplemented | Code::DataLoss => {
                Kind::Rejected
            }
            Code::ResourceExhausted if text.contains("larger than max") => Kind::Rejected,
            _ => Kind::Stalled,
        },
    };
    let text = if text.is_empty() { status.code().description() } else { text };
    Failure::new(kind, text.trim_start_matches("etcdserver: "))
}

fn from_transport(status: &Status) -> Failure {
    let says = |words: &str| chain(status).any(|error| error.to_string().contains(words));
    let kind = if !chain(status).any(|error| error.is::<tonic::ConnectError>()) {
        Kind::Dropped
    } else if ["tcp ", "dns error", "timed out", "timeout", "deadline"].into_iter().any(says) {
        Kind::Unreachable
    } else {
        Kind::Tls
    };
    Failure::new(kind, root_cause(status))
}

fn chain<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    iter::successors(Some(error), |&error| error.source())
}

fn root_cause(error: &(dyn Error + 'static)) -> String {
    chain(error).last().unwrap_or(error).to_string()
}

/// For a call that is known to have written nothing.
impl From<Failure> for StorageError {
    fn from(failure: Failure) -> Self {
        match failure.kind {
            Kind::Unreadable => Self::Unreadable(failure.into()),
            _ if failure.is_transient() => Self::Unavailable(failure.into()),
            _ => Self::Refused(failure.into()),
        }
    }
}

impl From<Failure> for CoordinationError {
    fn from(failure: Failure) -> Self {
        let kind = if failure.is_transient() { Self::Unavailable } else { Self::Refused };
        kind(failure.into())
    }
}
