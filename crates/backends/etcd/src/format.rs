//! The format version that values start with, and the values that are only a number.

use etcd_client::KeyValue;

use crate::{
    failure::{Failure, Kind},
    keys::padded,
};

const FORMAT: u32 = 1;

/// The format version in decimal, a space, and `body`.
pub(crate) fn encode(body: &[&[u8]]) -> Vec<u8> {
    let mut value = format!("{FORMAT} ").into_bytes();
    body.iter().for_each(|part| value.extend_from_slice(part));
    value
}

/// The body of a value in our format.
pub(crate) fn decode(stored: &KeyValue) -> Result<&[u8], Failure> {
    let mut parts = stored.value().splitn(2, |byte| *byte == b' ');
    match (parts.next().and_then(parse), parts.next()) {
        (Some(format), Some(body)) if format == u64::from(FORMAT) => Ok(body),
        (Some(format), Some(_)) if format > u64::from(FORMAT) => Err(Failure::new(
            Kind::Unreadable,
            format!(
                "the etcd key `{}` has format {format}, and this program reads format {FORMAT}; \
                 upgrade Neap",
                String::from_utf8_lossy(stored.key())
            ),
        )),
        _ => Err(damaged(stored)),
    }
}

/// Transactions can compare these by value.
pub(crate) fn encode_number(number: u64) -> Vec<u8> {
    encode(&[padded(number).as_bytes()])
}

pub(crate) fn decode_number(stored: &KeyValue) -> Result<u64, Failure> {
    parse(decode(stored)?).ok_or_else(|| damaged(stored))
}

pub(crate) fn damaged(stored: &KeyValue) -> Failure {
    unreadable(&String::from_utf8_lossy(stored.key()), "is damaged")
}

pub(crate) fn missing(key: &str) -> Failure {
    unreadable(key, "is missing")
}

fn unreadable(key: &str, problem: &str) -> Failure {
    let remedy = "restore etcd from a backup, or use another name";
    Failure::new(Kind::Unreadable, format!("the etcd key `{key}` {problem}; {remedy}"))
}

fn parse(digits: &[u8]) -> Option<u64> {
    str::from_utf8(digits).ok()?.parse().ok()
}
