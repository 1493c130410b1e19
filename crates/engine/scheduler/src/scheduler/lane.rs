//! One stage's attempts on one worker. The main type is [`Lane`].

use std::collections::{BTreeMap, BTreeSet};

use neap_types::{Resources, Time};

use crate::{AttemptId, Blame};

/// Only the seats take room. Attempts beyond them wait in the worker's queue, which the leader sees
/// late and in part.
#[derive(Debug)]
pub(super) struct Lane {
    /// Of each seat. Kept here because resuming may change the stage's request.
    pub(super) resources: Resources,
    /// Never more than its attempts.
    pub(super) seats: u32,
    /// The number of each task's attempt, by index.
    pub(super) attempts: BTreeMap<u32, u32>,
    /// Those that are known to have started.
    pub(super) started: BTreeMap<u32, Start>,
    /// Those that the worker has been told to stop.
    pub(super) stopping: BTreeSet<u32>,
    /// When it last got a seat or finished an attempt.
    pub(super) progressed: Time,
    /// Whether a recall has had no answer yet.
    pub(super) is_recalled: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Start {
    pub(super) since: Time,
    pub(super) rows_read: u64,
}

impl Lane {
    pub(super) fn new(resources: Resources, now: Time) -> Self {
        let (attempts, started, stopping) = Default::default();
        Self {
            resources,
            seats: 0,
            attempts,
            started,
            stopping,
            progressed: now,
            is_recalled: false,
        }
    }

    pub(super) fn holds(&self, attempt: AttemptId) -> bool {
        self.attempts.get(&attempt.task.index) == Some(&attempt.number)
    }

    /// How many attempts have no seat.
    pub(super) fn queued(&self) -> u32 {
        self.attempts.len() as u32 - self.seats
    }

    pub(super) fn seat(&mut self, attempt: AttemptId, since: Time) {
        // With a queue, the seat goes to an attempt that came earlier.
        if self.queued() == 0 {
            self.started.insert(attempt.task.index, Start { since, rows_read: 0 });
        }
        self.attempts.insert(attempt.task.index, attempt.number);
        self.seats += 1;
        self.progressed = self.progressed.max(since);
    }

    /// Says whether that has freed a seat.
    pub(super) fn remove(&mut self, index: u32) -> bool {
        self.attempts.remove(&index);
        self.started.remove(&index);
        self.stopping.remove(&index);
        self.is_recalled = false;
        let frees_seat = self.attempts.len() < self.seats as usize;
        self.seats -= u32::from(frees_seat);
        frees_seat
    }

    /// What the task may have had to do with it, if the worker were lost now.
    pub(super) fn blame(&self, index: u32) -> Blame {
        match () {
            () if self.stopping.contains(&index) => Blame::None,
            () if self.queued() == 0 || self.started.contains_key(&index) => Blame::Running,
            () => Blame::Present,
        }
    }
}
