//! Knows what truly happened and what is truly durable, and checks each step against both.
//! The main type is [`Oracle`].

mod drills;
mod invariant;
mod jobs;
mod logs;
mod machines;
mod money;
mod outputs;
mod tasks;
mod users;
mod workers;

use std::{
    fmt,
    sync::{Arc, Mutex, MutexGuard},
};

use neap_fleet::instances::Records;
use neap_memory::MemoryCloud;
use neap_scheduler::Ledger;
use neap_types::Clock;

use crate::{
    recorder::Recorder,
    runtime::lock,
    scenario::{ORIGIN, Scenario},
};
pub(crate) use invariant::Invariant;
pub(crate) use outputs::Visible;

pub(crate) struct Oracle {
    pub(crate) clock: Clock,
    pub(crate) recorder: Arc<Recorder>,
    scenario: Arc<Scenario>,
    cloud: MemoryCloud,
    truth: Mutex<Truth>,
}

#[derive(Default)]
struct Truth {
    /// Every event that has landed in the scheduler's log, applied as it landed.
    ledger: Ledger,
    /// The same for the fleet's log.
    records: Records,
    terms: logs::Terms,
    jobs: jobs::Jobs,
    tasks: tasks::Tasks,
    workers: workers::Workers,
    waits: drills::Waits,
    launches: machines::Launches,
    excuses: money::Excuses,
}

impl Oracle {
    pub(crate) fn new(
        scenario: Arc<Scenario>,
        recorder: Arc<Recorder>,
        cloud: MemoryCloud,
    ) -> Self {
        Self {
            clock: Clock::starting_at(ORIGIN),
            recorder,
            scenario,
            cloud,
            truth: Mutex::default(),
        }
    }

    fn truth(&self) -> MutexGuard<'_, Truth> {
        lock(&self.truth)
    }

    fn check(&self, invariant: Invariant, holds: bool, why: impl FnOnce() -> String) {
        self.recorder.check(invariant, holds, why);
    }
}

impl fmt::Debug for Oracle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Oracle").finish_non_exhaustive()
    }
}
