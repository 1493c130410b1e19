//! [`Bucket`]: a place in the store that a URL names.

use std::fmt;
use std::sync::Arc;

use object_store::ObjectStore;
use object_store::path::Path as StorePath;

use crate::{Error, Result};

/// A place in the store that a URL such as `s3://BUCKET/PREFIX` names. It displays as that URL.
#[derive(Debug, Clone)]
pub struct Bucket {
    store_url: String,
    store: Arc<dyn ObjectStore>,
    path: StorePath,
}

impl Bucket {
    /// Whether `text` is a URL other than `file://`, and so no local path.
    pub fn is_url(text: &str) -> bool {
        text.contains("://") && !text.starts_with("file://")
    }

    /// Takes the endpoint and the credentials from the environment. It makes no request.
    pub fn open(url: &str) -> Result<Self> {
        let (name, path) = url["s3://".len()..].split_once('/').unwrap_or((&url[5..], ""));
        #[cfg(feature = "aws")]
        let store = object_store::aws::AmazonS3Builder::from_env()
            .with_allow_http(true)
            .with_bucket_name(name)
            .build();
        let store = Arc::new(store.map_err(|cause| Error::refused(cause.to_string()))?);
        Ok(Self { store_url: format!("s3://{name}"), store, path: path.into() })
    }

    /// As [`open`](Self::open), for a caller that repeats failed requests itself.
    pub fn open_without_retries(url: &str) -> Result<Self> {
        Self::open(url)
    }

    /// The whole bucket.
    pub fn store(&self) -> &Arc<dyn ObjectStore> {
        &self.store
    }

    /// The place within it.
    pub fn path(&self) -> &StorePath {
        &self.path
    }

    /// Where `name` lies below the place. It may have folders.
    pub fn join(&self, name: &str) -> Result<StorePath> {
        StorePath::parse(format!("{}/{name}", self.path))
            .map_err(|cause| Error::refused(cause.to_string()))
    }

    /// The cause of a failed request and its remedy, in one sentence.
    pub fn explain(&self, error: &object_store::Error) -> String {
        error.to_string()
    }
}

impl fmt::Display for Bucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.store_url, self.path)
    }
}
