//! Rebuilds a state from a log.

use bytes::Bytes;
use neap_types::Term;

use super::{
    JournalError, State,
    frame::{self, Place},
};
use crate::{Contents, LogName, Storage, Version};

/// Reads the committed state without disturbing the log's writer.
pub async fn replay<S: State>(storage: &dyn Storage, log: &LogName) -> Result<S, JournalError> {
    let contents = storage.load(log).await.map_err(|error| JournalError::storage(log, error))?;
    rebuild(log, &contents)
}

pub(super) fn rebuild<S: State>(log: &LogName, contents: &Contents) -> Result<S, JournalError> {
    let mut state = S::default();
    for (place, frame) in frames(log, contents) {
        let (_, payload) = frame::decode::<S>(place, frame)?;
        if place.is_snapshot {
            state = serde_json::from_slice(payload).map_err(|error| place.damaged(error))?;
            continue;
        }
        for event in serde_json::Deserializer::from_slice(payload).into_iter() {
            state.apply(&event.map_err(|error| place.damaged(error))?);
        }
    }
    Ok(state)
}

/// The term of the log's last writer. Checks every frame, so that a log which this program cannot
/// read is never written to.
pub(super) fn last_term<S: State>(
    log: &LogName,
    contents: &Contents,
) -> Result<Term, JournalError> {
    frames(log, contents)
        .try_fold(Term(0), |_, (place, frame)| Ok(frame::decode::<S>(place, frame)?.0.term))
}

fn frames<'a>(
    log: &'a LogName,
    contents: &'a Contents,
) -> impl Iterator<Item = (Place<'a>, &'a Bytes)> {
    let place = move |version, is_snapshot| Place { log, version, is_snapshot };
    let snapshot = contents.snapshot.iter().map(move |it| (place(it.through, true), &it.bytes));
    let versions = (contents.base().0 + 1..).map(move |version| place(Version(version), false));
    snapshot.chain(versions.zip(&contents.records))
}
