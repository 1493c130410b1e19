//! [`Stats`]: where a loader's time went.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

/// What a loader has done, over all of its epochs.
///
/// `waiting`, `formatting` and `user` divide the consumer's time from its first request on. The other times
/// are sums over the threads that work ahead.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Rows that the consumer received.
    pub rows: u64,
    /// Batches that the consumer received.
    pub batches: u64,
    /// Bytes of data that were fetched. Footers and the scan of text do not count.
    pub fetched_bytes: u64,
    /// How often a shuffle closed a row group for want of memory, and had to find its place again.
    pub rereads: u64,
    /// The consumer had asked for a batch, and did not have it yet.
    pub waiting: Duration,
    /// The consumer was in [`Loader::formatting`](crate::Loader::formatting).
    pub formatting: Duration,
    /// The consumer was in its own code, between one batch and asking for the next.
    pub user: Duration,
    /// Threads were reading files, or waiting for a store or for the caller's stream.
    pub fetching: Duration,
    /// Threads were decompressing and decoding.
    pub decoding: Duration,
    /// Rows were being shuffled, cut or joined into batches.
    pub batching: Duration,
}

/// What the threads add to.
#[derive(Debug, Default)]
pub(super) struct Meters {
    pub(super) fetched_bytes: AtomicU64,
    pub(super) rereads: AtomicU64,
    pub(super) fetching: Clock,
    pub(super) decoding: Clock,
    pub(super) batching: Clock,
}

#[derive(Debug, Default)]
pub(super) struct Clock {
    nanoseconds: AtomicU64,
}

thread_local! {
    /// All the time that this thread has put on any clock.
    static COUNTED: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

impl Clock {
    /// Counts the time of `work`, less what it puts on clocks itself.
    pub(super) fn time<T>(&self, work: impl FnOnce() -> T) -> T {
        let (start, before) = (Instant::now(), COUNTED.get());
        let outcome = work();
        let elapsed = start.elapsed();
        let inside = COUNTED.replace(before + elapsed).saturating_sub(before);
        self.nanoseconds
            .fetch_add(elapsed.saturating_sub(inside).as_nanos() as u64, Ordering::Relaxed);
        outcome
    }

    fn read(&self) -> Duration {
        Duration::from_nanos(self.nanoseconds.load(Ordering::Relaxed))
    }
}

impl Meters {
    pub(super) fn added_to(&self, consumer: Stats) -> Stats {
        Stats {
            fetched_bytes: self.fetched_bytes.load(Ordering::Relaxed),
            rereads: self.rereads.load(Ordering::Relaxed),
            fetching: self.fetching.read(),
            decoding: self.decoding.read(),
            batching: self.batching.read(),
            ..consumer
        }
    }
}
