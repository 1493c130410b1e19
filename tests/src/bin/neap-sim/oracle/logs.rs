//! Follows both logs record by record, with a reader of its own for the frames.

use std::collections::BTreeMap;

use futures::FutureExt;
use neap_controller::ControllerError;
use neap_fleet::{FleetError, instances::Records};
use neap_memory::MemoryStorage;
use neap_scheduler::Ledger;
use neap_storage::{JournalError, LogName, State, replay};
use neap_types::describe;
use serde::de::DeserializeOwned;

use super::{Invariant, Oracle};
use crate::scenario::SECRET;

const FLEET_LOG: &str = "fleet";

/// The term of each log's last takeover.
pub(super) type Terms = BTreeMap<LogName, u64>;

struct Frame<'a> {
    is_takeover: bool,
    term: u64,
    events: &'a str,
}

impl<'a> Frame<'a> {
    fn read(record: &'a [u8]) -> Option<Self> {
        let (header, rest) = record.split_first_chunk::<33>()?;
        let (payload, _checksum) = rest.split_last_chunk::<4>()?;
        let term = u64::from_le_bytes(*header[9..].first_chunk()?);
        Some(Self { is_takeover: header[8] == 1, term, events: str::from_utf8(payload).ok()? })
    }
}

fn parse<E: DeserializeOwned>(line: &str) -> E {
    serde_json::from_str(line).expect("a record holds lines of JSON")
}

impl Oracle {
    /// Takes in a record at the moment that it lands.
    pub(crate) fn appended(&self, log: &LogName, record: &[u8]) {
        let Frame { is_takeover, term, events } = Frame::read(record).expect("a record is a frame");
        self.check_no_secret(events);
        let truth = &mut *self.truth();
        let leading = truth.terms.entry(log.clone()).or_default();
        let may_write = term == *leading || (is_takeover && term > *leading);
        self.check(Invariant::NoStaleCommit, may_write, || {
            format!("term {term} wrote to `{log}`, which term {leading} had taken over")
        });
        if is_takeover {
            *leading = term;
            self.recorder.note(format_args!("{log}, term {term}: takeover"));
        }
        for line in events.lines() {
            self.recorder.note(format_args!("{log}, term {term}: {line}"));
            match log.as_str() {
                Ledger::LOG => self.committed_event(truth, term, &parse(line)),
                FLEET_LOG => self.committed_batch(truth, &parse(line)),
                _ => {}
            }
        }
    }

    pub(crate) fn check_no_secret(&self, text: &str) {
        self.check(Invariant::SecretsStayOut, !text.contains(SECRET.1), || text.to_owned());
    }

    pub(crate) fn compacted(&self, storage: &MemoryStorage, log: &LogName) {
        self.recorder.count("snapshots");
        self.compare_log(storage, log.as_str());
    }

    pub(crate) fn compare_with_replay(&self, storage: &MemoryStorage) {
        self.compare_log(storage, Ledger::LOG);
        self.compare_log(storage, FLEET_LOG);
    }

    fn compare_log(&self, storage: &MemoryStorage, log: &str) {
        let is_same = match log {
            Ledger::LOG => {
                replayed::<Ledger>(storage, log).is_some_and(|it| it == self.truth().ledger)
            }
            FLEET_LOG => {
                replayed::<Records>(storage, log).is_some_and(|it| it == self.truth().records)
            }
            _ => return,
        };
        self.check(Invariant::Replay, is_same, || {
            format!("`{log}` does not replay to the sum of the records that landed in it")
        });
    }

    /// Only a successor or a failing store may stop a controller.
    pub(crate) fn controller_stopped(&self, error: &ControllerError) {
        let journal = match error {
            ControllerError::Journal(error)
            | ControllerError::Fleet(FleetError::Journal(error)) => Some(error),
            ControllerError::Fleet(FleetError::Fenced) => return,
            _ => None,
        };
        let has_cause =
            matches!(journal, Some(JournalError::Fenced { .. } | JournalError::Storage { .. }));
        self.check(Invariant::StopsForCause, has_cause, || describe(error));
    }
}

/// Replays in this very instant, by a way to the store that has no faults.
fn replayed<S: State>(storage: &MemoryStorage, log: &str) -> Option<S> {
    let (storage, log) = (storage.separate_link(), log.into());
    let mut replaying = std::pin::pin!(replay(&storage, &log));
    // A call to the memory backend yields once.
    (0..2).find_map(|_| replaying.as_mut().now_or_never())?.ok()
}
