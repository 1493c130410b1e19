//! The attempts that a worker holds, from their order until their outcome is acknowledged.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use futures::{StreamExt, future::BoxFuture, stream::FuturesUnordered};
use neap_protocol::Report;
use neap_scheduler::{AttemptId, Finished, Outcome, Progress};

use crate::{Assignment, Control, Runner};

/// With the longest names this keeps a report to a few megabytes, unless one attempt has more.
const REPORT_FILES_MAX: usize = 1000;

pub(crate) struct Attempts {
    runner: Arc<dyn Runner>,
    runs: FuturesUnordered<BoxFuture<'static, (AttemptId, Outcome)>>,
    running: BTreeMap<AttemptId, Arc<Control>>,
    finished: BTreeMap<AttemptId, Outcome>,
    /// The finished attempts that the present link has not been told of.
    unreported: BTreeSet<AttemptId>,
}

impl Attempts {
    pub(crate) fn new(runner: Arc<dyn Runner>) -> Self {
        Self {
            runner,
            runs: FuturesUnordered::new(),
            running: BTreeMap::new(),
            finished: BTreeMap::new(),
            unreported: BTreeSet::new(),
        }
    }

    pub(crate) fn start(&mut self, assignment: Assignment) {
        let attempt = assignment.attempt;
        if self.running.contains_key(&attempt) || self.finished.contains_key(&attempt) {
            return;
        }
        let (runner, control) = (self.runner.clone(), Arc::new(Control::default()));
        self.running.insert(attempt, control.clone());
        self.runs.push(Box::pin(async move { (attempt, runner.run(assignment, &control).await) }));
    }

    pub(crate) fn stop(&self, attempt: AttemptId) {
        self.running.get(&attempt).inspect(|control| control.stop());
    }

    pub(crate) async fn stop_all(&mut self) {
        self.running.values().for_each(|control| control.stop());
        while self.finish_one().await.is_some() {}
    }

    /// Drives the attempts until one ends; `None` if none is running. Safe to cancel.
    pub(crate) async fn finish_one(&mut self) -> Option<()> {
        let (attempt, outcome) = self.runs.next().await?;
        self.running.remove(&attempt);
        self.finished.insert(attempt, outcome);
        self.unreported.insert(attempt);
        Some(())
    }

    pub(crate) fn forget(&mut self, attempt: AttemptId) {
        self.finished.remove(&attempt);
    }

    pub(crate) fn is_running_any(&self) -> bool {
        !self.running.is_empty()
    }

    pub(crate) fn has_news(&self) -> bool {
        !self.unreported.is_empty()
    }

    /// Everything held, for a new link, which is then owed every outcome again.
    pub(crate) fn announce(&mut self) -> BTreeSet<AttemptId> {
        self.unreported = self.finished.keys().copied().collect();
        self.running.keys().chain(self.finished.keys()).copied().collect()
    }

    pub(crate) fn report(&mut self, interrupted: bool) -> Report {
        let rows = self.running.iter().map(|(&attempt, control)| (attempt, control.rows_read()));
        let running = rows.map(|(attempt, rows)| Progress { attempt, rows, millis: 0 }).collect();
        let (mut finished, mut files) = (Vec::new(), 0);
        while files < REPORT_FILES_MAX
            && let Some(attempt) = self.unreported.pop_first()
        {
            let Some(outcome) = self.finished.get(&attempt) else { continue };
            files += match outcome {
                Outcome::Succeeded(Some(product)) => product.files.len().max(1),
                _ => 1,
            };
            finished.push(Finished(attempt, outcome.clone(), 1_000_000));
        }
        Report { finished, running, interrupted, ..Report::default() }
    }
}
