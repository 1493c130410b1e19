//! [`Feed`]: the pieces of a plan, opened one after another, with their bytes on the way.

mod requests;

use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};

use futures::channel::mpsc;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use tokio::sync::Semaphore;

use super::crew::Crew;
use super::cursor::Cursor;
use super::plan::{Piece, Plan};
use crate::Result;
use crate::files::{Fetch, Layout, Read};
use crate::input::{Partition, Source};
pub(super) use requests::Requests;
use requests::Store;

/// Over all feeds of a pass. With 50 ms for each, that is 5,000 a second.
const REQUESTS_AT_ONCE: usize = 256;
/// Over all feeds of a pass. Each holds its file's footer.
const PIECES_AHEAD: usize = 512;

/// How a pass divides its memory, as far as feeds care.
#[derive(Debug, Clone, Copy)]
pub(super) struct Allowance {
    /// For bytes fetched ahead from a remote store, over all feeds.
    pub(super) fetch_bytes: usize,
    /// For any one page, row or record batch.
    pub(super) item_bytes: usize,
    /// What views of text may keep alive, in each feed.
    pub(super) view_bytes: usize,
}

/// A piece whose file is open.
pub(super) struct Opened {
    pub(super) piece: Piece,
    pub(super) source: Source,
    pub(super) partition: Partition,
    pub(super) layout: Arc<Layout>,
    pub(super) read: Read,
    /// A local file needs none.
    pub(super) requests: Option<Arc<Requests>>,
}

pub(super) struct Feed {
    opened: BoxStream<'static, Result<Opened>>,
    crew: Crew,
    view_bytes: usize,
}

impl Feed {
    /// Makes a feed of each stream of pieces. They share the allowance evenly.
    pub(super) fn several(
        lists: Vec<BoxStream<'static, Result<Piece>>>,
        (plan, crew): (&Plan, &Crew),
        allowance: Allowance,
    ) -> Vec<Self> {
        let feeds = lists.len();
        let in_flight = Arc::new(Semaphore::new(REQUESTS_AT_ONCE));
        let feed = |pieces: BoxStream<'static, _>| {
            let store = crew.runtime.clone().map(|runtime| {
                let (buffers, meters) = (crew.buffers.clone(), crew.meters.clone());
                let budget = allowance.fetch_bytes / feeds;
                Store::new(
                    runtime,
                    (buffers, meters),
                    in_flight.clone(),
                    budget,
                    PIECES_AHEAD / feeds,
                )
            });
            let (plan, schema) = (plan.clone(), crew.schema.clone());
            let opening = pieces.map_ok(move |piece: Piece| {
                let (group, rows, schema) = (piece.group, piece.rows.clone(), schema.clone());
                open(
                    plan.clone(),
                    piece,
                    Read { group, rows, schema, memory: allowance.item_bytes },
                )
            });
            let opened = match store {
                Some(store) => {
                    ahead(opening.try_buffered(REQUESTS_AT_ONCE / 2 / feeds).boxed(), store)
                }
                None => opening.try_buffered(1).boxed(),
            };
            Self { opened, crew: crew.clone(), view_bytes: allowance.view_bytes }
        };
        lists.into_iter().map(feed).collect()
    }

    pub(super) fn next(&mut self) -> Result<Option<Cursor>> {
        let opened = self.crew.wait(self.opened.try_next())?;
        Ok(opened.map(|opened| Cursor::new(opened, self.crew.clone(), self.view_bytes)))
    }
}

async fn open(plan: Plan, piece: Piece, read: Read) -> Result<Opened> {
    let layout = plan.catalog.layout(piece.file, &plan.cores).await?;
    let file = &plan.catalog.files[piece.file];
    let (source, partition) = (file.source.clone(), file.partition.clone());
    Ok(Opened { piece, source, partition, layout, read, requests: None })
}

/// Runs through the pieces on the store's runtime, sending their requests as far as the budget reaches.
fn ahead(
    mut pieces: BoxStream<'static, Result<Opened>>,
    store: Store,
) -> BoxStream<'static, Result<Opened>> {
    let (sender, receiver) = mpsc::unbounded();
    store.runtime.clone().spawn(async move {
        while let Some(mut opened) = pieces.next().await {
            let mut requests = None;
            if let Ok(Opened { source, layout, read, requests: own, .. }) = &mut opened {
                *own = Some(Requests::new(store.clone(), source.clone(), layout.spans(read)).await);
                requests = own.as_ref().map(Arc::downgrade);
            }
            if sender.unbounded_send(opened).is_err() {
                return;
            }
            let Some(requests) = requests else { return };
            Requests::send_all(requests, &store).await;
        }
    });
    receiver.boxed()
}

impl Opened {
    pub(super) fn fetch(&self, crew: &Crew) -> Fetch {
        let crew = crew.clone();
        if let Some(requests) = self.requests.clone() {
            return Arc::new(move |range| crew.wait(requests.fetch(range)));
        }
        let (source, file) = (self.source.clone(), OnceLock::new());
        Arc::new(move |range| {
            let file =
                file.get_or_init(|| crew.wait(source.open())).as_ref().map_err(Clone::clone)?;
            let bytes = crew.meters.fetching.time(|| file.read(range, &crew.buffers))?;
            crew.meters.fetched_bytes.fetch_add(bytes.len() as u64, Ordering::Relaxed);
            Ok(bytes)
        })
    }
}
