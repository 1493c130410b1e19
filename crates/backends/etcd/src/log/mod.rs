//! One log, kept under one prefix. The main type is [`Log`].
//!
//! `head` holds the log's version, and `base` the version of its snapshot. Neither is ever deleted,
//! so comparing against them turns a stale writer away whatever was compacted.

mod entry;
mod load;
mod slot;

use std::sync::Arc;

use etcd_client::{Compare, CompareOp, DeleteOptions, GetOptions, TxnOp};
use neap_storage::{LogName, StorageError};

use crate::{
    connection::{Connection, Pace},
    failure::Failure,
    format::{damaged, decode_number, encode_number, missing},
    keys::{just_after, padded, part_for},
};
use slot::{Filled, Slot};

pub(crate) struct Log<'a> {
    connection: &'a Arc<Connection>,
    prefix: String,
}

/// The two series of entries that a log has, each numbered by version.
#[derive(Clone, Copy)]
enum Series {
    Records,
    Snapshots,
}

/// How far a log reached at one revision of etcd.
struct Extent {
    base: u64,
    head: u64,
    revision: i64,
}

impl<'a> Log<'a> {
    pub(crate) fn new(connection: &'a Arc<Connection>, name: &LogName) -> Self {
        let prefix = format!("{}logs/{}/", connection.root(), part_for(name.as_str()));
        Self { connection, prefix }
    }

    pub(crate) async fn append(&self, expected: u64, record: &[u8]) -> Result<(), StorageError> {
        let version = expected.checked_add(1).ok_or(StorageError::Conflict)?;
        let mut effects = vec![TxnOp::put(self.head_key(), encode_number(version), None)];
        let is_open = if expected == 0 {
            effects.push(TxnOp::put(self.base_key(), encode_number(0), None));
            Compare::create_revision(self.head_key(), CompareOp::Equal, 0)
        } else {
            Compare::value(self.head_key(), CompareOp::Equal, encode_number(expected))
        };
        match self.fill(Slot { series: Series::Records, version, is_open, effects }, record).await?
        {
            Filled::ByUs => Ok(()),
            Filled::NotByUs => Err(StorageError::Conflict),
            Filled::Unknown => Err(StorageError::OutcomeUnknown(
                "a write to etcd was sent twice, and the log has moved on".into(),
            )),
        }
    }

    pub(crate) async fn compact(&self, through: u64, snapshot: &[u8]) -> Result<(), StorageError> {
        let extent = self.extent().await?;
        if through > extent.head {
            return Err(StorageError::Conflict);
        }
        if through <= extent.base {
            return Ok(());
        }
        let mut effects = vec![TxnOp::put(self.base_key(), encode_number(through), None)];
        // Whole ranges go, and with them the segments of writers that died halfway.
        for (series, kept) in [(Series::Records, through + 1), (Series::Snapshots, through)] {
            for key in [Self::entry_key, Self::segments_key] {
                let range = DeleteOptions::new().with_range(key(self, series, kept));
                effects.push(TxnOp::delete(key(self, series, 0), Some(range)));
            }
        }
        let is_open = Compare::value(self.base_key(), CompareOp::Less, encode_number(through));
        let slot = Slot { series: Series::Snapshots, version: through, is_open, effects };
        // Whoever closed the slot left a snapshot as new.
        self.fill(slot, snapshot).await.map(drop)
    }

    async fn extent(&self) -> Result<Extent, Failure> {
        let (base_key, head_key) = (self.base_key(), self.head_key());
        let both = GetOptions::new().with_range(just_after(&head_key));
        let found = self.connection.read(Pace::QUICK, &base_key, both).await?;
        if found.values.is_empty() {
            return Ok(Extent { base: 0, head: 0, revision: found.revision });
        }
        let find = |key: &str| {
            found.values.iter().find(|it| it.key() == key.as_bytes()).ok_or_else(|| missing(key))
        };
        let (head, base) = (decode_number(find(&head_key)?)?, decode_number(find(&base_key)?)?);
        if base > head || head == u64::MAX {
            return Err(damaged(find(&head_key)?));
        }
        Ok(Extent { base, head, revision: found.revision })
    }

    fn head_key(&self) -> String {
        format!("{}head", self.prefix)
    }

    fn base_key(&self) -> String {
        format!("{}base", self.prefix)
    }

    fn entry_key(&self, series: Series, version: u64) -> String {
        format!("{}{}/{}", self.prefix, series.name(), padded(version))
    }

    /// What the segments of every write to one slot start with.
    fn segments_key(&self, series: Series, version: u64) -> String {
        format!("{}segments/{}/{}/", self.prefix, series.name(), padded(version))
    }
}

impl Series {
    fn name(self) -> &'static str {
        match self {
            Self::Records => "records",
            Self::Snapshots => "snapshots",
        }
    }
}
