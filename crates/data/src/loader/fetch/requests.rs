//! [`Requests`]: the bytes of one piece, asked of a remote store before the decoder needs them.

use std::ops::Range;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use bytes::Bytes;
use futures::FutureExt;
use futures::future::{RemoteHandle, Shared};
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::Result;
use crate::buffers::Buffers;
use crate::files::Span;
use crate::input::Source;
use crate::loader::stats::Meters;

/// Smaller requests cost more than their bytes do, and larger ones gain nothing.
const PART_BYTES: Range<u64> = 64 * 1024..8 * 1024 * 1024;
/// Some writers put a little metadata between columns.
const GAP_BYTES_MAX: u64 = 512;

/// One feed's way to the stores, and its budget.
#[derive(Clone)]
pub(super) struct Store {
    pub(super) runtime: Handle,
    buffers: Buffers,
    meters: Arc<Meters>,
    in_flight: Arc<Semaphore>,
    pieces: Arc<Semaphore>,
    budget: Arc<Semaphore>,
    budget_bytes: u32,
}

pub(in crate::loader) struct Requests {
    store: Store,
    source: Source,
    /// In the order of the file. They do not overlap.
    parts: Vec<Part>,
    states: Mutex<Vec<State>>,
    _place: Option<OwnedSemaphorePermit>,
}

/// What one request brings.
#[derive(Debug, Clone, PartialEq)]
struct Part {
    range: Range<u64>,
    /// The first part of the same span.
    first: usize,
    /// How far into the piece it is needed, from 0 to 1.
    due: f64,
}

/// Dropping it abandons the request.
type Reply = Shared<RemoteHandle<Result<Bytes>>>;

#[derive(Default)]
enum State {
    #[default]
    Waiting,
    /// It has no share of the budget if the decoder needed it first.
    Sent(Reply, Option<OwnedSemaphorePermit>),
    Released,
}

impl Store {
    pub(super) fn new(
        runtime: Handle,
        (buffers, meters): (Buffers, Arc<Meters>),
        in_flight: Arc<Semaphore>,
        budget_bytes: usize,
        pieces: usize,
    ) -> Self {
        let budget_bytes = u32::try_from(budget_bytes).unwrap_or(u32::MAX).max(1);
        let [budget, pieces] =
            [budget_bytes as usize, pieces].map(|it| Arc::new(Semaphore::new(it)));
        Self { runtime, buffers, meters, in_flight, pieces, budget, budget_bytes }
    }
}

/// Cuts large spans and joins small neighbours, to about `size` bytes each.
fn cut(mut spans: Vec<Span>, size: u64) -> Vec<Part> {
    spans.retain(|span| !span.is_empty());
    spans.sort_by_key(|span| span.start);
    spans.dedup_by(|next, joined| {
        let is_near = next.start <= joined.end + GAP_BYTES_MAX && next.end - joined.start <= size;
        let is_joined = is_near || next.start < joined.end;
        if is_joined {
            joined.end = joined.end.max(next.end);
        }
        is_joined
    });
    let mut parts = Vec::new();
    for span in spans {
        let (first, length) = (parts.len(), span.end - span.start);
        let count = length.div_ceil(size);
        let border = |index: u64| span.start + (length.div_ceil(count) * index).min(length);
        parts.extend((0..count).map(|index| Part {
            range: border(index)..border(index + 1),
            first,
            due: index as f64 / count as f64,
        }));
    }
    parts
}

impl Requests {
    /// Waits until the feed may hold another piece.
    pub(super) async fn new(store: Store, source: Source, spans: Vec<Span>) -> Arc<Self> {
        // The parts that are being decoded then take a quarter of the budget at most.
        let size = u64::from(store.budget_bytes) / (4 * spans.len().max(1) as u64);
        let parts = cut(spans, size.clamp(PART_BYTES.start, PART_BYTES.end));
        let states = Mutex::new(parts.iter().map(|_| State::Waiting).collect());
        let _place = store.pieces.clone().acquire_owned().await.ok();
        Arc::new(Self { store, source, parts, states, _place })
    }

    /// Sends each request as the budget allows, in the order of need, until the piece is dropped.
    pub(super) async fn send_all(requests: Weak<Self>, store: &Store) {
        let parts = requests.upgrade().map(|it| it.parts.clone()).unwrap_or_default();
        let mut parts: Vec<_> = parts.into_iter().enumerate().collect();
        parts.sort_by(|(_, a), (_, b)| a.due.total_cmp(&b.due));
        for (index, Part { range, .. }) in parts {
            let Ok(bytes) = u32::try_from(range.end - range.start) else { continue };
            if bytes > store.budget_bytes {
                continue;
            }
            let share = store.budget.clone().acquire_many_owned(bytes).await.ok();
            let Some(requests) = requests.upgrade() else { return };
            match &mut requests.lock()[index] {
                state @ State::Waiting => *state = State::Sent(requests.send(range), share),
                State::Sent(_, held) => *held = share,
                State::Released => {}
            }
        }
    }

    fn send(&self, range: Range<u64>) -> Reply {
        let (Store { buffers, meters, in_flight, .. }, source) =
            (self.store.clone(), self.source.clone());
        let request = async move {
            let _turn = in_flight.acquire().await;
            let bytes = source.fetch_into(range, &buffers).await?;
            meters.fetched_bytes.fetch_add(bytes.len() as u64, Ordering::Relaxed);
            Ok(bytes)
        };
        let (request, reply) = request.remote_handle();
        self.store.runtime.spawn(request);
        reply.shared()
    }

    pub(super) async fn fetch(&self, range: Range<u64>) -> Result<Bytes> {
        let replies = self.replies(&range);
        if let [(start, reply)] = &replies[..] {
            let within = (range.start - start) as usize..(range.end - start) as usize;
            return Ok(reply.clone().await?.slice(within));
        }
        let mut joined = self.store.buffers.take((range.end - range.start) as usize);
        let mut filled = 0;
        for (start, reply) in replies {
            let bytes = &reply.await?[range.start.saturating_sub(start) as usize..];
            let length = bytes.len().min(joined.len() - filled);
            joined[filled..][..length].copy_from_slice(&bytes[..length]);
            filled += length;
        }
        Ok(joined.into_bytes())
    }

    /// The replies that cover a range, each with its start. It releases what lies behind in the same span.
    fn replies(&self, range: &Range<u64>) -> Vec<(u64, Reply)> {
        let (mut states, mut replies, mut at) = (self.lock(), Vec::new(), range.start);
        let mut index = self.parts.partition_point(|part| part.range.end <= at);
        if let Some(part) = self.parts.get(index).filter(|part| part.range.start <= at) {
            states[part.first..index].fill_with(|| State::Released);
        }
        while at < range.end {
            match self.parts.get(index).map(|part| part.range.clone()) {
                Some(part) if part.start <= at => {
                    let reply = match &mut states[index] {
                        State::Sent(reply, _) => reply.clone(),
                        state => {
                            let reply = self.send(part.clone());
                            *state = State::Sent(reply.clone(), None);
                            reply
                        }
                    };
                    replies.push((part.start, reply));
                    (at, index) = (part.end, index + 1);
                }
                next => {
                    let end = next.map_or(range.end, |part| part.start.min(range.end));
                    replies.push((at, self.send(at..end)));
                    at = end;
                }
            }
        }
        replies
    }

    /// What it holds outside the budget.
    pub(in crate::loader) fn held_bytes(&self) -> usize {
        let states = self.lock();
        let held =
            self.parts.iter().zip(&*states).filter(|(_, it)| matches!(it, State::Sent(_, None)));
        held.map(|(part, _)| (part.range.end - part.range.start) as usize).sum()
    }

    /// Lets go of that. It is fetched again if it is needed.
    pub(in crate::loader) fn release(&self) {
        for state in self.lock().iter_mut().filter(|it| matches!(it, State::Sent(_, None))) {
            *state = State::Released;
        }
    }

    fn lock(&self) -> MutexGuard<'_, Vec<State>> {
        self.states.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
