//! An HTTP/1 proxy that counts a store's requests and spoils some. The main type is [`Proxy`].

use std::{
    future,
    net::{Ipv4Addr, SocketAddr},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    thread::{self, JoinHandle},
    time::Duration,
};

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::{
    Method, Request, Response, StatusCode,
    body::Incoming,
    client::conn::http1::{SendRequest, handshake},
    header::{HOST, IF_MATCH, IF_NONE_MATCH},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use neap::data::object_store::{aws::AwsAuthorizer, client::HttpRequestBody};
use neap_types::Cause;
use tokio::{
    net::{TcpListener, TcpStream},
    sync::oneshot,
};

use crate::minio;

const SEED: u64 = 6;
const SLOW_DOWN: &str = "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\
    <Error><Code>SlowDown</Code><Message>Please reduce your request rate.</Message></Error>";

/// What goes wrong with each request from now on. By default nothing does.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Faults {
    /// Added to every request.
    pub delay: Duration,
    /// The share of requests, from 0 to 1, that are answered 503 and not forwarded.
    pub unavailable_share: f64,
    /// The share of the others that are forwarded, after which the connection is dropped.
    pub lost_reply_share: f64,
    /// Writes lose their `If-Match` and `If-None-Match`. Signatures cover those, so such a write
    /// is signed anew with the keys of [`Minio`](crate::minio::Minio).
    pub strips_conditions: bool,
    /// Requests are neither forwarded nor answered.
    pub black_hole: bool,
}

/// The requests that have arrived, spoilt ones included.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// Gets and heads of objects.
    pub reads: u64,
    /// Pages of listings.
    pub lists: u64,
    /// Puts, copies and the steps of uploads.
    pub writes: u64,
    /// Deletes, of one object or of many.
    pub deletes: u64,
    /// Faults: requests answered 503.
    pub unavailable: u64,
    /// Faults: replies dropped.
    pub lost_replies: u64,
    /// Faults: writes that lost a condition.
    pub stripped: u64,
    /// Faults: requests that fell into the black hole.
    pub swallowed: u64,
}

/// Listens on loopback until it is dropped. It has its own thread, so a test may block.
#[derive(Debug)]
pub struct Proxy {
    address: SocketAddr,
    shared: Arc<Shared>,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Proxy {
    /// Forwards to `upstream`. The `Host` header is kept, so signatures hold.
    pub fn start(upstream: SocketAddr) -> Self {
        let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))
            .expect("cannot listen on loopback");
        listener.set_nonblocking(true).expect("cannot set up the proxy's socket");
        let address = listener.local_addr().expect("the proxy has no address");
        let dice = fastrand::Rng::with_seed(SEED);
        let ledger = Ledger { faults: Faults::default(), counts: Counts::default(), dice };
        let shared = Arc::new(Shared { upstream, ledger: Mutex::new(ledger) });
        let (stop, stopped) = oneshot::channel();
        let serving = accept(listener, shared.clone());
        let thread = thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            let runtime = runtime.expect("cannot start the proxy's runtime");
            runtime.spawn(serving);
            let _ = runtime.block_on(stopped);
        });
        Self { address, shared, running: Some((stop, thread)) }
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Replaces the faults, for the requests that arrive from now on.
    pub fn set(&self, faults: Faults) {
        self.shared.ledger().faults = faults;
    }

    /// What has happened since it started.
    pub fn counts(&self) -> Counts {
        self.shared.ledger().counts
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

#[derive(Debug)]
struct Shared {
    upstream: SocketAddr,
    ledger: Mutex<Ledger>,
}

impl Shared {
    fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Debug)]
struct Ledger {
    faults: Faults,
    counts: Counts,
    dice: fastrand::Rng,
}

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Served,
    Stripped,
    Unavailable,
    ReplyLost,
    Swallowed,
}

impl Ledger {
    /// Counts a request, and settles what becomes of it.
    fn admit<B>(&mut self, request: &Request<B>) -> (Fate, Duration) {
        let Self { faults, counts, dice } = self;
        let query = request.uri().query().unwrap_or_default();
        let has = |name: &str| query.split('&').any(|pair| pair.split('=').next() == Some(name));
        match *request.method() {
            Method::GET if has("list-type") => counts.lists += 1,
            Method::GET | Method::HEAD => counts.reads += 1,
            Method::DELETE => counts.deletes += 1,
            Method::POST if has("delete") => counts.deletes += 1,
            _ => counts.writes += 1,
        }
        let is_conditional_write = request.method() == Method::PUT
            && [IF_MATCH, IF_NONE_MATCH].iter().any(|name| request.headers().contains_key(name));
        let fate = if faults.black_hole {
            counts.swallowed += 1;
            Fate::Swallowed
        } else if dice.f64() < faults.unavailable_share {
            counts.unavailable += 1;
            Fate::Unavailable
        } else if dice.f64() < faults.lost_reply_share {
            counts.lost_replies += 1;
            Fate::ReplyLost
        } else if faults.strips_conditions && is_conditional_write {
            counts.stripped += 1;
            Fate::Stripped
        } else {
            Fate::Served
        };
        (fate, faults.delay)
    }
}

async fn accept(listener: std::net::TcpListener, shared: Arc<Shared>) {
    let listener = TcpListener::from_std(listener).expect("cannot set up the proxy's socket");
    loop {
        let Ok((client, _)) = listener.accept().await else {
            tokio::task::yield_now().await;
            continue;
        };
        let _ = client.set_nodelay(true);
        let link = Arc::new(Link { shared: shared.clone(), idle: Mutex::new(None) });
        let service = service_fn(move |request| link.clone().serve(request));
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(client), service));
    }
}

/// One client's connection, and the one upstream that goes with it.
struct Link {
    shared: Arc<Shared>,
    idle: Mutex<Option<SendRequest<Full<Bytes>>>>,
}

impl Link {
    /// An error drops the client's connection without a reply.
    async fn serve(
        self: Arc<Self>,
        request: Request<Incoming>,
    ) -> Result<Response<Full<Bytes>>, Cause> {
        let (head, body) = request.into_parts();
        let request = Request::from_parts(head, Full::new(body.collect().await?.to_bytes()));
        let (fate, delay) = self.shared.ledger().admit(&request);
        if !delay.is_zero() {
            tokio::time::sleep(delay).await;
        }
        match fate {
            Fate::Served => self.forward(request).await,
            Fate::Stripped => self.forward(without_conditions(request)?).await,
            Fate::Unavailable => {
                let reply = Response::builder().status(StatusCode::SERVICE_UNAVAILABLE);
                Ok(reply.body(Full::new(Bytes::from_static(SLOW_DOWN.as_bytes())))?)
            }
            Fate::ReplyLost => {
                self.forward(request).await?;
                Err("the reply is lost".into())
            }
            Fate::Swallowed => future::pending().await,
        }
    }

    async fn forward(&self, request: Request<Full<Bytes>>) -> Result<Response<Full<Bytes>>, Cause> {
        let mut upstream = self.connection().await?;
        let (head, body) = upstream.send_request(request).await?.into_parts();
        let body = body.collect().await?.to_bytes();
        *self.idle.lock().unwrap_or_else(PoisonError::into_inner) = Some(upstream);
        Ok(Response::from_parts(head, Full::new(body)))
    }

    async fn connection(&self) -> Result<SendRequest<Full<Bytes>>, Cause> {
        let idle = self.idle.lock().unwrap_or_else(PoisonError::into_inner).take();
        if let Some(mut upstream) = idle
            && upstream.ready().await.is_ok()
        {
            return Ok(upstream);
        }
        let stream = TcpStream::connect(self.shared.upstream).await?;
        stream.set_nodelay(true)?;
        let (upstream, connection) = handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        Ok(upstream)
    }
}

fn without_conditions(mut request: Request<Full<Bytes>>) -> Result<Request<Full<Bytes>>, Cause> {
    request.headers_mut().remove(IF_MATCH);
    request.headers_mut().remove(IF_NONE_MATCH);
    let host = request.headers().get(HOST).ok_or("a request names no host")?.clone();
    // The signer wants a whole URL, and takes the `Host` header out.
    let url = format!("http://{}{}", host.to_str()?, request.uri());
    let mut signed = Request::put(url).body(HttpRequestBody::empty())?;
    *signed.headers_mut() = request.headers().clone();
    AwsAuthorizer::new(&minio::credential(), "s3", minio::REGION)
        .with_sign_payload(false)
        .try_authorize(&mut signed, None)?;
    *request.headers_mut() = signed.into_parts().0.headers;
    request.headers_mut().insert(HOST, host);
    Ok(request)
}
