//! [`Client`]: the way to one bucket. A process keeps its clients, and with them their connections.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use object_store::ObjectStore;

use super::Address;
#[cfg(any(feature = "aws", feature = "azure", feature = "gcp"))]
use super::{address::Service, transport};
use crate::Result;

/// The process, the bucket, and whether requests are repeated. A forked child lacks the threads
/// behind its parent's clients.
type Key = (u32, String, bool);

static CLIENTS: Mutex<BTreeMap<Key, Arc<Client>>> = Mutex::new(BTreeMap::new());

pub(super) struct Client {
    pub(super) store: Arc<dyn ObjectStore>,
    /// Where requests go, as messages name it.
    pub(super) endpoint: String,
    /// Where the credentials come from, as messages name it.
    pub(super) credentials: String,
}

/// The store's own form would show its keys.
impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("endpoint", &self.endpoint).finish_non_exhaustive()
    }
}

pub(super) fn get(address: &Address, with_retries: bool) -> Result<Arc<Client>> {
    let key = (std::process::id(), address.store_url(), with_retries);
    let mut clients = CLIENTS.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(client) = clients.get(&key) {
        return Ok(client.clone());
    }
    let client = Arc::new(connect(address, with_retries)?);
    clients.insert(key, client.clone());
    Ok(client)
}

// Which arms there are depends on the features.
#[allow(unreachable_patterns, unused_variables, clippy::match_single_binding)]
fn connect(address: &Address, with_retries: bool) -> Result<Client> {
    match address.service {
        #[cfg(feature = "aws")]
        Service::S3 => super::aws::connect(&address.bucket, transport::retry(with_retries)),
        #[cfg(feature = "gcp")]
        Service::Google => {
            let builder = object_store::gcp::GoogleCloudStorageBuilder::from_env()
                .with_bucket_name(&address.bucket)
                .with_retry(transport::retry(with_retries))
                .with_http_connector(transport::Connector::new()?);
            Client::of(builder.build(), "Google Cloud Storage", "the GOOGLE_ variables or gcloud")
        }
        #[cfg(feature = "azure")]
        Service::Azure => {
            let builder = object_store::azure::MicrosoftAzureBuilder::from_env()
                .with_container_name(&address.bucket)
                .with_retry(transport::retry(with_retries))
                .with_http_connector(transport::Connector::new()?);
            Client::of(builder.build(), "Azure Blob Storage", "the AZURE_ variables")
        }
        service => Err(service.not_built()),
    }
}

#[cfg(any(feature = "aws", feature = "azure", feature = "gcp"))]
impl Client {
    pub(super) fn of(
        built: object_store::Result<impl ObjectStore>,
        endpoint: &str,
        credentials: &str,
    ) -> Result<Self> {
        let store = built.map_err(|cause| {
            crate::Error::refused(format!(
                "cannot set up a client for {endpoint} ({cause}); correct its variables"
            ))
        })?;
        let (endpoint, credentials) = (endpoint.to_owned(), credentials.to_owned());
        Ok(Self { store: Arc::new(store), endpoint, credentials })
    }
}
