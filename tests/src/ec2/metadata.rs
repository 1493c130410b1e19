//! One instance's metadata service, which takes only IMDSv2. The main type is [`Metadata`].

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use bytes::Bytes;
use hyper::{Method, Request};

use super::{account::Instance, server::Server};
use crate::minio::REGION;

const NOTICE: &str = r#"{"action": "terminate", "time": "2036-01-01T08:22:00Z"}"#;

#[derive(Debug)]
pub(super) struct Metadata {
    server: Server,
    has_notice: Arc<AtomicBool>,
}

impl Metadata {
    pub(super) fn start(instance: Instance) -> Self {
        let has_notice = Arc::new(AtomicBool::new(false));
        let (token, notice) = (format!("{:032x}", fastrand::u128(..)), has_notice.clone());
        let server = Server::start(move |request| {
            Some(match answer(&request, &instance, &token, notice.load(Ordering::Relaxed)) {
                Ok(text) => (200, text),
                Err(status) => (status, String::new()),
            })
        });
        Self { server, has_notice }
    }

    pub(super) fn url(&self) -> String {
        self.server.url()
    }

    pub(super) fn give_spot_notice(&self) {
        self.has_notice.store(true, Ordering::Relaxed);
    }
}

fn answer(
    request: &Request<Bytes>,
    instance: &Instance,
    token: &str,
    has_notice: bool,
) -> Result<String, u16> {
    let (path, headers) = (request.uri().path(), request.headers());
    if path == "/latest/api/token" {
        let has_lifetime = headers.contains_key("x-aws-ec2-metadata-token-ttl-seconds");
        return (request.method() == Method::PUT && has_lifetime).then(|| token.into()).ok_or(400);
    }
    if headers.get("x-aws-ec2-metadata-token").is_none_or(|given| given != token) {
        return Err(401);
    }
    match path.strip_prefix("/latest/meta-data/") {
        Some("instance-id") => Ok(instance.id.clone()),
        Some("instance-type") => Ok(instance.machine_type().into()),
        Some("local-ipv4") => Ok(instance.address.to_string()),
        Some("placement/region") => Ok(REGION.into()),
        Some("spot/instance-action") if has_notice => Ok(NOTICE.into()),
        _ => Err(404),
    }
}
