//! The contents of `_SUCCESS`. This is a stored format: add to it, and never change what is there.

use std::io;

use neap_scheduler::Opaque;
use serde::{Deserialize, Serialize};

use super::Folder;

#[derive(Serialize, Deserialize)]
pub(super) struct Manifest {
    /// Named so that no other tool's `_SUCCESS` is taken for ours.
    pub(super) neap_manifest: u32,
    pub(super) job: String,
    pub(super) name: String,
    pub(super) stage: String,
    /// Of all parts, if they are the answers to shards.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) rows: Option<u64>,
    pub(super) parts: Vec<Entry>,
}

/// One published file.
#[derive(Serialize, Deserialize)]
pub(super) struct Entry {
    pub(super) name: String,
    pub(super) task: u32,
    pub(super) bytes: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) rows: Option<u64>,
    /// The objects and versions that it came from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) inputs: Option<Opaque>,
}

impl Manifest {
    pub(super) const FORMAT: u32 = 1;

    /// `None` if the file is absent, or is not Neap's.
    pub(super) async fn read(folder: &dyn Folder, name: &str) -> io::Result<Option<Self>> {
        Ok(folder.read(name).await?.and_then(|bytes| serde_json::from_slice(&bytes).ok()))
    }
}
