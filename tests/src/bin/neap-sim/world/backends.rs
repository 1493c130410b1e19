//! One controller's way to the store and the cloud, which can be cut and which the oracle watches.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use neap_cloud::{CloudError, CloudProvider, Grants, Machine, Offering, Shape};
use neap_memory::{MemoryProvider, MemoryStorage};
use neap_storage::{Contents, LogName, Storage, StorageError, Version};
use neap_types::{MachineId, RequestId};

use super::Gate;
use crate::oracle::Oracle;

#[derive(Debug)]
pub(super) struct Watched<B> {
    pub(super) backend: B,
    pub(super) link: Arc<Gate>,
    pub(super) oracle: Arc<Oracle>,
}

#[async_trait]
impl Storage for Watched<MemoryStorage> {
    async fn append(
        &self,
        log: &LogName,
        expected: Version,
        record: Bytes,
    ) -> Result<Version, StorageError> {
        self.link.around(self.backend.append(log, expected, record)).await
    }

    async fn load(&self, log: &LogName) -> Result<Contents, StorageError> {
        self.link.around(self.backend.load(log)).await
    }

    async fn compact(
        &self,
        log: &LogName,
        through: Version,
        snapshot: Bytes,
    ) -> Result<(), StorageError> {
        self.oracle.check_no_secret(&String::from_utf8_lossy(&snapshot));
        let outcome = self.link.around(self.backend.compact(log, through, snapshot)).await;
        self.oracle.compacted(&self.backend, log);
        outcome
    }
}

#[async_trait]
impl CloudProvider for Watched<MemoryProvider> {
    async fn offerings(&self) -> Result<Vec<Offering>, CloudError> {
        self.link.around(self.backend.offerings()).await
    }

    async fn launch(&self, request: &RequestId, shape: &Shape) -> Result<Grants, CloudError> {
        self.oracle.launching(request, shape);
        self.link.around(self.backend.launch(request, shape)).await
    }

    async fn list(&self) -> Result<Vec<Machine>, CloudError> {
        self.link.around(self.backend.list()).await
    }

    async fn terminate(&self, machines: &[MachineId]) -> Result<(), CloudError> {
        self.link.pass().await;
        self.oracle.terminating(machines);
        self.link.around(self.backend.terminate(machines)).await
    }
}
