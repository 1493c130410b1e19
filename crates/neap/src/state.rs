//! The folder that `--state` names.

use std::{
    fs,
    io::{self, ErrorKind, Write},
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use neap_controller::Stored;
use neap_local::{LocalCoordinator, LocalStorage};
use neap_protocol::{Api, CallError, Credentials, Discovery, Locator, Token};
use neap_scheduler::Ledger;
use neap_storage::replay;
use neap_types::{ClusterName, describe};
use tokio::time::timeout;

use crate::{error::Error, paths};

const CREDENTIALS: &str = "credentials.json";
/// After this the stored state answers for a controller that is suspended.
const CONTROLLER_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) struct State {
    pub(crate) folder: PathBuf,
    pub(crate) storage: Arc<LocalStorage>,
    pub(crate) coordinator: Arc<LocalCoordinator>,
    pub(crate) credentials: Credentials,
    /// The connection to the controller that last answered.
    leader: Mutex<Option<Arc<dyn Api>>>,
}

/// The folder's one absolute name. It need not exist.
pub(crate) fn locate(typed: &Path) -> Result<PathBuf, Error> {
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
    pub(crate) fn open(typed: &Path) -> Result<Self, Error> {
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
    pub(crate) fn open_existing(typed: &Path) -> Result<Option<Self>, Error> {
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
        Ok(Self {
            folder,
            storage: Arc::new(storage),
            coordinator,
            credentials,
            leader: Mutex::default(),
        })
    }

    /// A folder holds one cluster.
    pub(crate) fn cluster(&self) -> ClusterName {
        "default".into()
    }

    pub(crate) fn discovery(&self, token: &Token) -> Discovery {
        Discovery::new(self.coordinator.clone(), self.cluster(), token.clone())
    }

    /// Makes a call that may be repeated. Gives `None` if no controller answers just now.
    pub(crate) async fn call<T, F: Future<Output = Result<T, CallError>>>(
        &self,
        call: impl Fn(Arc<dyn Api>) -> F,
    ) -> Result<Option<T>, Error> {
        let known = self.leader().clone();
        if let Some(api) = known {
            // Not even a refusal counts, since another program may have the old port by now.
            if let Ok(answer) = call(api).await {
                return Ok(Some(answer));
            }
            *self.leader() = None;
        }
        let located = self.discovery(&self.credentials.client).locate().await;
        let Some(Some(api)) = answered(located)? else { return Ok(None) };
        let answer = answered(call(api.clone()).await)?;
        *self.leader() = answer.is_some().then_some(api);
        Ok(answer)
    }

    /// The running controller's answer, if there is one and it comes soon.
    pub(crate) async fn ask<T, F: Future<Output = Result<T, CallError>>>(
        &self,
        call: impl Fn(Arc<dyn Api>) -> F,
    ) -> Option<T> {
        timeout(CONTROLLER_TIMEOUT, self.call(call)).await.ok()?.ok()?
    }

    fn leader(&self) -> MutexGuard<'_, Option<Arc<dyn Api>>> {
        self.leader.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn no_such_job(&self, job: &str) -> Error {
        Error::no_such_job(&self.folder, job)
    }

    pub(crate) fn stored(&self) -> Stored {
        Stored(self.storage.clone())
    }

    /// What is committed, whether or not a controller runs.
    pub(crate) async fn ledger(&self) -> Result<Ledger, Error> {
        replay(&*self.storage, &Ledger::LOG.into()).await.map_err(Error::failed)
    }
}

/// `None` if the call is to be repeated with the next leader.
pub(crate) fn answered<T>(result: Result<T, CallError>) -> Result<Option<T>, Error> {
    match result {
        Err(CallError::Unavailable(reason)) => {
            tracing::debug!("the controller is unavailable: {reason}");
            Ok(None)
        }
        other => Ok(Some(other?)),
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
