//! [`Trouble`]: why a request to a store failed.
//!
//! `object_store` keeps the status and the body of a reply in a private type, so they are read from
//! its message.

use std::error::Error;

use super::address::Service;
use super::{Address, Client};

const DETAIL_BYTES_MAX: usize = 300;

pub(super) struct Trouble {
    kind: Kind,
    /// The store's own words, or the system's.
    detail: String,
}

enum Kind {
    Unreachable,
    Overloaded,
    /// No credentials were given, and the machine's metadata service gave none either.
    NoRole,
    Certificate,
    NoBucket,
    /// With the right one, if the store names it.
    WrongRegion(Option<String>),
    WrongCredentials,
    WrongClock,
    Denied,
    Other,
}

impl Trouble {
    pub(super) fn of(error: &object_store::Error) -> Self {
        let chain = std::iter::successors(Some(error as &dyn Error), |&error| error.source());
        let messages: Vec<String> = chain.map(ToString::to_string).collect();
        let (text, innermost) = (&messages[0], &messages[messages.len() - 1]);
        let code = between(text, "<Code>", "</Code>").or(between(text, "(code: ", ")"));
        let status = between(text, "status code: ", " ").and_then(|it| it.parse::<u16>().ok());
        let is_unanswered = text.contains("HTTP error: ") || innermost.contains("timed out");
        let region = between(text, "<Region>", "</Region>").map(str::to_owned);
        let kind = match (code.unwrap_or_default(), status) {
            _ if text.contains("/latest/api/token") || text.contains("/latest/meta-data/") => {
                Kind::NoRole
            }
            ("NoSuchBucket" | "ContainerNotFound" | "InvalidBucketName", _) => Kind::NoBucket,
            ("PermanentRedirect" | "InvalidRegion", _) => Kind::WrongRegion(region),
            ("AuthorizationHeaderMalformed", _) if text.contains("region is wrong") => {
                Kind::WrongRegion(region)
            }
            _ if text.contains("redirect without LOCATION") => Kind::WrongRegion(None),
            ("RequestTimeTooSkewed", _) => Kind::WrongClock,
            ("InvalidAccessKeyId" | "SignatureDoesNotMatch" | "AuthenticationFailed", _)
            | ("ExpiredToken" | "InvalidToken" | "InvalidTokenId", _)
            | (_, Some(401)) => Kind::WrongCredentials,
            ("AccessDenied", _) | (_, Some(403)) => Kind::Denied,
            ("SlowDown" | "InternalError" | "RequestTimeout" | "ConditionalRequestConflict", _)
            | (_, Some(408 | 429 | 500 | 502..=504)) => Kind::Overloaded,
            (_, None) if is_unanswered && innermost.contains("certificate") => Kind::Certificate,
            (_, None) if is_unanswered => Kind::Unreachable,
            _ => Kind::Other,
        };
        let detail = match (code, between(text, "<Message>", "</Message>"), status) {
            (Some(code), Some(message), _) => format!("{code}: {}", message.trim_end_matches('.')),
            (Some(code), None, _) => code.to_owned(),
            (None, _, Some(status)) => format!("status {status}"),
            (None, _, None) => innermost.clone(),
        };
        let detail = &detail[..detail.floor_char_boundary(DETAIL_BYTES_MAX)];
        Self { kind, detail: detail.replace(char::is_control, " ") }
    }

    /// Whether the same request may work later with nobody doing anything.
    pub(super) fn may_pass(&self) -> bool {
        matches!(self.kind, Kind::Unreachable | Kind::Overloaded | Kind::NoRole)
    }

    pub(super) fn explain(&self, address: &Address, client: &Client) -> String {
        let (Client { endpoint, credentials, .. }, bucket) = (client, &address.bucket);
        let detail = &self.detail;
        let setting =
            if address.service == Service::S3 { "AWS_ENDPOINT_URL" } else { "the endpoint" };
        match &self.kind {
            Kind::Unreachable => {
                format!("cannot reach {endpoint} ({detail}); check {setting} and the network")
            }
            Kind::Overloaded => format!("{endpoint} keeps failing ({detail}); try again later"),
            Kind::NoRole => format!(
                "there are no credentials, and this machine has no role ({detail}); set \
                 AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"
            ),
            Kind::Certificate => format!(
                "the certificate of {endpoint} is not trusted ({detail}); name its authority's \
                 file in SSL_CERT_FILE"
            ),
            Kind::NoBucket => format!(
                "the bucket `{bucket}` does not exist at {endpoint}; check its name, or create it"
            ),
            Kind::WrongRegion(Some(region)) => {
                format!("the bucket `{bucket}` is in another region; set AWS_REGION={region}")
            }
            Kind::WrongRegion(None) => {
                format!("the bucket `{bucket}` is in another region; set AWS_REGION to that one")
            }
            Kind::WrongCredentials => format!(
                "{endpoint} refused the credentials from {credentials} ({detail}); correct or \
                 renew them"
            ),
            Kind::WrongClock => {
                format!("this machine's clock is too far from that of {endpoint}; set it right")
            }
            Kind::Denied => format!(
                "{endpoint} denied access to the bucket `{bucket}` ({detail}); check the \
                 credentials from {credentials}, and what they are allowed to do"
            ),
            Kind::Other => format!("a request to {endpoint} failed: {detail}"),
        }
    }
}

fn between<'a>(text: &'a str, start: &str, end: &str) -> Option<&'a str> {
    Some(text.split_once(start)?.1.split_once(end)?.0)
}
