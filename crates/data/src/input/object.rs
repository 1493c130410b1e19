//! [`Object`]: one version of one file, and reading its bytes.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use object_store::local::LocalFileSystem;
use object_store::path::Path as StorePath;
use object_store::{GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt};
use serde::{Deserialize, Serialize};

use super::paths::{percent_decode, percent_encode};
use crate::{Error, Result};

const LOCAL_URL: &str = "file:///";

/// One version of one file. Reading it after it has changed is an error.
///
/// It displays as a path if it is local, and as its URL otherwise.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Object {
    /// Where it is, percent-encoded.
    pub url: String,
    /// Its length in bytes.
    pub size: u64,
    /// Opaque text that changes when the file does.
    pub version: String,
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.url.strip_prefix(LOCAL_URL).map(percent_decode) {
            Some(Ok(path)) => write!(f, "/{path}"),
            _ => f.write_str(&self.url),
        }
    }
}

/// An object store and the URL, ending in a slash, of its root.
#[derive(Debug, Clone)]
pub(super) struct Store {
    pub(super) url: String,
    pub(super) client: Arc<dyn ObjectStore>,
}

impl Store {
    pub(super) fn new(url: &str, client: Arc<dyn ObjectStore>) -> Self {
        Self { url: if url.ends_with('/') { url.to_owned() } else { format!("{url}/") }, client }
    }

    pub(super) fn local() -> Self {
        Self::new(LOCAL_URL, Arc::new(LocalFileSystem::new()))
    }

    pub(super) fn object(&self, meta: &ObjectMeta) -> Object {
        let url = format!("{}{}", self.url, percent_encode(meta.location.as_ref()));
        Object { url, size: meta.size, version: version(meta) }
    }
}

fn version(meta: &ObjectMeta) -> String {
    match &meta.e_tag {
        // Some stores quote the tag in a reply but not in a listing.
        Some(tag) => tag.trim_matches('"').to_owned(),
        None => meta.last_modified.timestamp().to_string(),
    }
}

/// The stores that the caller has brought. Local files need no entry.
#[derive(Debug, Clone, Default)]
pub(crate) struct Stores(Vec<Store>);

impl Stores {
    pub(crate) fn add(&mut self, url: &str, client: Arc<dyn ObjectStore>) -> Result<()> {
        let store = Store::new(url, client);
        match self.0.iter().find(|known| known.url == store.url) {
            None => self.0.push(store),
            Some(known) if Arc::ptr_eq(&known.client, &store.client) => {}
            Some(_) => {
                return Err(Error::refused(format!(
                    "two stores are both named {url}; give each its own URL"
                )));
            }
        }
        Ok(())
    }

    pub(crate) fn source(&self, object: &Object) -> Result<Source> {
        let holders = self.0.iter().filter(|store| object.url.starts_with(&store.url));
        let brought = holders.max_by_key(|store| store.url.len());
        let store = brought.cloned().unwrap_or_else(Store::local);
        let Some(path) = object.url.strip_prefix(&store.url) else {
            return Err(Error::refused(format!(
                "{object}: its store is unknown; pass it to `LoaderBuilder::store`"
            )));
        };
        let path = StorePath::parse(percent_decode(path)?)
            .map_err(|cause| Error::refused(format!("{object}: not a valid path ({cause})")))?;
        Ok(Source {
            object: object.clone(),
            needs_runtime: brought.is_some(),
            client: store.client,
            path,
        })
    }
}

/// An object together with the way to its bytes. Its errors leave it to the caller to name the object.
#[derive(Debug, Clone)]
pub(crate) struct Source {
    pub(crate) object: Object,
    /// Local files are read on the calling thread when no runtime is in sight, which saves two hand-overs.
    pub(crate) needs_runtime: bool,
    client: Arc<dyn ObjectStore>,
    path: StorePath,
}

impl Source {
    pub(crate) async fn fetch(&self, range: Range<u64>) -> Result<Bytes> {
        if range.is_empty() {
            return Ok(Bytes::new());
        }
        let length = range.end - range.start;
        let options = GetOptions { range: Some(range.into()), ..GetOptions::default() };
        let fetched = match self.client.get_opts(&self.path, options).await {
            Ok(reply) => {
                self.check_version(&reply.meta)?;
                reply.bytes().await
            }
            Err(cause) => Err(cause),
        };
        match fetched {
            Ok(bytes) if bytes.len() as u64 == length => Ok(bytes),
            Ok(bytes) => {
                Err(Error::failed(format!("the store sent {} of {length} bytes", bytes.len())))
            }
            Err(object_store::Error::NotFound { .. }) => Err(Error::failed(
                "the file was removed after it was listed; keep inputs in place while they are read",
            )),
            Err(cause) => {
                // A file that has shrunk shows up as a bad range.
                if let Ok(meta) = self.client.head(&self.path).await {
                    self.check_version(&meta)?;
                }
                Err(Error::failed(format!("cannot read the file: {cause}")))
            }
        }
    }

    fn check_version(&self, meta: &ObjectMeta) -> Result<()> {
        if meta.size == self.object.size && version(meta) == self.object.version {
            return Ok(());
        }
        Err(Error::failed(
            "the file changed after it was listed; start again once nothing is writing to it",
        ))
    }
}
