//! What one run leaves behind: its trace, its counts and its first violation.

use std::{
    collections::BTreeMap,
    fmt,
    hash::{DefaultHasher, Hash, Hasher},
    io::{Write, stdout},
    sync::Mutex,
    time::Duration,
};

use tokio::{sync::Notify, time::Instant};

use crate::{oracle::Invariant, runtime::lock};

#[derive(Debug)]
pub(crate) struct Recorder {
    began: Instant,
    prints: bool,
    hasher: Mutex<DefaultHasher>,
    tally: Mutex<Tally>,
    violation: Mutex<Option<String>>,
    violated: Notify,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Tally {
    pub(crate) faults: BTreeMap<String, u64>,
    pub(crate) checks: BTreeMap<Invariant, u64>,
    /// What shows that the runs reach the interesting parts, such as snapshots.
    pub(crate) events: BTreeMap<&'static str, u64>,
}

impl Tally {
    pub(crate) fn add(&mut self, other: Self) {
        fn add<K: Ord>(sums: &mut BTreeMap<K, u64>, counts: BTreeMap<K, u64>) {
            counts.into_iter().for_each(|(key, count)| *sums.entry(key).or_default() += count);
        }
        add(&mut self.faults, other.faults);
        add(&mut self.checks, other.checks);
        add(&mut self.events, other.events);
    }
}

impl Recorder {
    pub(crate) fn new(prints: bool) -> Self {
        let (hasher, tally, violation, violated) = Default::default();
        Self { began: Instant::now(), prints, hasher, tally, violation, violated }
    }

    pub(crate) fn elapsed(&self) -> Duration {
        self.began.elapsed()
    }

    /// Adds a line to the trace.
    pub(crate) fn note(&self, line: fmt::Arguments<'_>) {
        let (at, line) = (self.elapsed(), line.to_string());
        (at, &line).hash(&mut *lock(&self.hasher));
        if self.prints && lock(&self.violation).is_none() {
            // The reader may have gone, as `head` does.
            let _ = writeln!(stdout(), "{:9.3} {line}", at.as_secs_f64());
        }
    }

    pub(crate) fn fault(&self, kind: &str, detail: fmt::Arguments<'_>) {
        self.note(format_args!("FAULT {kind}: {detail}"));
        self.count_faults(kind.to_owned(), 1);
    }

    pub(crate) fn count_faults(&self, kind: String, count: u64) {
        *lock(&self.tally).faults.entry(kind).or_default() += count;
    }

    pub(crate) fn count(&self, event: &'static str) {
        *lock(&self.tally).events.entry(event).or_default() += 1;
    }

    /// Counts it once in a run, however often it is seen.
    pub(crate) fn count_run(&self, event: &'static str) {
        lock(&self.tally).events.insert(event, 1);
    }

    pub(crate) fn check(&self, invariant: Invariant, holds: bool, why: impl FnOnce() -> String) {
        *lock(&self.tally).checks.entry(invariant).or_default() += 1;
        if !holds {
            let at = self.elapsed().as_secs_f64();
            lock(&self.violation)
                .get_or_insert_with(|| format!("at {at:.3} s, \"{invariant}\" broke: {}", why()));
            self.violated.notify_one();
        }
    }

    /// Waits for the first violation.
    pub(crate) async fn violated(&self) {
        self.violated.notified().await;
    }

    pub(crate) fn violation(&self) -> Option<String> {
        lock(&self.violation).clone()
    }

    pub(crate) fn digest(&self) -> u64 {
        lock(&self.hasher).finish()
    }

    pub(crate) fn tally(&self) -> Tally {
        lock(&self.tally).clone()
    }
}
