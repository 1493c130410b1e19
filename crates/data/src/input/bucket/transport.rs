//! [`Connector`]: how requests reach a store, and how long each may take.
//!
//! A connection lives on the runtime that made it, and callers' runtimes come, go and block. So all
//! connections of a process live on a runtime of their own.

use std::io;
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
    SpawnedReqwestConnector,
};
use object_store::{BackoffConfig, ClientOptions, RetryConfig};
use tokio::runtime::{Builder, Handle};

use crate::cores::core_count;
use crate::{Error, Result};

/// How long a store may stay silent.
const SILENCE_MAX: Duration = Duration::from_secs(5);
/// No try starts after this, so a store that is gone is reported within 12 s.
const RETRY_TIME_MAX: Duration = Duration::from_secs(6);
/// A body earns time at this rate, which several uploads over a home connection still beat.
const UPLOAD_BYTES_PER_SECOND_MIN: u64 = 64 * 1024;
/// For the store to join an upload's parts.
const JOIN_TIME_MAX: Duration = Duration::from_secs(120);
/// The request does not show how much is copied. A caller that knows sets a shorter limit.
const COPY_TIME_MAX: Duration = Duration::from_secs(900);
/// Enough to decrypt several gigabytes a second.
const THREADS_MAX: usize = 8;

/// With the process that it belongs to.
static RUNTIME: Mutex<Option<(u32, Handle)>> = Mutex::new(None);

pub(super) fn retry(with_retries: bool) -> RetryConfig {
    RetryConfig {
        backoff: BackoffConfig {
            init_backoff: Duration::from_millis(20),
            max_backoff: Duration::from_millis(500),
            base: 3.0,
        },
        max_retries: if with_retries { 100 } else { 0 },
        retry_timeout: RETRY_TIME_MAX,
    }
}

#[derive(Debug)]
pub(super) struct Connector(Handle);

impl Connector {
    pub(super) fn new() -> Result<Self> {
        let mut shared = RUNTIME.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, handle)) = shared.as_ref().filter(|it| it.0 == std::process::id()) {
            return Ok(Self(handle.clone()));
        }
        let runtime = Builder::new_multi_thread()
            .worker_threads(core_count().min(THREADS_MAX))
            .thread_name("neap-bucket")
            .enable_all()
            .build()
            .map_err(|cause| Error::io("start the threads that reach buckets", &cause))?;
        let handle = Box::leak(Box::new(runtime)).handle().clone();
        *shared = Some((std::process::id(), handle.clone()));
        Ok(Self(handle))
    }
}

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let connector = SpawnedReqwestConnector::new(self.0.clone());
        let options = options.clone().with_timeout_disabled();
        let reader = connector.connect(&options.clone().with_read_timeout(SILENCE_MAX))?;
        Ok(HttpClient::new(Transport { reader, writer: OnceLock::new(), connector, options }))
    }
}

#[derive(Debug)]
struct Transport {
    reader: HttpClient,
    /// Apart, because a limit on silence would count the time that a body takes to send.
    writer: OnceLock<HttpClient>,
    connector: SpawnedReqwestConnector,
    options: ClientOptions,
}

#[async_trait]
impl HttpService for Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let reply = match request.method().is_safe() {
            true => self.reader.execute(request).await,
            false => self.write(request).await,
        };
        // Only this kind is sent again whatever the method. It already covers some lost replies.
        reply.map(name_region).map_err(|error| HttpError::new(HttpErrorKind::Request, error))
    }
}

impl Transport {
    async fn write(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let writer = match self.writer.get() {
            Some(writer) => writer,
            None => {
                let made = self.connector.connect(&self.options);
                let made = made.map_err(|cause| HttpError::new(HttpErrorKind::Connect, cause))?;
                self.writer.get_or_init(|| made)
            }
        };
        let limit = time_for(&request);
        let exchange = async {
            let (head, body) = writer.execute(request).await?.into_parts();
            Ok(HttpResponse::from_parts(head, body.bytes().await?.into()))
        };
        tokio::time::timeout(limit, exchange).await.unwrap_or_else(|_| {
            Err(HttpError::new(HttpErrorKind::Timeout, io::Error::from(io::ErrorKind::TimedOut)))
        })
    }
}

fn time_for(write: &HttpRequest) -> Duration {
    let query = write.uri().query().unwrap_or_default();
    if write.headers().keys().any(|name| name.as_str().ends_with("-copy-source")) {
        COPY_TIME_MAX
    } else if write.method() == "POST" && query.contains("uploadId=") {
        JOIN_TIME_MAX
    } else {
        let bytes = write.body().content_length() as u64;
        SILENCE_MAX + Duration::from_secs(bytes / UPLOAD_BYTES_PER_SECOND_MIN)
    }
}

/// S3 names a bucket's real region in a header of a redirect, of which `object_store` keeps nothing.
fn name_region(mut reply: HttpResponse) -> HttpResponse {
    let region = reply.headers().get("x-amz-bucket-region").and_then(|it| it.to_str().ok());
    if let Some(region) = region.filter(|_| reply.status() == 301).map(str::to_owned)
        && let Ok(bad_request) = 400_u16.try_into()
    {
        *reply.status_mut() = bad_request;
        *reply.body_mut() =
            format!("<Code>PermanentRedirect</Code><Region>{region}</Region>").into();
    }
    reply
}
