//! Serves an [`Api`] over gRPC.

use std::{future::ready, io, sync::Arc, time::Duration};

use async_trait::async_trait;
use futures::{StreamExt, stream::BoxStream};
use neap_scheduler::{JobKey, JobStatus};
use tokio::{net::TcpListener, time::sleep};
use tonic::{
    Request, Response, Status, Streaming,
    service::interceptor::InterceptedService,
    transport::{Server, server::TcpIncoming},
};

use crate::{
    Api, AttachRequest, Credentials, FromWorker, JobUpdate, Manage, Managed, ToWorker,
    codec::MESSAGE_BYTES_MAX,
    stubs::{
        jobs_server::{Jobs, JobsServer},
        workers_server::{Workers, WorkersServer},
    },
    token::Require,
};

/// With no file descriptor left, accepting fails at once and for as long as that lasts.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

type Reply<T> = Result<Response<T>, Status>;

/// Answers the calls that carry the right token. Dropping the future closes the listener.
pub async fn serve(
    listener: TcpListener,
    api: Arc<dyn Api>,
    credentials: Credentials,
) -> io::Result<()> {
    let workers =
        WorkersServer::new(Service(api.clone())).max_decoding_message_size(MESSAGE_BYTES_MAX);
    let jobs = JobsServer::new(Service(api)).max_decoding_message_size(MESSAGE_BYTES_MAX);
    let incoming = TcpIncoming::from(listener).with_nodelay(Some(true)).then(|accepted| async {
        if let Err(error) = &accepted {
            tracing::warn!("cannot accept a connection: {error}");
            sleep(ACCEPT_PAUSE).await;
        }
        accepted
    });
    Server::builder()
        .add_service(InterceptedService::new(workers, Require(credentials.worker)))
        .add_service(InterceptedService::new(jobs, Require(credentials.client)))
        .serve_with_incoming(incoming)
        .await
        .map_err(io::Error::other)
}

/// A broken link and a malformed message both just end the stream; the peer will connect again.
pub(crate) fn until_error<T: Send + 'static>(stream: Streaming<T>) -> BoxStream<'static, T> {
    let note = |error: &Status| tracing::debug!("a stream broke: {error}");
    stream.scan((), move |(), message| ready(message.inspect_err(note).ok())).boxed()
}

struct Service(Arc<dyn Api>);

#[async_trait]
impl Workers for Service {
    type WorkStream = BoxStream<'static, Result<ToWorker, Status>>;

    async fn work(&self, request: Request<Streaming<FromWorker>>) -> Reply<Self::WorkStream> {
        let instructions = self.0.work(until_error(request.into_inner())).await?;
        Ok(Response::new(instructions.map(Ok).boxed()))
    }
}

#[async_trait]
impl Jobs for Service {
    type AttachStream = BoxStream<'static, Result<JobUpdate, Status>>;

    async fn attach(&self, request: Request<AttachRequest>) -> Reply<Self::AttachStream> {
        Ok(Response::new(self.0.attach(request.into_inner()).await?.map(Ok).boxed()))
    }

    async fn detach(&self, request: Request<JobKey>) -> Reply<()> {
        Ok(Response::new(self.0.detach(request.into_inner()).await?))
    }

    async fn status(&self, request: Request<Option<String>>) -> Reply<Vec<JobStatus>> {
        Ok(Response::new(self.0.status(request.into_inner()).await?))
    }

    async fn manage(&self, request: Request<Manage>) -> Reply<Managed> {
        Ok(Response::new(self.0.manage(request.into_inner()).await?))
    }
}
