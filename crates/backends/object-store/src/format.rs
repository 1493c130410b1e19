//! The line of JSON that begins a head and makes up a lease.

use object_store::path::Path;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{failure::Failure, names::unique_id};

/// Raise it when an older program would misread any object. That program then refuses the state.
pub(crate) const FORMAT: u32 = 1;

#[derive(Serialize)]
struct Envelope<'a, T> {
    format: u32,
    /// An ETag is often a digest of the bytes. This keeps one from ever coming back, which would
    /// let a late write in, and makes each renewal of a lease a change.
    write: String,
    #[serde(flatten)]
    fields: &'a T,
}

#[derive(Deserialize)]
struct Stamp {
    format: u32,
}

/// Never gives the same bytes twice.
pub(crate) fn encode_line<T: Serialize>(fields: &T) -> Vec<u8> {
    let envelope = Envelope { format: FORMAT, write: unique_id(), fields };
    let mut line = serde_json::to_vec(&envelope).expect("text and numbers have a JSON form");
    line.push(b'\n');
    line
}

pub(crate) fn decode_line<T: DeserializeOwned>(path: &Path, line: &[u8]) -> Result<T, Failure> {
    let damaged = |error: serde_json::Error| Failure::damaged(path, error);
    let Stamp { format } = serde_json::from_slice(line).map_err(damaged)?;
    if format > FORMAT {
        return Err(Failure::TooNew { path: path.clone(), found: format });
    }
    serde_json::from_slice(line).map_err(damaged)
}
