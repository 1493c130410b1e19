//! Reaches the leader's [`Api`] over gRPC.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use futures::stream::BoxStream;
use neap_coordination::Coordinator;
use neap_scheduler::{JobKey, JobStatus};
use neap_types::{ClusterName, describe};
use tonic::{
    service::interceptor::InterceptedService,
    transport::{Channel, Endpoint},
};

use crate::{
    Api, AttachRequest, CallError, FromWorker, JobUpdate, Locator, Manage, Managed, ToWorker,
    Token,
    codec::MESSAGE_BYTES_MAX,
    server::until_error,
    stubs::{jobs_client::JobsClient, workers_client::WorkersClient},
    token::Present,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

/// Finds the leader through a [`Coordinator`].
#[derive(Clone, Debug)]
pub struct Discovery {
    coordinator: Arc<dyn Coordinator>,
    cluster: ClusterName,
    token: Token,
}

impl Discovery {
    /// Calls the leader of `cluster` with `token`.
    pub fn new(coordinator: Arc<dyn Coordinator>, cluster: ClusterName, token: Token) -> Self {
        Self { coordinator, cluster, token }
    }
}

fn unavailable(error: impl std::error::Error + 'static) -> CallError {
    CallError::Unavailable(describe(&error))
}

#[async_trait]
impl Locator for Discovery {
    async fn locate(&self) -> Result<Option<Arc<dyn Api>>, CallError> {
        let Some(leader) = self.coordinator.leader(&self.cluster).await.map_err(unavailable)?
        else {
            return Ok(None);
        };
        let endpoint = Endpoint::from_shared(leader.address).map_err(unavailable)?;
        let channel =
            endpoint.connect_timeout(CONNECT_TIMEOUT).connect().await.map_err(unavailable)?;
        let link = InterceptedService::new(channel, Present(self.token.clone()));
        Ok(Some(Arc::new(Client {
            workers: WorkersClient::new(link.clone()).max_decoding_message_size(MESSAGE_BYTES_MAX),
            jobs: JobsClient::new(link).max_decoding_message_size(MESSAGE_BYTES_MAX),
        })))
    }
}

struct Client {
    workers: WorkersClient<InterceptedService<Channel, Present>>,
    jobs: JobsClient<InterceptedService<Channel, Present>>,
}

#[async_trait]
impl Api for Client {
    async fn work(
        &self,
        messages: BoxStream<'static, FromWorker>,
    ) -> Result<BoxStream<'static, ToWorker>, CallError> {
        let mut workers = self.workers.clone();
        // Boxing settles the future's lifetimes, which rustc cannot prove `Send` for by itself.
        let call: futures::future::BoxFuture<'_, _> = Box::pin(workers.work(messages));
        Ok(until_error(call.await?.into_inner()))
    }

    async fn attach(
        &self,
        request: AttachRequest,
    ) -> Result<BoxStream<'static, JobUpdate>, CallError> {
        Ok(until_error(self.jobs.clone().attach(request).await?.into_inner()))
    }

    async fn detach(&self, key: JobKey) -> Result<(), CallError> {
        self.jobs.clone().detach(key).await?;
        Ok(())
    }

    async fn status(&self, job: Option<String>) -> Result<Vec<JobStatus>, CallError> {
        Ok(self.jobs.clone().status(job).await?.into_inner())
    }

    async fn manage(&self, request: Manage) -> Result<Managed, CallError> {
        Ok(self.jobs.clone().manage(request).await?.into_inner())
    }
}
