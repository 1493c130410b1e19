//! The threads that fetch and decode ahead of the consumer.

use std::ops::Range;
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll};
use std::{thread, vec};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::channel::oneshot;
use futures::future::{Either, Shared, select};
use futures::{FutureExt, Stream};
use tokio::runtime::Handle;

use super::window::{SlotId, Window};
use crate::files::{Footer, OpenFile, RowGroupRead};
use crate::input::Source;
use crate::panics::without_panic;
use crate::{Error, Result};

/// Larger requests gain nothing, even from a remote store.
const FETCH_BYTES_MAX: usize = 16 * 1024 * 1024;

/// A file, and which of its rows to read if not all.
type FileRows = (Source, Option<Range<u64>>);

/// Starts the threads. A quarter of `memory` is for fetched bytes, and the rest for decoded blocks.
pub(super) fn start(
    files: Vec<FileRows>,
    schema: SchemaRef,
    memory: usize,
    threads: usize,
) -> Result<Blocks> {
    let window = Arc::new(Window::new(memory - memory / 4, threads.saturating_mul(2)));
    let (_consumer, consumer_gone) = oneshot::channel();
    let blocks = Blocks { window: window.clone(), _consumer };
    let decoder = Arc::new(Decoder {
        plan: Mutex::new(Plan { files: files.into_iter(), reads: Vec::new().into_iter(), schema }),
        window,
        waiter: Waiter {
            runtime: Handle::try_current().ok(),
            consumer_gone: consumer_gone.shared(),
        },
        fetch_bytes: (memory / 4 / threads).min(FETCH_BYTES_MAX) as u64,
    });
    for _ in 0..threads {
        let decoder = decoder.clone();
        let spawned =
            thread::Builder::new().name("neap-decode".to_owned()).spawn(move || decoder.run());
        spawned.map_err(|cause| Error::io("start a decoding thread", &cause))?;
    }
    Ok(blocks)
}

/// The decoded blocks, in the order of the plan.
#[derive(Debug)]
pub(super) struct Blocks {
    window: Arc<Window>,
    /// Dropping it abandons the requests in flight.
    _consumer: oneshot::Sender<()>,
}

impl Stream for Blocks {
    type Item = Result<RecordBatch>;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.window.poll_next(context)
    }
}

impl Drop for Blocks {
    fn drop(&mut self) {
        self.window.close();
    }
}

struct Decoder {
    plan: Mutex<Plan>,
    window: Arc<Window>,
    waiter: Waiter,
    fetch_bytes: u64,
}

impl Decoder {
    fn run(&self) {
        while let Some((slot, read)) = self.claim() {
            let outcome = read.and_then(|read| {
                let (waiter, source) = (self.waiter.clone(), read.source().clone());
                let fetch = Box::new(move |range| waiter.wait(&source, source.fetch(range)));
                read.decode(fetch, self.fetch_bytes, |block| self.window.push(slot, block))
            });
            self.window.finish_slot(slot, outcome);
        }
    }

    /// Takes the next read and the next slot under one lock, which keeps the slots in the plan's order.
    fn claim(&self) -> Option<(SlotId, Result<RowGroupRead>)> {
        let mut plan = self.plan.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(read) = without_panic(|| plan.next(&self.waiter)).transpose() else {
            self.window.end();
            return None;
        };
        Some((self.window.open_slot()?, read))
    }
}

/// The reads that are left. A footer is fetched only when its file is reached.
struct Plan {
    files: vec::IntoIter<FileRows>,
    reads: vec::IntoIter<RowGroupRead>,
    schema: SchemaRef,
}

impl Plan {
    fn next(&mut self, waiter: &Waiter) -> Result<Option<RowGroupRead>> {
        loop {
            if let Some(read) = self.reads.next() {
                return Ok(Some(read));
            }
            let Some((source, rows)) = self.files.next() else { return Ok(None) };
            let footer = waiter.wait(&source, Footer::read(&source))?;
            self.reads =
                OpenFile::new(source, footer, self.schema.clone())?.reads(rows)?.into_iter();
        }
    }
}

/// Lets a decoding thread block on a store.
#[derive(Clone)]
struct Waiter {
    runtime: Option<Handle>,
    consumer_gone: Shared<oneshot::Receiver<()>>,
}

impl Waiter {
    fn wait<T>(&self, source: &Source, request: impl Future<Output = Result<T>>) -> Result<T> {
        let _context = self.runtime.as_ref().filter(|_| source.needs_runtime).map(Handle::enter);
        match futures::executor::block_on(select(self.consumer_gone.clone(), pin!(request))) {
            Either::Left(_) => Err(Error::failed("the loader was dropped")),
            Either::Right((reply, _)) => reply,
        }
    }
}
