//! Attempts that one seat runs one after another. The main type is [`Batch`].
//!
//! An attempt starts by moving the batch's cursor, and the worker takes attempts back by lowering the
//! cursor's limit. So each is either started or taken back, and never both.

use std::sync::{Arc, Mutex};

use neap_scheduler::{AttemptId, Outcome, Work};
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, SetOnce};

use crate::{board::Board, lock};

/// The most attempts in a batch. Past this a hand-over costs each of them next to nothing.
pub(crate) const BATCH_MAX: usize = 512;

/// One attempt, and what it is to do.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Assignment(pub AttemptId, pub Work);

/// Attempts of one stage, shared by the worker and the runner.
#[derive(Debug)]
pub struct Batch {
    assignments: Vec<Assignment>,
    state: Mutex<State>,
    stop: SetOnce<()>,
    /// Wakes the worker's loop.
    changed: Arc<Notify>,
}

#[derive(Debug)]
struct State {
    cursor: Cursor,
    /// Holds the cursor instead, while another process starts the attempts.
    board: Option<Arc<Board>>,
    /// Outcomes and microseconds that the worker has yet to take.
    ended: Vec<(Outcome, u64)>,
}

/// How far a batch is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Cursor {
    pub(crate) started: usize,
    /// No attempt from this position on will start.
    pub(crate) limit: usize,
}

impl Cursor {
    pub(crate) fn advanced(self) -> Option<Self> {
        (self.started < self.limit).then_some(Self { started: self.started + 1, ..self })
    }

    pub(crate) fn cut(self, keep: usize) -> Self {
        Self { limit: self.limit.min(keep).max(self.started), ..self }
    }
}

impl State {
    /// A function may have scribbled on the board, so its word counts only where it could be true.
    fn refresh(&mut self) -> Cursor {
        if let Some(board) = &self.board {
            self.cursor.started = board.started().clamp(self.cursor.started, self.cursor.limit);
        }
        self.cursor
    }
}

impl Batch {
    pub(crate) fn new(assignments: Vec<Assignment>, changed: Arc<Notify>) -> Self {
        let cursor = Cursor { started: 0, limit: assignments.len() };
        let state = Mutex::new(State { cursor, board: None, ended: Vec::new() });
        Self { assignments, state, stop: SetOnce::new(), changed }
    }

    /// Starts the next attempt, unless the rest have been taken back.
    pub fn start_next(&self) -> Option<&Assignment> {
        let mut state = lock(&self.state);
        state.cursor = state.cursor.advanced()?;
        self.assignments.get(state.cursor.started - 1)
    }

    /// Gives the outcome of the oldest started attempt that has none, and the time that it took.
    pub fn finish(&self, outcome: Outcome, micros: u64) {
        self.finish_all([(outcome, micros)]);
    }

    /// Gives back the unstarted attempts after the first `keep`, as when one has turned out slow.
    pub fn cut(&self, keep: usize) {
        let mut state = lock(&self.state);
        state.board.as_ref().inspect(|board| board.cut(keep));
        let before = state.refresh();
        state.cursor = before.cut(keep);
        if state.cursor != before {
            self.changed.notify_one();
        }
    }

    /// Waits until the running attempt is to stop. No other will start. Safe to cancel.
    pub async fn stopped(&self) {
        self.stop.wait().await;
    }

    pub(crate) fn is_stopped(&self) -> bool {
        self.stop.initialized()
    }

    pub(crate) fn finish_all(&self, ended: impl IntoIterator<Item = (Outcome, u64)>) {
        lock(&self.state).ended.extend(ended);
        self.changed.notify_one();
    }

    pub(crate) fn assignments(&self) -> &[Assignment] {
        &self.assignments
    }

    pub(crate) fn cursor(&self) -> Cursor {
        lock(&self.state).refresh()
    }

    /// The input rows that the running attempt has been given.
    pub(crate) fn rows_read(&self) -> u64 {
        lock(&self.state).board.as_ref().map_or(0, |board| board.rows_read())
    }

    pub(crate) fn take_ended(&self) -> Vec<(Outcome, u64)> {
        std::mem::take(&mut lock(&self.state).ended)
    }

    pub(crate) fn stop(&self) {
        self.cut(0);
        let _ = self.stop.set(());
    }

    /// Lets the process that shares `board` start the attempts.
    pub(crate) fn lend(&self, board: Arc<Board>) {
        let mut state = lock(&self.state);
        board.reset(state.cursor);
        state.board = Some(board);
    }

    /// Undoes [`Batch::lend`], once that process starts no more.
    pub(crate) fn reclaim(&self) {
        let mut state = lock(&self.state);
        state.refresh();
        state.board = None;
    }
}
