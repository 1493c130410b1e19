//! One log, kept in one folder. The main type is [`Log`].
//!
//! Every change is one conditional write of the log's head, which holds the newest records itself.
//! Older records and snapshots are in objects that never change, and count once a head names them.

mod append;
mod compact;
mod head;
mod load;
mod records;

use bytes::Bytes;
use neap_storage::StorageError;
use object_store::{PutMode, path::Path};
use tokio::sync::Mutex;

use crate::{
    failure::{Failure, Transient},
    names::unique_id,
    requests::Requests,
    retry::{Retries, patiently},
};
use head::Head;

const HEAD_KEY: &str = "head";

pub(crate) struct Log {
    requests: Requests,
    folder: Path,
    /// Names this connection in receipts.
    writer: String,
    /// The head as last seen, which saves a read before each write. It is locked during a change,
    /// so that a connection's appends and compactions do not turn each other away.
    known: Mutex<Option<KnownHead>>,
}

#[derive(Clone)]
struct KnownHead {
    head: Head,
    /// The condition for replacing it.
    unchanged: PutMode,
}

/// What a change makes of the head that it finds.
enum Step {
    Write(Head),
    End(Result<(), StorageError>),
}

impl Log {
    pub(crate) fn new(requests: Requests, folder: Path) -> Self {
        Self { requests, folder, writer: unique_id(), known: Mutex::new(None) }
    }

    fn path(&self, key: &str) -> Path {
        self.folder.clone().join(key)
    }

    async fn read_head(&self) -> Result<KnownHead, Failure> {
        let path = self.path(HEAD_KEY);
        Ok(match patiently(|| self.requests.get(&path)).await? {
            Some(object) => {
                KnownHead { head: Head::decode(&path, object.bytes)?, unchanged: object.unchanged }
            }
            None => KnownHead { head: Head::default(), unchanged: PutMode::Create },
        })
    }

    /// The known head if it has reached `version`, and otherwise the stored one. A log never goes
    /// back, so an old head can show that a version was passed, but not that it is still to come.
    async fn head_reaching<'a>(
        &self,
        known: &'a mut Option<KnownHead>,
        version: u64,
    ) -> Result<&'a Head, Failure> {
        let current = match known.take().filter(|known| known.head.version >= version) {
            Some(current) => current,
            None => self.read_head().await?,
        };
        Ok(&known.insert(current).head)
    }

    /// Stores a segment or a snapshot. Its key is new, so it needs no condition.
    async fn store(&self, key: &str, bytes: Bytes) -> Result<(), Failure> {
        let path = self.path(key);
        patiently(|| self.requests.put(&path, bytes.clone(), PutMode::Overwrite)).await?;
        Ok(())
    }

    /// Writes the head that `plan` makes of the current one. After a failed write `plan` is asked
    /// again, and must recognise its own work.
    ///
    /// Once the head has changed, no earlier try can land any more, so a plan's verdict is final.
    async fn change(
        &self,
        known: &mut Option<KnownHead>,
        plan: impl Fn(&Head) -> Step,
    ) -> Result<(), StorageError> {
        let path = self.path(HEAD_KEY);
        let mut retries = Retries::new();
        let mut may_have_landed = false;
        let failure = loop {
            // Taken out, so that a call that is dropped half way leaves nothing stale behind.
            let current = match known.take() {
                Some(current) => current,
                None => match self.read_head().await {
                    Ok(current) => current,
                    Err(failure) => break failure,
                },
            };
            let head = match plan(&current.head) {
                Step::Write(head) => head,
                Step::End(outcome) => {
                    *known = Some(current);
                    return outcome;
                }
            };
            let error = match self.requests.put(&path, head.encode(), current.unchanged).await {
                Ok(unchanged) => {
                    *known = Some(KnownHead { head, unchanged });
                    return Ok(());
                }
                Err(error) => error,
            };
            may_have_landed |= error.is_transient();
            if let Err(error) = retries.after(error).await {
                break error.into();
            }
        };
        Err(if may_have_landed {
            StorageError::OutcomeUnknown(failure.into())
        } else {
            failure.into()
        })
    }
}
