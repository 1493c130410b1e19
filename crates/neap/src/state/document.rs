//! A small value that any process may change. The main type is [`Document`].

use std::{io, time::Duration};

use neap_storage::{Contents, LogName, Storage, StorageError, Version};
use neap_types::describe;
use serde::{Serialize, de::DeserializeOwned};
use tokio::time::{Instant, sleep};

use crate::error::Error;

const PATIENCE: Duration = Duration::from_secs(8);
const RETRY_PAUSE: Duration = Duration::from_millis(100);

/// A log whose last record is the value, as JSON.
pub(crate) struct Document<'a> {
    storage: &'a dyn Storage,
    log: LogName,
}

impl<'a> Document<'a> {
    pub(crate) fn new(storage: &'a dyn Storage, name: &str) -> Self {
        Self { storage, log: name.into() }
    }

    pub(crate) async fn read<T: DeserializeOwned>(&self) -> Result<Option<T>, Error> {
        Ok(self.load().await?.0)
    }

    /// Of several processes that start at once, one makes the value and all use it.
    pub(super) async fn or_make<T: Serialize + DeserializeOwned + Clone + Send>(
        &self,
        make: fn() -> io::Result<T>,
    ) -> Result<T, Error> {
        let made = make().map_err(Error::failed)?;
        let value = self.change(|value| value.is_none().then(|| made.clone())).await?;
        Ok(value.unwrap_or(made))
    }

    /// Writes what `change` gives until that gives `None`, and gives the value then. So a write
    /// whose outcome is unknown needs no care.
    pub(crate) async fn change<T: Serialize + DeserializeOwned + Send>(
        &self,
        mut change: impl FnMut(Option<&T>) -> Option<T>,
    ) -> Result<Option<T>, Error> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let (value, version) = self.load().await?;
            let Some(changed) = change(value.as_ref()) else { return Ok(value) };
            let record = serde_json::to_vec(&changed).map_err(Error::failed)?;
            match self.storage.append(&self.log, version, record.into()).await {
                Ok(_) => return Ok(Some(changed)),
                Err(StorageError::Conflict) => {}
                Err(StorageError::Unavailable(_) | StorageError::OutcomeUnknown(_))
                    if Instant::now() < deadline =>
                {
                    sleep(RETRY_PAUSE).await;
                }
                Err(error) => return Err(self.unusable(&describe(&error))),
            }
        }
    }

    /// Drops the earlier values, for one that changes again and again. It may fail to.
    pub(crate) async fn trim(&self) {
        if let Ok(contents) = self.storage.load(&self.log).await
            && contents.records.len() > 1
        {
            let through = Version(contents.version().0 - 1);
            let _ = self.storage.compact(&self.log, through, "null".into()).await;
        }
    }

    async fn load<T: DeserializeOwned>(&self) -> Result<(Option<T>, Version), Error> {
        let contents = self.storage.load(&self.log).await;
        let contents = contents.map_err(|error| self.unusable(&describe(&error)))?;
        Ok((self.value_in(&contents)?, contents.version()))
    }

    pub(super) fn value_in<T: DeserializeOwned>(&self, log: &Contents) -> Result<Option<T>, Error> {
        let value = log.records.last().map(|it| serde_json::from_slice(it)).transpose();
        value.map_err(|_| self.unusable("it is damaged, or from a newer version of Neap"))
    }

    fn unusable(&self, cause: &str) -> Error {
        Error::refused(format!("cannot use the state's `{}`: {cause}", self.log))
    }
}
