//! What a worker owes the controller, and when to say it. The main type is [`Reports`].

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    mem::take,
    time::Duration,
};

use neap_protocol::Report;
use neap_scheduler::{AttemptId, Finished, Outcome, StageId};
use tokio::time::Instant;

/// How long a success waits for others to share its message and its commit, while its queue is deep.
const LINGER: Duration = Duration::from_millis(10);
/// With the longest names this keeps a report to a few megabytes, unless one attempt has more.
const REPORT_FILES_MAX: usize = 1000;

#[derive(Default)]
pub(crate) struct Reports {
    /// Every attempt from its order on, with its outcome and time once it has ended.
    held: BTreeMap<AttemptId, Option<(Outcome, u64)>>,
    /// The ended attempts that the present link has not been told of.
    unreported: VecDeque<AttemptId>,
    returned: Vec<AttemptId>,
    declined: Vec<(StageId, String)>,
    due: Due,
}

/// When the next report should go.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Due {
    #[default]
    Never,
    At(Instant),
    Now,
}

impl Reports {
    /// False if it is held already.
    pub(crate) fn hold(&mut self, attempt: AttemptId) -> bool {
        let before = self.held.len();
        self.held.entry(attempt).or_default();
        self.held.len() > before
    }

    pub(crate) fn held(&self) -> usize {
        self.held.len()
    }

    pub(crate) fn finish(&mut self, Finished(attempt, outcome, micros): Finished) {
        self.held.insert(attempt, Some((outcome, micros)));
        self.unreported.push_back(attempt);
        if self.due == Due::Never {
            self.due = Due::At(Instant::now() + LINGER);
        }
    }

    pub(crate) fn hand_back(&mut self, attempt: AttemptId) {
        self.held.remove(&attempt);
        self.returned.push(attempt);
        self.hurry();
    }

    pub(crate) fn decline(&mut self, stage: StageId, reason: String) {
        self.declined.push((stage, reason));
        self.hurry();
    }

    pub(crate) fn acknowledge(&mut self, attempt: AttemptId) {
        if let Some(None) = self.held.remove(&attempt) {
            // It has not ended, so there was nothing to acknowledge.
            self.held.insert(attempt, None);
        }
    }

    pub(crate) fn hurry(&mut self) {
        self.due = Due::Now;
    }

    pub(crate) fn due(&self) -> Due {
        self.due
    }

    /// Everything held, for a new link, which is then owed every outcome again. What is about to be
    /// handed back counts too, or the controller would take it for lost.
    pub(crate) fn announce(&mut self) -> BTreeSet<AttemptId> {
        let ended = self.held.iter().filter(|(_, ending)| ending.is_some());
        self.unreported = ended.map(|(&attempt, _)| attempt).collect();
        self.held.keys().chain(&self.returned).copied().collect()
    }

    pub(crate) fn next(&mut self) -> Report {
        let (mut finished, mut files) = (Vec::new(), 0);
        while files < REPORT_FILES_MAX
            && let Some(attempt) = self.unreported.pop_front()
        {
            let Some(Some((outcome, micros))) = self.held.get(&attempt) else { continue };
            files += match outcome {
                Outcome::Succeeded(Some(product)) => product.files.len().max(1),
                _ => 1,
            };
            finished.push(Finished(attempt, outcome.clone(), *micros));
        }
        self.due = if self.unreported.is_empty() { Due::Never } else { Due::Now };
        let (returned, declined) = (take(&mut self.returned), take(&mut self.declined));
        Report { finished, returned, declined, ..Report::default() }
    }
}
