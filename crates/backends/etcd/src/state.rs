//! One connection to the state under a name. The main type is [`Etcd`].

use std::{fmt, sync::Arc};

use async_trait::async_trait;
use bytes::Bytes;
use neap_coordination::{CoordinationError, Coordinator, Leader, Leadership};
use neap_storage::{Contents, LogName, Storage, StorageError, Version};
use neap_types::ClusterName;

use crate::{ConnectError, EtcdOptions, connection::Connection, election::Election, log::Log};

/// The logs and elections under one name in an etcd. Clones share their connections.
#[derive(Clone)]
pub struct Etcd {
    connection: Arc<Connection>,
}

impl Etcd {
    /// Logs in, and reads through a member that has a quorum. It writes nothing, and gives up
    /// after 5 s.
    pub async fn connect(options: EtcdOptions) -> Result<Self, ConnectError> {
        Ok(Self { connection: Arc::new(Connection::open(options).await?) })
    }

    fn log(&self, name: &LogName) -> Log<'_> {
        Log::new(&self.connection, name)
    }

    fn election(&self, name: &ClusterName) -> Election {
        Election::new(self.connection.clone(), name)
    }
}

impl fmt::Debug for Etcd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Etcd").field(&format_args!("{}", self.connection.options())).finish()
    }
}

#[async_trait]
impl Storage for Etcd {
    async fn append(
        &self,
        log: &LogName,
        expected: Version,
        record: Bytes,
    ) -> Result<Version, StorageError> {
        self.log(log).append(expected.0, &record).await.map(|()| expected.next())
    }

    async fn load(&self, log: &LogName) -> Result<Contents, StorageError> {
        Ok(self.log(log).load().await?)
    }

    async fn compact(
        &self,
        log: &LogName,
        through: Version,
        snapshot: Bytes,
    ) -> Result<(), StorageError> {
        self.log(log).compact(through.0, &snapshot).await
    }
}

#[async_trait]
impl Coordinator for Etcd {
    async fn campaign(
        &self,
        cluster: &ClusterName,
        address: &str,
    ) -> Result<Box<dyn Leadership>, CoordinationError> {
        Ok(Box::new(self.election(cluster).campaign(address).await?))
    }

    async fn leader(&self, cluster: &ClusterName) -> Result<Option<Leader>, CoordinationError> {
        Ok(self.election(cluster).look().await?.leader)
    }

    async fn watch(
        &self,
        cluster: &ClusterName,
        known: Option<&Leader>,
    ) -> Result<Option<Leader>, CoordinationError> {
        Ok(self.election(cluster).wait_for(|leader| leader != known).await?.leader)
    }
}
