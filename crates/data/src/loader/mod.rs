//! [`Loader`]: a plan of reads, threads that decode them into an ordered window, and exact batches cut
//! from the blocks that leave it.

mod batcher;
mod builder;
mod decoders;
mod window;

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::stream::{BoxStream, Stream, StreamExt};

use crate::Result;
use batcher::Batcher;
pub use builder::LoaderBuilder;

/// A stream of batches, in input order. It ends after an error, and dropping it stops its threads.
pub struct Loader {
    schema: SchemaRef,
    /// `None` once the blocks have ended or failed.
    blocks: Option<BoxStream<'static, Result<RecordBatch>>>,
    batcher: Batcher,
}

impl Loader {
    /// Starts from the default settings.
    pub fn builder() -> LoaderBuilder {
        LoaderBuilder::default()
    }

    /// The schema of every batch.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn poll_batch(&mut self, context: &mut Context<'_>) -> Poll<Result<Option<RecordBatch>>> {
        loop {
            let Some(blocks) = &mut self.blocks else { return Poll::Ready(Ok(None)) };
            if let Some(batch) = self.batcher.next_full()? {
                return Poll::Ready(Ok(Some(batch)));
            }
            match ready!(blocks.poll_next_unpin(context)) {
                Some(block) => self.batcher.push(block?),
                None => {
                    self.blocks = None;
                    return Poll::Ready(self.batcher.last());
                }
            }
        }
    }
}

impl Stream for Loader {
    type Item = Result<RecordBatch>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let batch = ready!(self.poll_batch(context));
        if batch.is_err() {
            self.blocks = None;
        }
        Poll::Ready(batch.transpose())
    }
}

impl fmt::Debug for Loader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Loader").field("schema", &self.schema).finish_non_exhaustive()
    }
}
