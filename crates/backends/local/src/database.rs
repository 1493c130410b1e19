//! Making and opening `state.db`. The main type is [`Database`].

use std::{
    fs::{self, File},
    path::{self, Path, PathBuf},
    sync::{Mutex, PoisonError},
    time::Duration,
};

use rusqlite::{Connection, OpenFlags};

use crate::{
    LocalError,
    files::{FileId, Lock, create_private_folder, if_present, open_private},
};

const FILE_NAME: &str = "state.db";
const SCHEMA_VERSION: i32 = 1;

/// A snapshot takes the place of the last record that it covers, so a log's highest row always
/// gives its version.
const SCHEMA: &str = "
    CREATE TABLE entries (
        log TEXT NOT NULL,
        version INTEGER NOT NULL,
        is_snapshot INTEGER NOT NULL,
        bytes BLOB NOT NULL,
        PRIMARY KEY (log, version)
    ) STRICT;
    CREATE TABLE terms (cluster TEXT PRIMARY KEY, term INTEGER NOT NULL) STRICT, WITHOUT ROWID;
";

/// Far longer than the largest snapshot takes to write.
const LOCK_PATIENCE: Duration = Duration::from_secs(10);
/// Twice the size at which SQLite checkpoints, so the file shrinks only after an outsize write.
const WAL_BYTES_KEPT: i32 = 8 << 20;

/// One connection to the database of a state folder.
#[derive(Debug)]
pub(crate) struct Database {
    path: PathBuf,
    file: FileId,
    connection: Mutex<Connection>,
}

impl Database {
    pub(crate) fn open(folder: &Path) -> Result<Self, LocalError> {
        if let Some(database) = Self::open_existing(folder)? {
            return Ok(database);
        }
        create(folder)?;
        let gone = || LocalError::Replaced { path: folder.join(FILE_NAME) };
        Self::open_existing(folder)?.ok_or_else(gone)
    }

    pub(crate) fn open_existing(folder: &Path) -> Result<Option<Self>, LocalError> {
        let path = path::absolute(folder).map_err(LocalError::io(folder))?.join(FILE_NAME);
        let Some(metadata) = if_present(fs::metadata(&path)).map_err(LocalError::io(&path))? else {
            return Ok(None);
        };
        let (connection, found) = connect(&path).map_err(LocalError::sqlite(&path))?;
        if found > SCHEMA_VERSION {
            return Err(LocalError::TooNew { path, found, supported: SCHEMA_VERSION });
        }
        if found < 1 {
            return Err(LocalError::Damaged { path, source: "it holds no Neap state".into() });
        }
        Ok(Some(Self { path, file: FileId::of(&metadata), connection: Mutex::new(connection) }))
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// SQLite would go on writing to a deleted file, which nobody could ever read.
    pub(crate) fn check_in_place(&self) -> Result<(), LocalError> {
        if self.file.is_at(&self.path) {
            Ok(())
        } else {
            Err(LocalError::Replaced { path: self.path.clone() })
        }
    }

    /// Blocks until the connection is free and `work` is done.
    pub(crate) fn with<T>(
        &self,
        work: impl FnOnce(&mut Connection) -> rusqlite::Result<T>,
    ) -> Result<T, LocalError> {
        let mut connection = self.connection.lock().unwrap_or_else(PoisonError::into_inner);
        self.check_in_place()?;
        work(&mut connection).map_err(LocalError::sqlite(&self.path))
    }
}

/// Gives a connection and the version of its schema.
fn connect(path: &Path) -> rusqlite::Result<(Connection, i32)> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(path, flags)?;
    connection.busy_timeout(LOCK_PATIENCE)?;
    let version = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    connection.pragma_update(None, "synchronous", "FULL")?;
    connection.pragma_update(None, "journal_size_limit", WAL_BYTES_KEPT)?;
    Ok((connection, version))
}

/// Builds the database under another name, so that nobody sees half of one. In place, processes
/// that switch to WAL together would fail without waiting, and each step would need a sync.
fn create(folder: &Path) -> Result<(), LocalError> {
    let failed = LocalError::io(folder);
    create_private_folder(folder).map_err(&failed)?;
    let folder = &path::absolute(folder).map_err(&failed)?;
    let turn = File::open(folder).and_then(Lock::wait_for).map_err(&failed)?;
    let path = folder.join(FILE_NAME);
    if path.try_exists().map_err(&failed)? {
        return Ok(());
    }
    // SQLite would apply the log of a deleted database to the new one.
    for leftover in ["-wal", "-shm", ".new", ".new-wal", ".new-shm"] {
        if_present(fs::remove_file(folder.join(format!("{FILE_NAME}{leftover}"))))
            .map_err(&failed)?;
    }
    let draft = folder.join(format!("{FILE_NAME}.new"));
    let file = open_private(&draft).map_err(&failed)?;
    let script = format!(
        "PRAGMA synchronous = OFF; PRAGMA journal_mode = OFF;
         BEGIN; {SCHEMA} PRAGMA user_version = {SCHEMA_VERSION}; COMMIT;
         PRAGMA journal_mode = WAL;"
    );
    Connection::open(&draft)
        .and_then(|connection| connection.execute_batch(&script))
        .map_err(LocalError::sqlite(&draft))?;
    file.sync_all().map_err(&failed)?;
    // Closing any descriptor of a file drops this process's SQLite locks on it, so close it now.
    drop(file);
    fs::rename(&draft, &path).and_then(|()| turn.file().sync_all()).map_err(&failed)
}
