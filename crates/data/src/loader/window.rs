//! [`Window`]: decoded blocks that wait for the consumer, in order and within a limit in bytes.

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker};

use arrow::array::RecordBatch;

use crate::Result;

/// Each read has a slot that one thread fills. The consumer empties the slots in the order they opened.
#[derive(Debug)]
pub(super) struct Window {
    state: Mutex<State>,
    room: Condvar,
    bytes_max: usize,
    slots_max: usize,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct SlotId(usize);

#[derive(Debug, Default)]
struct State {
    slots: VecDeque<Slot>,
    /// The id of the front slot.
    first: usize,
    bytes: usize,
    has_all_slots: bool,
    is_closed: bool,
    consumer: Option<Waker>,
}

#[derive(Debug, Default)]
struct Slot {
    blocks: VecDeque<(RecordBatch, usize)>,
    /// What its reader holds, which counts too.
    reader_bytes: usize,
    outcome: Option<Result<()>>,
}

/// Blocks with no columns take no bytes, and a stream of them may never end.
const BLOCK_BYTES_MIN: usize = 1024;

impl Window {
    pub(super) fn new(bytes_max: usize, slots_max: usize) -> Self {
        Self { state: Mutex::default(), room: Condvar::new(), bytes_max, slots_max }
    }

    /// Waits for room for another read. `None` means that the consumer has gone.
    pub(super) fn open_slot(&self, reader_bytes: usize) -> Option<SlotId> {
        let mut state = self.wait(|state| {
            state.slots.is_empty()
                || (state.slots.len() < self.slots_max
                    && state.bytes + reader_bytes < self.bytes_max)
        })?;
        state.slots.push_back(Slot { reader_bytes, ..Slot::default() });
        state.bytes += reader_bytes;
        Some(SlotId(state.first + state.slots.len() - 1))
    }

    /// Waits for room for a block, and breaks if the consumer has gone.
    pub(super) fn push(
        &self,
        SlotId(id): SlotId,
        (block, bytes): (RecordBatch, usize),
        reader_bytes: usize,
    ) -> ControlFlow<()> {
        let bytes = bytes.max(BLOCK_BYTES_MIN);
        // The block that the consumer needs next always gets in, or later slots could starve it.
        let is_needed = |state: &State| id == state.first && state.slots[0].blocks.is_empty();
        let Some(mut state) =
            self.wait(|state| state.bytes + bytes <= self.bytes_max || is_needed(state))
        else {
            return ControlFlow::Break(());
        };
        let index = id - state.first;
        state.slots[index].blocks.push_back((block, bytes));
        state.bytes += bytes + reader_bytes;
        state.bytes -= std::mem::replace(&mut state.slots[index].reader_bytes, reader_bytes);
        wake_consumer(state);
        ControlFlow::Continue(())
    }

    pub(super) fn finish_slot(&self, SlotId(id): SlotId, outcome: Result<()>) {
        let mut state = self.lock();
        let index = id - state.first;
        if let Some(slot) = state.slots.get_mut(index) {
            slot.outcome = Some(outcome);
            state.bytes -= std::mem::take(&mut slot.reader_bytes);
            self.room.notify_all();
        }
        wake_consumer(state);
    }

    /// Says that no more slots will open.
    pub(super) fn end(&self) {
        let mut state = self.lock();
        state.has_all_slots = true;
        wake_consumer(state);
    }

    /// Frees the blocks and turns the threads away.
    pub(super) fn close(&self) {
        let mut state = self.lock();
        state.is_closed = true;
        state.slots.clear();
        self.room.notify_all();
    }

    pub(super) fn poll_next(&self, context: &Context<'_>) -> Poll<Option<Result<RecordBatch>>> {
        let mut state = self.lock();
        while let Some(slot) = state.slots.front_mut() {
            if let Some((block, bytes)) = slot.blocks.pop_front() {
                state.bytes -= bytes;
                self.room.notify_all();
                return Poll::Ready(Some(Ok(block)));
            }
            let Some(outcome) = slot.outcome.take() else { break };
            state.slots.pop_front();
            state.first += 1;
            self.room.notify_all();
            outcome?;
        }
        if state.slots.is_empty() && state.has_all_slots {
            return Poll::Ready(None);
        }
        state.consumer = Some(context.waker().clone());
        Poll::Pending
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn wait(&self, has_room: impl Fn(&State) -> bool) -> Option<MutexGuard<'_, State>> {
        let state = self.room.wait_while(self.lock(), |state| !state.is_closed && !has_room(state));
        Some(state.unwrap_or_else(PoisonError::into_inner)).filter(|state| !state.is_closed)
    }
}

fn wake_consumer(mut state: MutexGuard<'_, State>) {
    let consumer = state.consumer.take();
    drop(state);
    if let Some(consumer) = consumer {
        consumer.wake();
    }
}
