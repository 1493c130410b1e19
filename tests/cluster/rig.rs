//! Servers, and a project whose commands use them. The main type is [`Rig`].

use std::{env, process::Command};

use futures::TryStreamExt;
use neap::data::object_store::ObjectStoreExt;
use neap_tests::{etcd::EtcdCluster, minio::Minio, proxy::Proxy};

use crate::project::{Finished, NEAP, Project, Running};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Backend {
    Etcd,
    Bucket,
}

/// Makes a module with one test for each backend, from a function that takes the backend.
macro_rules! on_both {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            #[test]
            fn etcd() {
                super::$name($crate::rig::Backend::Etcd);
            }

            #[test]
            fn bucket() {
                super::$name($crate::rig::Backend::Bucket);
            }
        }
    )*};
}
pub(crate) use on_both;

/// The project comes first, so that its processes end before the servers.
pub(crate) struct Rig {
    pub(crate) project: Project,
    pub(crate) state: String,
    pub(crate) etcd: Option<EtcdCluster>,
    /// Commands reach the store through it, and the test's own requests go past it.
    pub(crate) proxy: Proxy,
    pub(crate) minio: Minio,
}

impl Rig {
    pub(crate) fn new(backend: Backend) -> Self {
        Self::with((backend == Backend::Etcd).then(|| EtcdCluster::start(3)))
    }

    pub(crate) fn with(etcd: Option<EtcdCluster>) -> Self {
        let (minio, project) = (Minio::start(), Project::new());
        let pool = "[[pool]]\nmax = 2";
        project.write("c.toml", format!("artifacts = \"s3://neap/artifacts\"\n{pool}"));
        let mut rig = Self {
            project,
            state: String::new(),
            etcd,
            proxy: Proxy::start(minio.address()),
            minio,
        };
        rig.state = rig.url("state");
        rig
    }

    pub(crate) fn url(&self, name: &str) -> String {
        self.etcd.as_ref().map_or_else(|| format!("s3://neap/{name}"), |etcd| etcd.url(name))
    }

    pub(crate) fn etcd(&mut self) -> &mut EtcdCluster {
        self.etcd.as_mut().unwrap()
    }

    /// Each `machine` has a home of its own, so it knows only the workers that it has launched.
    pub(crate) fn start(&self, machine: &str, words: &str, script: &str) -> Running {
        self.start_as(Command::new(NEAP), machine, words, script, &[])
    }

    pub(crate) fn start_as(
        &self,
        mut command: Command,
        machine: &str,
        words: &str,
        script: &str,
        changed: &[(&str, &str)],
    ) -> Running {
        let is_foreign =
            |name: &String| ["AWS_", "ETCDCTL_", "XDG_"].iter().any(|it| name.starts_with(it));
        for name in env::vars_os().flat_map(|(name, _)| name.into_string()).filter(is_foreign) {
            command.env_remove(name);
        }
        let mut own = self.minio.env();
        own.extend(self.etcd.iter().flat_map(EtcdCluster::env));
        own.extend([
            ("AWS_ENDPOINT_URL", format!("http://{}", self.proxy.address())),
            ("HOME", self.project.path(machine).to_str().unwrap().to_owned()),
            ("NEAP_STATE", self.state.clone()),
            ("NEAP_CONFIG", "c.toml".to_owned()),
        ]);
        let env =
            own.iter().map(|(name, value)| (*name, value.as_str())).chain(changed.iter().copied());
        self.project.start_as(command, words, script, &env.collect::<Vec<_>>())
    }

    pub(crate) fn neap(&self, words: &str, script: &str) -> Finished {
        self.start("laptop", words, script).wait()
    }

    pub(crate) fn neap_with(&self, words: &str, changed: &[(&str, &str)]) -> Finished {
        self.start_as(Command::new(NEAP), "laptop", words, "", changed).wait()
    }

    pub(crate) fn put(&self, name: &str, bytes: Vec<u8>) {
        block_on(self.minio.store().put(&name.into(), bytes.into())).unwrap();
    }

    /// Every object under a prefix, by name.
    pub(crate) fn objects(&self, prefix: &str) -> Vec<(String, bytes::Bytes)> {
        let store = self.minio.store();
        let read = store.list(Some(&prefix.into())).and_then(async |object| {
            let bytes = store.get(&object.location).await?.bytes().await?;
            Ok((object.location.to_string(), bytes))
        });
        let mut objects: Vec<_> = block_on(read.try_collect()).unwrap();
        objects.sort();
        objects
    }
}

fn block_on<F: Future>(future: F) -> F::Output {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(future)
}
