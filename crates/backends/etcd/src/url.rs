//! Where the state is. The main type is [`EtcdUrl`].

use std::{fmt, net::Ipv6Addr};

use crate::ConnectError;

const SCHEME: &str = "etcd://";
const DEFAULT_PORT: u16 = 2379;
/// The name is part of every key, and so of every write.
const NAME_BYTES_MAX: usize = 200;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct EtcdUrl {
    /// Each is `HOST:PORT`. There is at least one.
    pub(crate) endpoints: Vec<String>,
    pub(crate) name: String,
}

impl EtcdUrl {
    pub(crate) fn parse(url: &str) -> Result<Self, ConnectError> {
        // These come first, so that no later message can quote a secret.
        if url.contains('@') {
            return Err(ConnectError::Url(
                "an etcd URL takes no user or password, since process lists and logs show it; \
                 set ETCDCTL_USER and ETCDCTL_PASSWORD instead"
                    .into(),
            ));
        }
        if url.contains(['?', '#']) {
            return Err(malformed("it has a `?` or a `#`"));
        }
        let rest = url.strip_prefix(SCHEME).ok_or_else(|| malformed("it has another scheme"))?;
        let (hosts, name) = rest.split_once('/').unwrap_or((rest, ""));
        let mut endpoints = Vec::new();
        for text in hosts.split(',') {
            let endpoint = parse_endpoint(text)
                .ok_or_else(|| malformed(&format!("{text:?} is not a host and a port")))?;
            if !endpoints.contains(&endpoint) {
                endpoints.push(endpoint);
            }
        }
        Ok(Self { endpoints, name: parse_name(name)? })
    }
}

impl fmt::Display for EtcdUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{SCHEME}{}/{}", self.endpoints.join(","), self.name)
    }
}

fn parse_endpoint(text: &str) -> Option<String> {
    let (host, port) = match text.rsplit_once(':') {
        Some((host, port)) if !text.ends_with(']') => (host, port.parse().ok()?),
        _ => (text, DEFAULT_PORT),
    };
    let host = match host.strip_prefix('[') {
        Some(rest) => format!("[{}]", rest.strip_suffix(']')?.parse::<Ipv6Addr>().ok()?),
        None if is_word(host) && host.is_ascii() => host.to_ascii_lowercase(),
        None => return None,
    };
    (port != 0).then(|| format!("{host}:{port}"))
}

fn parse_name(text: &str) -> Result<String, ConnectError> {
    let name = text.strip_suffix('/').unwrap_or(text);
    if name.is_empty() {
        Err(malformed("it has no name"))
    } else if name.len() > NAME_BYTES_MAX {
        Err(malformed(&format!("its name is longer than {NAME_BYTES_MAX} bytes")))
    } else if !name.split('/').all(is_word) {
        Err(malformed(&format!(
            "the name {name:?} may hold only letters, digits, `-`, `_` and `.`, with single \
             slashes between its parts"
        )))
    } else {
        Ok(name.into())
    }
}

fn is_word(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|it| it.is_alphanumeric() || "-_.".contains(it))
}

fn malformed(problem: &str) -> ConnectError {
    ConnectError::Url(format!(
        "cannot use the etcd URL: {problem}; write it as {SCHEME}HOST:PORT,HOST:PORT/NAME"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_have_one_canonical_form() {
        for (url, canonical) in [
            ("etcd://a:1/name", "etcd://a:1/name"),
            ("etcd://b:2,A.example:1,b:2/team/Nightly/", "etcd://b:2,a.example:1/team/Nightly"),
            ("etcd://10.0.0.1,[::1],[0::2]:7/x", "etcd://10.0.0.1:2379,[::1]:2379,[::2]:7/x"),
        ] {
            assert_eq!(EtcdUrl::parse(url).unwrap().to_string(), canonical);
            assert_eq!(EtcdUrl::parse(canonical), EtcdUrl::parse(url));
        }
    }

    #[test]
    fn a_bad_url_is_explained_without_its_secrets() {
        let long = format!("etcd://a:1/{}", "n".repeat(201));
        for (url, expected) in [
            ("http://a:1/name", "another scheme"),
            ("etcd://a:1", "no name"),
            ("etcd://a:1//", "no name"),
            ("etcd:///name", "not a host and a port"),
            ("etcd://a:1,/name", "not a host and a port"),
            ("etcd://a:0/name", "not a host and a port"),
            ("etcd://a:65536/name", "not a host and a port"),
            ("etcd://::1/name", "not a host and a port"),
            ("etcd://http://a:1/name", "not a host and a port"),
            ("etcd://a:1/a//b", "single slashes"),
            ("etcd://a:1/a:b", "may hold only"),
            (long.as_str(), "longer than 200"),
            ("etcd://root:hunter2@a:1/name", "ETCDCTL_PASSWORD"),
            ("etcd://root:hunter2/x@a:1/name", "ETCDCTL_PASSWORD"),
            ("etcd://a:1/name?password=hunter2", "a `?`"),
        ] {
            let message = EtcdUrl::parse(url).unwrap_err().to_string();
            assert!(message.contains(expected) && !message.contains("hunter2"), "{url}: {message}");
        }
    }
}
