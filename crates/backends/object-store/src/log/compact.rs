//! Puts a snapshot in place, and deletes what it replaces.

use bytes::Bytes;
use neap_storage::StorageError;
use neap_types::describe;

use super::{
    Log, Step,
    head::{Head, SnapshotName},
};
use crate::{names::unique_id, retry::patiently};

impl Log {
    pub(crate) async fn compact(&self, through: u64, bytes: Bytes) -> Result<(), StorageError> {
        let snapshot = SnapshotName { through, id: unique_id() };
        {
            let mut known = self.known.lock().await;
            let head = self.head_reaching(&mut known, through).await?;
            if let Step::End(outcome) = plan(head, &snapshot) {
                return outcome;
            }
        }
        // Appends go on during the upload, which may be long.
        self.store(&snapshot.key(), bytes).await?;
        let compacted = {
            let mut known = self.known.lock().await;
            self.head_reaching(&mut known, through).await?;
            self.change(&mut known, |head| plan(head, &snapshot)).await?;
            known.clone()
        };
        if let Some(compacted) = compacted
            && let Err(error) = self.sweep(&compacted.head).await
        {
            let folder = &self.folder;
            tracing::warn!("cannot delete old objects in `{folder}`: {}", describe(&error));
        }
        Ok(())
    }

    /// Goes by a listing, so it also finds what failed calls and earlier sweeps have left.
    async fn sweep(&self, head: &Head) -> object_store::Result<()> {
        let mut paths = patiently(|| self.requests.list(&self.folder)).await?;
        paths.retain(|path| path.filename().is_some_and(|key| head.has_outlived(key)));
        patiently(|| self.requests.delete(paths.clone())).await
    }
}

fn plan(head: &Head, snapshot: &SnapshotName) -> Step {
    if snapshot.through <= head.base() {
        Step::End(Ok(()))
    } else if snapshot.through > head.version {
        Step::End(Err(StorageError::Conflict))
    } else {
        let mut head = head.clone();
        head.compact(snapshot.clone());
        Step::Write(head)
    }
}
