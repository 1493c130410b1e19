//! An HTTP server on loopback whose handler may block. The main type is [`Server`].

use std::{
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
    thread,
};

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::{Request, Response, body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use neap_types::Cause;
use tokio::{net::TcpListener, sync::oneshot, task::spawn_blocking};

/// A status and a body. With none, the connection is dropped.
pub(super) type Reply = Option<(u16, String)>;

type Handler = Arc<dyn Fn(Request<Bytes>) -> Reply + Send + Sync>;

/// Listens until it is dropped. A request that has arrived is handled even if its client leaves.
#[derive(Debug)]
pub struct Server {
    address: SocketAddr,
    _stop: oneshot::Sender<()>,
}

impl Server {
    /// Answers every request with `text`.
    pub fn of_text(text: String) -> Self {
        Self::start(move |_| Some((200, text.clone())))
    }

    pub(super) fn start(handler: impl Fn(Request<Bytes>) -> Reply + Send + Sync + 'static) -> Self {
        let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))
            .expect("cannot listen on loopback");
        listener.set_nonblocking(true).expect("cannot set up a socket");
        let address = listener.local_addr().expect("a socket has no address");
        let (stop, stopped) = oneshot::channel();
        thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            let runtime = runtime.expect("cannot start a server's runtime");
            runtime.spawn(accept(listener, Arc::new(handler)));
            let _ = runtime.block_on(stopped);
        });
        Self { address, _stop: stop }
    }

    /// Where it listens.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }
}

async fn accept(listener: std::net::TcpListener, handler: Handler) {
    let listener = TcpListener::from_std(listener).expect("cannot set up a socket");
    loop {
        let Ok((client, _)) = listener.accept().await else {
            tokio::task::yield_now().await;
            continue;
        };
        let _ = client.set_nodelay(true);
        let handler = handler.clone();
        let service = service_fn(move |request| serve(request, handler.clone()));
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(client), service));
    }
}

async fn serve(
    request: Request<Incoming>,
    handler: Handler,
) -> Result<Response<Full<Bytes>>, Cause> {
    let (head, body) = request.into_parts();
    let request = Request::from_parts(head, body.collect().await?.to_bytes());
    let mut reply = Response::builder();
    // The metadata service repeats a token's lifetime, and the SDK insists on that.
    let lifetime = "x-aws-ec2-metadata-token-ttl-seconds";
    if let Some(seconds) = request.headers().get(lifetime) {
        reply = reply.header(lifetime, seconds);
    }
    let answer = spawn_blocking(move || handler(request)).await?;
    let (status, body) = answer.ok_or("the reply is lost")?;
    Ok(reply.status(status).body(Full::new(body.into()))?)
}
