//! [`Ordered`]: a pass that is not shuffled. Each thread decodes one piece at a time into a window.

use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll, ready};

use arrow::array::RecordBatch;

use super::batcher::Batcher;
use super::crew::Crew;
use super::footprint::{Owner, at_work};
use super::stats::Meters;
use super::window::{SlotId, Window};
use crate::Result;
use crate::files::Blocks;
use crate::panics::without_panic;

/// A reader that has not started, and what it is likely to hold.
pub(super) type Claim = (Box<dyn Blocks>, usize);

pub(super) struct Ordered {
    window: Arc<Window>,
    batcher: Batcher,
    meters: Arc<Meters>,
}

struct Decoder<F> {
    readers: Mutex<F>,
    window: Arc<Window>,
    owner: Owner,
}

impl Ordered {
    /// `readers` gives them in order. Their blocks and their own state take up to `memory`.
    pub(super) fn start(
        readers: impl FnMut() -> Result<Option<Claim>> + Send + 'static,
        crew: &Crew,
        (owner, memory): (Owner, usize),
        batch_size: Option<usize>,
    ) -> Result<Self> {
        let window = Arc::new(Window::new(memory, crew.threads.saturating_mul(2)));
        let (batcher, meters) = (Batcher::new(batch_size), crew.meters.clone());
        let ordered = Self { window: window.clone(), batcher, meters };
        let decoder = Arc::new(Decoder { readers: Mutex::new(readers), window, owner });
        Crew::start(crew.threads, move || decoder.run())?;
        Ok(ordered)
    }

    pub(super) fn poll_next(&mut self, context: &Context<'_>) -> Poll<Result<Option<RecordBatch>>> {
        while !self.batcher.has_full()
            && let Some(block) = ready!(self.window.poll_next(context))
        {
            self.batcher.push(block?);
        }
        Poll::Ready(self.meters.batching.time(|| self.batcher.take()))
    }
}

impl Drop for Ordered {
    fn drop(&mut self) {
        self.window.close();
    }
}

impl<F: FnMut() -> Result<Option<Claim>>> Decoder<F> {
    fn run(&self) {
        while let Some((slot, blocks)) = self.claim() {
            let outcome = blocks.and_then(|blocks| without_panic(|| self.fill(slot, blocks)));
            self.window.finish_slot(slot, outcome);
        }
    }

    /// Takes the next reader and the next slot under one lock, which keeps the slots in order.
    fn claim(&self) -> Option<(SlotId, Result<Box<dyn Blocks>>)> {
        let mut readers = self.readers.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(claim) = without_panic(&mut *readers).transpose() else {
            self.window.end();
            return None;
        };
        let slot = self.window.open_slot(claim.as_ref().map_or(0, |(_, bytes)| at_work(*bytes)))?;
        Some((slot, claim.map(|(blocks, _)| blocks)))
    }

    fn fill(&self, slot: SlotId, mut blocks: Box<dyn Blocks>) -> Result<()> {
        while let Some(block) = blocks.next()? {
            let bytes = self.owner.bytes(std::slice::from_ref(&block));
            if self.window.push(slot, (block, bytes), at_work(blocks.held_bytes())).is_break() {
                break;
            }
        }
        Ok(())
    }
}
