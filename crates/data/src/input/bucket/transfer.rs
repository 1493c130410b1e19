//! Getting files of any size into a bucket, and from one name to another.
//!
//! An uploaded object carries the name that it was uploaded under, and a copy keeps that. So a copy
//! can be told from a stranger's object, which an ETag does not allow after an upload in parts.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::Duration;

use bytes::Bytes;
use futures::future::try_join_all;
use object_store::path::Path as StorePath;
use object_store::{
    Attribute, Attributes, GetOptions, GetResult, MultipartUpload, ObjectStoreExt,
    PutMultipartOptions, PutOptions,
};

use super::Bucket;
use crate::input::paths::percent_encode;
use crate::{Error, Result};

/// Azure allows no hyphen in the key.
const ORIGIN: Attribute = Attribute::Metadata(std::borrow::Cow::Borrowed("neaporigin"));
const PART_BYTES_MIN: u64 = 8 << 20;
/// S3's limit.
const PARTS_MAX: u64 = 10_000;
const PARTS_AT_ONCE: usize = 4;
/// S3's limit for a copy in one request.
const COPY_BYTES_MAX: u64 = 5_000_000_000;
const COPY_TIME_MIN: Duration = Duration::from_secs(10);
const COPY_BYTES_PER_SECOND_MIN: u64 = 8 << 20;

/// Where the bytes of an upload come from.
enum Supply<'a> {
    File(&'a File),
    Object(&'a StorePath),
}

impl Bucket {
    /// Stores a local file under `name`, whole or not at all, and gives its size. It reads the file
    /// on the calling thread.
    pub async fn upload(&self, file: &Path, name: &str) -> Result<u64> {
        let file = File::open(file).map_err(cannot_read)?;
        let size = file.metadata().map_err(cannot_read)?.len();
        let origin = Attributes::from_iter([(ORIGIN, percent_encode(name))]);
        self.write(&self.join(name)?, Supply::File(&file), size, origin).await?;
        Ok(size)
    }

    /// Copies an object, in place of any under the name `to`. False if there is none under `from`.
    ///
    /// An object over 5 GB passes through this process.
    pub async fn copy(&self, from: &str, to: &str) -> Result<bool> {
        self.copy_within(&self.join(from)?, &self.join(to)?, COPY_BYTES_MAX).await
    }

    /// Whether the object under `name` is a copy of one that was uploaded as `original`.
    pub async fn is_copy(&self, original: &str, name: &str) -> Result<bool> {
        let found = self.head(&self.join(name)?).await?;
        let origin = found.as_ref().and_then(|found| found.attributes.get(&ORIGIN));
        Ok(origin.is_some_and(|origin| origin.as_ref() == percent_encode(original)))
    }

    /// The size of the object under `name`, if there is one.
    pub async fn size(&self, name: &str) -> Result<Option<u64>> {
        Ok(self.head(&self.join(name)?).await?.map(|found| found.meta.size))
    }

    async fn head(&self, path: &StorePath) -> Result<Option<GetResult>> {
        let options = GetOptions { head: true, ..GetOptions::default() };
        match self.store().get_opts(path, options).await {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            found => found.map(Some).map_err(|cause| self.error(&cause)),
        }
    }

    async fn copy_within(&self, from: &StorePath, to: &StorePath, limit: u64) -> Result<bool> {
        let Some(GetResult { meta, attributes, .. }) = self.head(from).await? else {
            return Ok(false);
        };
        if meta.size > limit {
            return match self.write(to, Supply::Object(from), meta.size, attributes).await {
                Err(_) if self.head(from).await?.is_none() => Ok(false),
                written => written.map(|()| true),
            };
        }
        let time = COPY_TIME_MIN + Duration::from_secs(meta.size / COPY_BYTES_PER_SECOND_MIN);
        match tokio::time::timeout(time, self.store().copy(from, to)).await {
            Ok(Ok(())) => Ok(true),
            Ok(Err(object_store::Error::NotFound { .. })) => Ok(false),
            Ok(Err(cause)) => Err(self.error(&cause)),
            Err(_) => Err(Error::transient(format!(
                "{} has not finished a copy after {time:?}; try again later",
                self.client.endpoint
            ))),
        }
    }

    async fn write(
        &self,
        path: &StorePath,
        supply: Supply<'_>,
        size: u64,
        attributes: Attributes,
    ) -> Result<()> {
        if size <= PART_BYTES_MIN {
            let options = PutOptions { attributes, ..PutOptions::default() };
            let bytes = self.read(&supply, 0..size).await?;
            let stored = self.store().put_opts(path, bytes.into(), options).await;
            return stored.map(drop).map_err(|cause| self.error(&cause));
        }
        let origin = attributes.get(&ORIGIN).cloned();
        let options = PutMultipartOptions { attributes, ..PutMultipartOptions::default() };
        let upload = self.store().put_multipart_opts(path, options).await;
        let mut upload = upload.map_err(|cause| self.error(&cause))?;
        let Err(error) = self.send_parts(&mut *upload, &supply, size).await else { return Ok(()) };
        let _ = upload.abort().await;
        // When the reply to its last request is lost, the next try finds the upload gone.
        let is_whole = |found: GetResult| {
            found.meta.size == size && found.attributes.get(&ORIGIN) == origin.as_ref()
        };
        if self.head(path).await?.is_some_and(is_whole) { Ok(()) } else { Err(error) }
    }

    async fn send_parts(
        &self,
        upload: &mut dyn MultipartUpload,
        supply: &Supply<'_>,
        size: u64,
    ) -> Result<()> {
        let part_bytes = size.div_ceil(PARTS_MAX).max(PART_BYTES_MIN);
        let starts: Vec<u64> = (0..size).step_by(part_bytes as usize).collect();
        for starts in starts.chunks(PARTS_AT_ONCE) {
            let reads = starts.iter().map(|&it| self.read(supply, it..size.min(it + part_bytes)));
            let parts = try_join_all(reads).await?;
            let sent = try_join_all(parts.into_iter().map(|part| upload.put_part(part.into())));
            sent.await.map_err(|cause| self.error(&cause))?;
        }
        upload.complete().await.map(drop).map_err(|cause| self.error(&cause))
    }

    async fn read(&self, supply: &Supply<'_>, range: Range<u64>) -> Result<Bytes> {
        match supply {
            Supply::File(file) => {
                let mut bytes = vec![0; (range.end - range.start) as usize];
                file.read_exact_at(&mut bytes, range.start).map_err(cannot_read)?;
                Ok(bytes.into())
            }
            Supply::Object(path) => {
                self.store().get_range(path, range).await.map_err(|cause| self.error(&cause))
            }
        }
    }
}

fn cannot_read(cause: io::Error) -> Error {
    Error::io("read the file to upload", &cause)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use object_store::memory::InMemory;

    use super::super::address::Service;
    use super::super::{Address, Client};
    use super::*;

    #[tokio::test]
    async fn an_object_over_the_limit_for_a_copy_is_copied_in_parts() {
        let (endpoint, credentials) = Default::default();
        let bucket = Bucket {
            address: Address { service: Service::S3, bucket: "b".into(), path: "out".into() },
            client: Arc::new(Client { store: Arc::new(InMemory::new()), endpoint, credentials }),
        };
        let bytes = [&[1, 2, 3].repeat(PART_BYTES_MIN as usize)[..], &[4]].concat();
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, &bytes).unwrap();
        bucket.upload(file.path(), "staged").await.unwrap();

        let [from, to, absent] = ["staged", "final", "absent"].map(|it| bucket.join(it).unwrap());
        assert!(bucket.copy_within(&from, &to, 1).await.unwrap());
        assert!(!bucket.copy_within(&absent, &to, 1).await.unwrap());
        assert!(bucket.store().get(&to).await.unwrap().bytes().await.unwrap() == bytes);
        assert!(bucket.is_copy("staged", "final").await.unwrap());
        assert!(!bucket.is_copy("another", "final").await.unwrap());
    }
}
