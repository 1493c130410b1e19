//! Appends in one round trip, and moves the tail out to segments as it grows.

use bytes::Bytes;
use futures::future::join;
use neap_storage::StorageError;
use object_store::PutMode;

use super::{
    Log, Step,
    head::{Head, Receipt, SegmentName},
    records,
};
use crate::names::unique_id;

/// Each append sends the tail again, which favours a short one. Each segment is a request when
/// loading, which favours a long one. This much adds about a millisecond to a write.
const SEGMENT_BYTES_MIN: usize = 64 * 1024;
/// Past this, sending a tail twice costs more than a second round trip.
const TAIL_BYTES_MAX: usize = 1024 * 1024;

impl Log {
    pub(crate) async fn append(&self, expected: u64, record: Bytes) -> Result<(), StorageError> {
        let mut known = self.known.lock().await;
        let head = self.head_reaching(&mut known, expected).await?;
        if head.version != expected {
            return Err(StorageError::Conflict);
        }
        let version = expected + 1;
        let receipt = Receipt { version, writer: self.writer.clone(), call: unique_id() };
        let tail: Vec<_> = head.tail.iter().chain([&record]).cloned().collect();
        let tail_bytes = records::encoded_size(&tail);
        if tail_bytes < SEGMENT_BYTES_MIN {
            return self.change(&mut known, |head| plan(head, &record, &receipt, None)).await;
        }

        let segment = SegmentName { first: head.tail_base() + 1, last: version, id: unique_id() };
        let bytes = records::encode(Vec::new(), &tail);
        if tail_bytes > TAIL_BYTES_MAX {
            self.store(&segment.key(), bytes).await?;
            let stored = Some(&segment);
            return self.change(&mut known, |head| plan(head, &record, &receipt, stored)).await;
        }

        // The segment travels beside this head, and the next head names it. If it is not stored,
        // the tail only stays long until the next append.
        let path = self.path(&segment.key());
        let (appended, stored) = join(
            self.change(&mut known, |head| plan(head, &record, &receipt, None)),
            self.requests.put(&path, bytes, PutMode::Overwrite),
        )
        .await;
        if let (Ok(()), Ok(_), Some(known)) = (&appended, stored, known.as_mut()) {
            known.head.adopt(segment);
        }
        appended
    }
}

fn plan(head: &Head, record: &Bytes, receipt: &Receipt, stored: Option<&SegmentName>) -> Step {
    if head.version + 1 == receipt.version {
        let mut head = head.clone();
        head.append(record.clone(), receipt.clone());
        if let Some(segment) = stored {
            head.adopt(segment.clone());
        }
        return Step::Write(head);
    }
    Step::End(match head.has_taken(receipt) {
        Some(true) => Ok(()),
        Some(false) => Err(StorageError::Conflict),
        None => Err(StorageError::OutcomeUnknown("many others have appended since".into())),
    })
}
