//! A project with a prefix of its own in the bucket. The main type is [`Site`].

use std::{fs, sync::Arc};

use arrow::array::RecordBatch;
use futures::TryStreamExt;
use neap::data::object_store::{Attribute, ObjectStore, ObjectStoreExt, path::Path};
use neap_tests::{minio::Minio, proxy::Proxy};
use tokio::runtime::{Builder, Runtime};

use crate::{
    project::{Finished, Project, Running},
    tables::{project_with_input, read_output},
};

/// Commands reach the store through `proxy`, and the test's own requests go past it. Under `in` is
/// the sample, as in the project's folder.
pub(crate) struct Site {
    pub(crate) project: Project,
    pub(crate) proxy: Proxy,
    pub(crate) minio: Arc<Minio>,
    store: Arc<dyn ObjectStore>,
    runtime: Runtime,
    prefix: String,
}

impl Site {
    pub(crate) fn new() -> Self {
        let minio = Minio::shared();
        let site = Self {
            project: project_with_input(),
            proxy: Proxy::start(minio.address()),
            store: minio.store(),
            minio,
            runtime: Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap(),
            prefix: format!("{:016x}", fastrand::u64(..)),
        };
        for name in (0..3).map(|file| format!("in/{file}.parquet")) {
            site.put(&name, fs::read(site.project.path(&name)).unwrap());
        }
        site
    }

    /// `@` stands for the URL of the prefix.
    pub(crate) fn expand(&self, text: &str) -> String {
        text.replace('@', &format!("s3://{}/{}", Minio::BUCKET, self.prefix))
    }

    pub(crate) fn start_with_env(
        &self,
        words: &str,
        script: &str,
        env: &[(&str, &str)],
    ) -> Running {
        let inherited = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        let inherited: Vec<_> = inherited.filter(|name| name.starts_with("AWS_")).collect();
        let (minio, endpoint) = (self.minio.env(), format!("http://{}", self.proxy.address()));
        let home = self.project.path("home");
        let env: Vec<_> = (inherited.iter().map(|name| (name.as_str(), "")))
            .chain(minio.iter().map(|(name, value)| (*name, value.as_str())))
            .chain([("AWS_ENDPOINT_URL", endpoint.as_str()), ("HOME", home.to_str().unwrap())])
            .chain(env.iter().copied())
            .collect();
        self.project.start_with_env(&self.expand(words), script, &env)
    }

    pub(crate) fn start(&self, words: &str, script: &str) -> Running {
        self.start_with_env(words, script, &[])
    }

    pub(crate) fn neap(&self, words: &str, script: &str) -> Finished {
        self.start(words, script).wait()
    }

    fn key(&self, name: &str) -> Path {
        Path::parse(format!("{}/{name}", self.prefix)).unwrap()
    }

    pub(crate) fn put(&self, name: &str, bytes: impl Into<Vec<u8>>) {
        self.runtime.block_on(self.store.put(&self.key(name), bytes.into().into())).unwrap();
    }

    pub(crate) fn get(&self, name: &str) -> Vec<u8> {
        let bytes = async { self.store.get(&self.key(name)).await?.bytes().await };
        self.runtime.block_on(bytes).unwrap().into()
    }

    pub(crate) fn delete(&self, name: &str) {
        self.runtime.block_on(self.store.delete(&self.key(name))).unwrap();
    }

    /// Everything under a folder, at any depth, sorted.
    pub(crate) fn names(&self, folder: &str) -> Vec<String> {
        let folder = self.key(folder);
        let objects = self.store.list(Some(&folder));
        let names = objects.map_ok(|it| it.location.as_ref()[folder.as_ref().len() + 1..].into());
        let mut names: Vec<String> = self.runtime.block_on(names.try_collect()).unwrap();
        names.sort();
        names
    }

    /// Puts a published file back under its staged name too, as after a crash inside its rename.
    pub(crate) fn unfinish_rename(&self, folder: &str, name: &str) {
        let published = self.key(&format!("{folder}/{name}"));
        let attributes = self.runtime.block_on(self.store.get(&published)).unwrap().attributes;
        let staged: &str = attributes.get(&Attribute::Metadata("neaporigin".into())).unwrap();
        let staged = self.key(&format!("{folder}/{staged}"));
        self.runtime.block_on(self.store.copy(&published, &staged)).unwrap();
    }

    /// All of a finished output, which must hold only parts of one schema and its manifest.
    #[track_caller]
    pub(crate) fn read_output(&self, folder: &str) -> RecordBatch {
        let copy = Project::new();
        for name in self.names(folder) {
            copy.write(&format!("out/{name}"), self.get(&format!("{folder}/{name}")));
        }
        read_output(&copy, "out")
    }
}
