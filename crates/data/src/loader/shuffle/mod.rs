//! [`Shuffled`]: a pass made of permuted windows, each sliced from many groups of many files.
//!
//! A value is copied once or twice on its way from its block into its batch.

mod board;
mod budget;
mod deck;

mod lane;

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker};

use arrow::array::RecordBatch;

use super::crew::Crew;
use crate::Result;
use crate::panics::without_panic;
pub(super) use board::Rules;
use board::{Board, Task};
pub(super) use budget::{Budget, Shape};
use deck::Hand;
pub(super) use lane::{Lane, Schedule};

pub(super) struct Shuffled {
    shared: Arc<Shared>,
    batches: Option<Hand>,
}

struct Shared {
    state: Mutex<State>,
    work: Condvar,
}

struct State {
    /// `None` once the consumer has gone.
    board: Option<Board>,
    consumer: Option<Waker>,
}

impl Shuffled {
    pub(super) fn start(
        rules: Rules,
        schedule: Schedule,
        lanes: Vec<Lane>,
        crew: &Crew,
    ) -> Result<Self> {
        let board = Board::new(rules, schedule, lanes, crew.schema.fields().len(), crew.threads);
        let state = Mutex::new(State { board: Some(board), consumer: None });
        let shared = Arc::new(Shared { state, work: Condvar::new() });
        let (shuffled, crew) = (Self { shared: shared.clone(), batches: None }, crew.clone());
        Crew::start(crew.threads, move || while shared.work_once(&rules, &crew).is_some() {})?;
        Ok(shuffled)
    }

    pub(super) fn poll_next(&mut self, context: &Context<'_>) -> Poll<Result<Option<RecordBatch>>> {
        if let Some(batch) = self.batches.as_mut().and_then(Hand::next) {
            return Poll::Ready(batch.map(Some));
        }
        let mut state = self.shared.lock();
        let Some(board) = &mut state.board else { return Poll::Ready(Ok(None)) };
        match board.take_chunk() {
            Some(batches) => {
                drop(state);
                self.shared.work.notify_one();
                Poll::Ready(self.batches.insert(batches?).next().transpose())
            }
            None if board.is_finished() && !board.has_chunks() => Poll::Ready(Ok(None)),
            None => {
                state.consumer = Some(context.waker().clone());
                Poll::Pending
            }
        }
    }
}

impl Drop for Shuffled {
    fn drop(&mut self) {
        let _board = self.shared.lock().board.take();
        self.shared.work.notify_all();
    }
}

impl Shared {
    /// Waits for a task and does it. `None` means that there will be no more.
    fn work_once(&self, rules: &Rules, crew: &Crew) -> Option<()> {
        match self.claim()? {
            Task::Plan(mut schedule) => {
                let draw = without_panic(|| schedule.next(rules.window_rows, crew));
                self.report(|board| board.planned(schedule, draw))
            }
            Task::Fill { window, number, mut lane, rows } => {
                let slice = without_panic(|| lane.take(rows, rules.budget.memory));
                self.report(|board| board.filled(window, number, lane, rows, slice))
            }
            Task::Deal { chunk, window, deck, rows } => {
                let deal = || without_panic(|| deck.deal(rows, rules.batch_rows, crew));
                let batches = crew.meters.batching.time(deal);
                // The deck outlives the report, so that its blocks are freed outside the lock.
                self.report(|board| board.dealt(chunk, window, batches))
            }
        }
    }

    fn claim(&self) -> Option<Task> {
        let mut state = self.lock();
        loop {
            let board = state.board.as_mut().filter(|board| !board.is_finished())?;
            if let Some(task) = board.claim() {
                return Some(task);
            }
            state = self.work.wait(state).unwrap_or_else(PoisonError::into_inner);
        }
    }

    fn report(&self, change: impl FnOnce(&mut Board)) -> Option<()> {
        let mut state = self.lock();
        let board = state.board.as_mut()?;
        change(board);
        let has_news = board.has_ready_chunk() || board.is_finished();
        let consumer = state.consumer.take_if(|_| has_news);
        drop(state);
        self.work.notify_all();
        consumer.into_iter().for_each(Waker::wake);
        Some(())
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
