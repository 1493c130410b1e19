//! What a machine can learn of itself, by IMDSv2. The main type is [`Metadata`].

use std::{
    env,
    net::{IpAddr, SocketAddr},
    time::{Duration, SystemTime},
};

use aws_config::imds::{Client, client::error::ImdsError};
use aws_sdk_ec2::primitives::{DateTime, DateTimeFormat};
use neap_types::{Cause, MachineId, describe};
use tokio::time::sleep;

use crate::Addresses;

const DISABLED_VARIABLE: &str = "AWS_EC2_METADATA_DISABLED";
const READ_TIMEOUT: Duration = Duration::from_secs(10);

/// A reader of the instance metadata service.
#[derive(Clone, Debug)]
pub struct Metadata {
    base: String,
    client: Client,
}

/// The metadata service could not be read.
#[derive(Debug, thiserror::Error)]
#[error("cannot read the instance metadata at {base}")]
pub struct MetadataError {
    base: String,
    source: Cause,
}

/// EC2's word that it takes this machine back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SpotNotice {
    /// When, if the notice could be read. It is two minutes ahead at best.
    pub at: Option<SystemTime>,
}

impl Metadata {
    /// Where the service is on a real machine.
    pub const BASE: &str = "http://169.254.169.254";

    /// A reader of the service at `base`, such as [`Metadata::BASE`]. It makes no call yet.
    ///
    /// With `AWS_EC2_METADATA_DISABLED=true` it refuses any address but loopback.
    pub fn new(base: &str) -> Result<Self, MetadataError> {
        let is_disabled =
            env::var(DISABLED_VARIABLE).is_ok_and(|it| it.eq_ignore_ascii_case("true"));
        let builder = check_base(base, is_disabled).and_then(|()| Client::builder().endpoint(base));
        let base = base.to_owned();
        match builder {
            Ok(builder) => {
                Ok(Self { base, client: builder.operation_timeout(READ_TIMEOUT).build() })
            }
            Err(source) => Err(MetadataError { base, source }),
        }
    }

    /// This machine's id, as listings give it.
    pub async fn instance_id(&self) -> Result<MachineId, MetadataError> {
        let id = self.get("instance-id").await?;
        id.map(MachineId::from).ok_or_else(|| self.error("it has no instance id".into()))
    }

    /// This machine's addresses.
    pub async fn addresses(&self) -> Result<Addresses, MetadataError> {
        let private = self.get("local-ipv4").await?.and_then(|it| it.parse().ok());
        let public = self.get("public-ipv4").await?.and_then(|it| it.parse().ok());
        Ok(Addresses { private, public })
    }

    /// Asks every `interval` (AWS advises 5 s) until there is a notice, and outlasts any error.
    pub async fn spot_notice(&self, interval: Duration) -> SpotNotice {
        let mut was_failing = false;
        loop {
            let reply = self.get("spot/instance-action").await;
            match &reply {
                Ok(Some(notice)) => return SpotNotice { at: time_of(notice) },
                Err(error) if !was_failing => {
                    tracing::warn!("a spot notice may be missed: {}", describe(error));
                }
                _ => {}
            }
            was_failing = reply.is_err();
            sleep(interval).await;
        }
    }

    async fn get(&self, item: &str) -> Result<Option<String>, MetadataError> {
        match Box::pin(self.client.get(format!("/latest/meta-data/{item}"))).await {
            Ok(text) => Ok(Some(text.as_ref().trim().to_owned()).filter(|it| !it.is_empty())),
            Err(ImdsError::ErrorResponse(it)) if it.response().status().as_u16() == 404 => Ok(None),
            Err(error) => Err(self.error(error.into())),
        }
    }

    fn error(&self, source: Cause) -> MetadataError {
        MetadataError { base: self.base.clone(), source }
    }
}

fn check_base(base: &str, is_disabled: bool) -> Result<(), Cause> {
    let rest = base.strip_prefix("http://").ok_or("the address must start with http://")?;
    let host = rest.split('/').next().unwrap_or_default();
    let address = (host.parse::<SocketAddr>().map(|it| it.ip()))
        .or_else(|_| host.trim_matches(['[', ']']).parse::<IpAddr>());
    let port_of_localhost = host.strip_prefix("localhost:").map(str::parse::<u16>);
    let is_loopback =
        address.is_ok_and(|it| it.is_loopback()) || matches!(port_of_localhost, Some(Ok(_)));
    if is_disabled && !is_loopback {
        return Err(format!("{DISABLED_VARIABLE} is true").into());
    }
    Ok(())
}

/// A notice reads `{"action": "terminate", "time": "2017-09-18T08:22:00Z"}`.
fn time_of(notice: &str) -> Option<SystemTime> {
    let text = notice.split_once("\"time\"")?.1.split('"').nth(1)?;
    DateTime::from_str(text, DateTimeFormat::DateTime).ok()?.try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// It judges text only, and connects to nothing.
    #[test]
    fn a_disabled_service_is_read_on_loopback_only() {
        for base in ["http://127.0.0.1:8000/i-1", "http://[::1]:80", "http://localhost:1"] {
            assert!(check_base(base, true).is_ok(), "{base}");
        }
        for base in ["http://192.0.2.1", "http://127.0.0.1.invalid", "http://localhost:1@a.invalid"]
        {
            assert!(check_base(base, true).is_err() && check_base(base, false).is_ok(), "{base}");
        }
        assert!(check_base("127.0.0.1", false).is_err());
    }

    #[test]
    fn a_notice_gives_its_time_if_it_has_one() {
        let at = time_of(r#"{"action": "terminate", "time": "1970-01-01T00:02:00Z"}"#);
        assert_eq!(at, Some(SystemTime::UNIX_EPOCH + Duration::from_secs(120)));
        assert_eq!(time_of(r#"{"action": "stop"}"#), None);
    }
}
