//! Logs in SQLite. The main type is [`LocalStorage`].

use std::{path::Path, sync::Arc};

use async_trait::async_trait;
use bytes::Bytes;
use neap_storage::{Contents, LogName, Snapshot, Storage, StorageError, Version};
use rusqlite::{Connection, OptionalExtension, Transaction, TransactionBehavior};

use crate::{LocalError, database::Database, files::blocking};

/// A [`Storage`] in a folder's `state.db`. Each write is synced before it is confirmed.
#[derive(Clone, Debug)]
pub struct LocalStorage(Arc<Database>);

impl LocalStorage {
    /// Opens the state in `folder`, or makes one that only this user can read.
    ///
    /// It blocks, as a rule for a few milliseconds at most.
    pub fn open(folder: &Path) -> Result<Self, LocalError> {
        Ok(Self(Arc::new(Database::open(folder)?)))
    }

    /// Like [`LocalStorage::open`], but makes nothing if there is no state.
    pub fn open_existing(folder: &Path) -> Result<Option<Self>, LocalError> {
        Ok(Database::open_existing(folder)?.map(|database| Self(Arc::new(database))))
    }

    /// Runs `change` in a transaction. It answers `false` to refuse with a conflict.
    async fn write(
        &self,
        change: impl FnOnce(&Transaction<'_>) -> rusqlite::Result<bool> + Send + 'static,
    ) -> Result<(), StorageError> {
        let database = self.0.clone();
        blocking(move || {
            let mut began_commit = false;
            let outcome = database.with(|connection| {
                // A deferred transaction would fail at once, not wait, if another writer came first.
                let transaction =
                    connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
                if change(&transaction)? {
                    began_commit = true;
                    transaction.commit()?;
                }
                Ok(())
            });
            match outcome {
                Ok(()) if began_commit => Ok(()),
                Ok(()) => Err(StorageError::Conflict),
                Err(error) if began_commit => Err(StorageError::OutcomeUnknown(error.into())),
                Err(error) => Err(storage_error(error)),
            }
        })
        .await
    }
}

#[async_trait]
impl Storage for LocalStorage {
    async fn append(
        &self,
        log: &LogName,
        expected: Version,
        record: Bytes,
    ) -> Result<Version, StorageError> {
        let log = log.clone();
        self.write(move |transaction| {
            if version(transaction, &log)? != expected {
                return Ok(false);
            }
            insert(transaction, &log, expected.next(), false, &record)?;
            Ok(true)
        })
        .await?;
        Ok(expected.next())
    }

    async fn load(&self, log: &LogName) -> Result<Contents, StorageError> {
        let (database, log) = (self.0.clone(), log.clone());
        blocking(move || {
            database.with(|connection| read(connection, &log))?.map_err(|missing| {
                let problem = format!("record {missing} of the log `{log}` is missing");
                LocalError::Damaged { path: database.path().into(), source: problem.into() }
            })
        })
        .await
        .map_err(storage_error)
    }

    async fn compact(
        &self,
        log: &LogName,
        through: Version,
        snapshot: Bytes,
    ) -> Result<(), StorageError> {
        let log = log.clone();
        self.write(move |transaction| {
            if through > version(transaction, &log)? {
                return Ok(false);
            }
            let key = (log.as_str(), through.0.cast_signed());
            let is_still_a_record = transaction
                .prepare_cached(
                    "SELECT 1 FROM entries WHERE log = ?1 AND version = ?2 AND NOT is_snapshot",
                )?
                .exists(key)?;
            if is_still_a_record {
                // Deleting first lets the snapshot reuse the freed pages.
                transaction.execute("DELETE FROM entries WHERE log = ?1 AND version <= ?2", key)?;
                insert(transaction, &log, through, true, &snapshot)?;
            }
            Ok(true)
        })
        .await
    }
}

fn version(connection: &Connection, log: &LogName) -> rusqlite::Result<Version> {
    let last: Option<i64> = connection
        .prepare_cached("SELECT version FROM entries WHERE log = ?1 ORDER BY version DESC LIMIT 1")?
        .query_row([log.as_str()], |row| row.get(0))
        .optional()?;
    Ok(Version(last.unwrap_or(0).cast_unsigned()))
}

fn insert(
    connection: &Connection,
    log: &LogName,
    version: Version,
    is_snapshot: bool,
    bytes: &[u8],
) -> rusqlite::Result<()> {
    connection
        .prepare_cached("INSERT INTO entries VALUES (?1, ?2, ?3, ?4)")?
        .execute((log.as_str(), version.0.cast_signed(), is_snapshot, bytes))
        .map(drop)
}

/// The log, or its first missing record. One statement sees one moment, so a gap is damage.
fn read(connection: &Connection, log: &LogName) -> rusqlite::Result<Result<Contents, Version>> {
    let mut statement = connection.prepare_cached(
        "SELECT version, is_snapshot, bytes FROM entries WHERE log = ?1 ORDER BY version",
    )?;
    let mut rows = statement.query([log.as_str()])?;
    let mut contents = Contents::default();
    while let Some(row) = rows.next()? {
        let version = Version(row.get::<_, i64>(0)?.cast_unsigned());
        let bytes = Bytes::from(row.get::<_, Vec<u8>>(2)?);
        match row.get(1)? {
            true if contents.version() == Version(0) => {
                contents.snapshot = Some(Snapshot { through: version, bytes });
            }
            false if version == contents.version().next() => contents.records.push(bytes),
            _ => return Ok(Err(contents.version().next())),
        }
    }
    Ok(Ok(contents))
}

/// For a call that is known to have written nothing.
fn storage_error(error: LocalError) -> StorageError {
    match error {
        LocalError::Inaccessible { .. } | LocalError::Busy { .. } => {
            StorageError::Unavailable(error.into())
        }
        _ => StorageError::Unreadable(error.into()),
    }
}
