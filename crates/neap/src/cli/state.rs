//! The folder that `--state` names.

use std::{
    fs,
    io::{self, ErrorKind, Write},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use neap_controller::Stored;
use neap_local::{LocalCoordinator, LocalStorage};
use neap_protocol::{Api, CallError, Credentials, Discovery, Locator, Token};
use neap_scheduler::Ledger;
use neap_storage::replay;
use neap_types::{ClusterName, describe};
use tokio::time::timeout;

use super::{Error, paths};

const CREDENTIALS: &str = "credentials.json";
/// After this the stored state answers for a controller that is suspended.
const CONTROLLER_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) struct State {
    pub(super) folder: PathBuf,
    pub(super) storage: Arc<LocalStorage>,
    pub(super) coordinator: Arc<LocalCoordinator>,
    pub(super) credentials: Credentials,
}

/// The folder's one absolute name. It need not exist.
pub(super) fn locate(typed: &Path) -> Result<PathBuf, Error> {
    if typed.to_string_lossy().contains("://") {
        let typed = typed.display();
        return Err(Error::refused(format!(
            "cannot keep the state in {typed}: give a local folder"
        )));
    }
    Ok(paths::resolve(&paths::current_folder()?, typed))
}

fn unusable(error: impl std::error::Error + 'static) -> Error {
    Error::refused(describe(&error))
}

impl State {
    /// Creates it if need be.
    pub(super) fn open(typed: &Path) -> Result<Self, Error> {
        let folder = locate(typed)?;
        let is_new = !folder.exists();
        let storage = LocalStorage::open(&folder).map_err(unusable)?;
        if is_new {
            // It is usually made inside a project, and holds secrets.
            let _ = fs::write(folder.join(".gitignore"), "*\n");
        }
        Self::with_storage(folder, storage)
    }

    /// Creates nothing.
    pub(super) fn open_existing(typed: &Path) -> Result<Option<Self>, Error> {
        let folder = locate(typed)?;
        let storage = LocalStorage::open_existing(&folder).map_err(unusable)?;
        storage.map(|storage| Self::with_storage(folder, storage)).transpose()
    }

    fn with_storage(folder: PathBuf, storage: LocalStorage) -> Result<Self, Error> {
        let coordinator = Arc::new(LocalCoordinator::open(&folder).map_err(unusable)?);
        let credentials = credentials(&folder).map_err(|error| {
            Error::refused(format!(
                "cannot use {} ({error}): if it is damaged, remove it while no job runs",
                folder.join(CREDENTIALS).display()
            ))
        })?;
        Ok(Self { folder, storage: Arc::new(storage), coordinator, credentials })
    }

    /// A folder holds one cluster.
    pub(super) fn cluster(&self) -> ClusterName {
        "default".into()
    }

    pub(super) fn discovery(&self, token: &Token) -> Discovery {
        Discovery::new(self.coordinator.clone(), self.cluster(), token.clone())
    }

    /// The running controller's answer, if there is one and it comes soon.
    pub(super) async fn ask<T>(
        &self,
        call: impl AsyncFnOnce(&dyn Api) -> Result<T, CallError>,
    ) -> Option<T> {
        let ask = async {
            let api = self.discovery(&self.credentials.client).locate().await.ok()??;
            call(&*api).await.ok()
        };
        timeout(CONTROLLER_TIMEOUT, ask).await.ok()?
    }

    pub(super) fn stored(&self) -> Stored {
        Stored(self.storage.clone())
    }

    /// What is committed, whether or not a controller runs.
    pub(super) async fn ledger(&self) -> Result<Ledger, Error> {
        replay(&*self.storage, &Ledger::LOG.into()).await.map_err(Error::failed)
    }
}

/// Of several commands that start at once, one makes the file and all use it.
fn credentials(folder: &Path) -> io::Result<Credentials> {
    let path = folder.join(CREDENTIALS);
    if !path.exists() {
        // A temporary file can be read by its owner alone.
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(&serde_json::to_vec(&Credentials::generate()?)?)?;
        file.as_file().sync_all()?;
        match file.persist_noclobber(&path) {
            Err(refused) if refused.error.kind() != ErrorKind::AlreadyExists => {
                return Err(refused.error);
            }
            _ => {}
        }
    }
    Ok(serde_json::from_slice(&fs::read(path)?)?)
}
