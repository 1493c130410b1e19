//! What a machine can learn of itself, by IMDSv2. The main type is [`Metadata`].

use std::time::{Duration, SystemTime};

use neap_types::{Cause, MachineId};

use crate::Addresses;

/// A reader of the instance metadata service.
#[derive(Clone, Debug)]
pub struct Metadata {}

/// The metadata service could not be read.
#[derive(Debug, thiserror::Error)]
#[error("cannot read the instance metadata at {base}")]
pub struct MetadataError {
    base: String,
    source: Cause,
}

/// EC2's word that it takes this machine back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SpotNotice {
    /// When, if the notice could be read. It is two minutes ahead at best.
    pub at: Option<SystemTime>,
}

impl Metadata {
    /// Where the service is on a real machine.
    pub const BASE: &str = "http://169.254.169.254";

    /// A reader of the service at `base`, such as [`Metadata::BASE`]. It makes no call yet.
    ///
    /// With `AWS_EC2_METADATA_DISABLED=true` it refuses any address but loopback.
    pub fn new(base: &str) -> Result<Self, MetadataError> {
        unimplemented!()
    }

    /// This machine's id, as listings give it.
    pub async fn instance_id(&self) -> Result<MachineId, MetadataError> {
        unimplemented!()
    }

    /// This machine's addresses.
    pub async fn addresses(&self) -> Result<Addresses, MetadataError> {
        unimplemented!()
    }

    /// Asks every `interval` (AWS advises 5 s) until there is a notice, and outlasts any error.
    pub async fn spot_notice(&self, interval: Duration) -> SpotNotice {
        unimplemented!()
    }
}
