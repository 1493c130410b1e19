//! The object that says who leads, and the times that go with it. The main type is [`Lease`].

use std::time::Duration;

use bytes::Bytes;
use neap_types::Term;
use object_store::path::Path;
use serde::{Deserialize, Serialize};

use crate::{
    failure::Failure,
    format::{decode_line, encode_line},
};

/// It stays when its holder resigns, since it carries the last term.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Lease {
    pub(super) term: Term,
    pub(super) holder: Option<Holder>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Holder {
    /// Of one campaign. Two candidates may have the same address.
    pub(super) id: String,
    pub(super) address: String,
    /// Stored, so that observers go by the holder's setting and not their own.
    pub(super) lease_ms: u64,
}

impl Lease {
    pub(super) fn is_held_by(&self, holder: &Holder) -> bool {
        self.holder.as_ref() == Some(holder)
    }

    pub(super) fn encode(&self) -> Bytes {
        encode_line(self).into()
    }

    pub(super) fn decode(path: &Path, bytes: &[u8]) -> Result<Self, Failure> {
        let lease: Self = decode_line(path, bytes)?;
        if lease.term == Term(u64::MAX) {
            return Err(Failure::damaged(path, "no term can follow its term"));
        }
        Ok(lease)
    }
}

/// Every interval of an election, from the length of its lease.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Timing {
    pub(super) lease: Duration,
}

impl Default for Timing {
    fn default() -> Self {
        Self::new(Duration::from_secs(10))
    }
}

impl Timing {
    pub(crate) fn new(lease: Duration) -> Self {
        Self { lease: lease.clamp(Duration::from_millis(100), Duration::from_secs(3600)) }
    }

    /// By default, two elections together make 0.6 writes a second.
    pub(super) fn renewal_interval(self) -> Duration {
        self.lease / 3
    }

    /// How long a holder trusts a write, from when it was sent. It stops before a rival may start.
    pub(super) fn trust(self) -> Duration {
        self.lease * 9 / 10
    }

    /// Leaves time for another try after a request that hangs.
    pub(super) fn renewal_request_time(self) -> Duration {
        (self.lease / 4).max(Duration::from_secs(1))
    }

    pub(super) fn poll_interval(self) -> Duration {
        (self.lease / 10).min(Duration::from_millis(500))
    }
}
