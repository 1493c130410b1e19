//! [`Reader`]: a loader for code that is not async.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};

use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;
use futures::Stream;

use super::Loader;

/// A [`Loader`] as a blocking [`RecordBatchReader`]. It needs no runtime.
///
/// Its errors are [`ArrowError::ExternalError`], holding this crate's [`Error`](crate::Error).
#[derive(Debug)]
pub struct Reader(pub(super) Loader);

impl Reader {
    /// The loader, for its state and its stats.
    pub fn loader(&self) -> &Loader {
        &self.0
    }

    /// The loader, for setting an epoch or restoring a state.
    pub fn loader_mut(&mut self) -> &mut Loader {
        &mut self.0
    }
}

/// `futures::executor::block_on` refuses to nest, and one loader may be the stream of another.
struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

thread_local! {
    static WAKER: Waker = Arc::new(Unpark(thread::current())).into();
}

impl Iterator for Reader {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            match WAKER
                .with(|waker| Pin::new(&mut self.0).poll_next(&mut Context::from_waker(waker)))
            {
                Poll::Ready(batch) => {
                    return Some(batch?.map_err(|it| ArrowError::ExternalError(it.into())));
                }
                Poll::Pending => thread::park(),
            }
        }
    }
}

impl RecordBatchReader for Reader {
    fn schema(&self) -> SchemaRef {
        self.0.schema()
    }
}
