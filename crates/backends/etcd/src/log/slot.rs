//! Writes one record or snapshot of any size. The main type is [`Slot`].
//!
//! Segments come first, and mean nothing until one transaction stores the entry that names them.

use std::sync::Arc;

use etcd_client::{
    Client, Compare, DeleteOptions, GetOptions, KeyValue, Txn, TxnOp, TxnOpResponse, TxnResponse,
};
use neap_storage::StorageError;

use super::{
    Log, Series,
    entry::{Entry, SEGMENT_BYTES},
};
use crate::{
    connection::{Outcome, Pace},
    failure::{Failure, Kind},
};

/// The place of one entry.
pub(super) struct Slot {
    pub(super) series: Series,
    pub(super) version: u64,
    /// Holds until somebody fills the slot, and never after that.
    pub(super) is_open: Compare,
    /// What else changes when it is filled.
    pub(super) effects: Vec<TxnOp>,
}

pub(super) enum Filled {
    ByUs,
    NotByUs,
    /// The slot is not open, and holds no entry that would tell whether one of our tries landed.
    Unknown,
}

impl Log<'_> {
    pub(super) async fn fill(&self, slot: Slot, bytes: &[u8]) -> Result<Filled, StorageError> {
        let entry = Entry::new(bytes);
        if entry.inline.is_some() {
            return self.commit(slot, &entry).await;
        }
        let segments = self.segments_key(slot.series, slot.version);
        let filled = match self.upload(&slot, &entry, bytes).await {
            Ok(true) => self.commit(slot, &entry).await,
            Ok(false) => Ok(Filled::NotByUs),
            Err(failure) => Err(failure.into()),
        };
        let may_be_named = matches!(
            filled,
            Ok(Filled::ByUs | Filled::Unknown) | Err(StorageError::OutcomeUnknown(_))
        );
        if !may_be_named {
            self.discard(entry.segments_key(&segments));
        }
        filled
    }

    /// False if the slot is not open. So no segment arrives after the compaction that sweeps it.
    async fn upload(&self, slot: &Slot, entry: &Entry<'_>, bytes: &[u8]) -> Result<bool, Failure> {
        let segments = self.segments_key(slot.series, slot.version);
        for (index, segment) in bytes.chunks(SEGMENT_BYTES).enumerate() {
            let put = TxnOp::put(entry.segment_key(&segments, index), segment, None);
            let txn = Txn::new().when([slot.is_open.clone()]).and_then([put]);
            if !self.connection.write(txn, segment.len()).await.result?.succeeded() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    async fn commit(&self, slot: Slot, entry: &Entry<'_>) -> Result<Filled, StorageError> {
        let Slot { series, version, is_open, mut effects } = slot;
        let (key, value) = (self.entry_key(series, version), entry.encode());
        let bytes = value.len();
        effects.push(TxnOp::put(key.as_str(), value, None));
        let occupant = TxnOp::get(key.as_str(), None);
        let txn = Txn::new().when([is_open]).and_then(effects).or_else([occupant]);
        let Outcome { result, is_in_doubt } = self.connection.write(txn, bytes).await;
        match result {
            Ok(reply) if reply.succeeded() => Ok(Filled::ByUs),
            Ok(reply) => Ok(match occupant_in(&reply) {
                Some(stored) if entry.is_stored_as(&stored) => Filled::ByUs,
                None if is_in_doubt => Filled::Unknown,
                _ => Filled::NotByUs,
            }),
            Err(failure) if is_in_doubt => Err(StorageError::OutcomeUnknown(failure.into())),
            // A member that runs out of space as it applies a write keeps it, and says it is full.
            Err(failure) if failure.kind == Kind::Full => {
                match self.connection.read(Pace::QUICK, &key, GetOptions::new()).await {
                    Ok(found) if found.values.iter().any(|it| entry.is_stored_as(it)) => {
                        Ok(Filled::ByUs)
                    }
                    Ok(_) => Err(failure.into()),
                    Err(_) => Err(StorageError::OutcomeUnknown(failure.into())),
                }
            }
            Err(failure) => Err(failure.into()),
        }
    }

    /// Deletes segments in the background. If that fails, a later compaction sweeps them.
    fn discard(&self, prefix: String) {
        let connection = self.connection.clone();
        tokio::spawn(async move {
            let delete = |client: Arc<Client>| {
                let (prefix, options) = (prefix.clone(), DeleteOptions::new().with_prefix());
                async move { client.kv_client().delete(prefix, Some(options)).await }
            };
            connection.send(Pace::QUICK, delete).await;
        });
    }
}

fn occupant_in(reply: &TxnResponse) -> Option<KeyValue> {
    match reply.op_responses().pop()? {
        TxnOpResponse::Get(mut found) => found.take_kvs().pop(),
        _ => None,
    }
}
