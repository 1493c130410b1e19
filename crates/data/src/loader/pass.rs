//! [`Pass`]: the threads that read one epoch, started from a loader's [`Setup`].

use std::sync::Arc;
use std::task::{Context, Poll};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::channel::oneshot;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use tokio::runtime::Handle;

use super::brought::{BlockStream, Brought};
use super::crew::Crew;
use super::fetch::{Allowance, Feed};
use super::footprint::{Owner, fetch_share};
use super::ordered::{Claim, Ordered};
use super::plan::{LANES, Part, Plan, Section};
use super::shuffle::{Budget, Lane, Rules, Schedule, Shape, Shuffled};
use super::state::{Options, Progress};
use super::stats::Meters;
use crate::buffers::Buffers;
use crate::catalog::Catalog;
use crate::{Error, Result};

/// Pages of ordinary files can be read under any limit.
const ITEM_BYTES_MIN: usize = 4 * 1024 * 1024;
/// How many sections of a remote store are opened ahead.
const SECTIONS_AHEAD: usize = 3;

pub(super) enum Origin {
    /// With the rows and the decoded bytes of all files, if they are known.
    Files(Arc<Catalog>, Option<(u64, u64)>),
    /// `None` once it has been read.
    Stream(Option<BlockStream>),
}

/// What a loader reads, and how.
pub(super) struct Setup {
    pub(super) origin: Origin,
    pub(super) schema: SchemaRef,
    pub(super) options: Options,
    pub(super) rank: usize,
    pub(super) part: Option<Part>,
    pub(super) memory: usize,
    /// The most that one page, row or record batch may take.
    pub(super) item_bytes: usize,
    pub(super) threads: usize,
    pub(super) buffers: Buffers,
    pub(super) meters: Arc<Meters>,
    /// The caller's, for its stream.
    pub(super) runtime: Option<Handle>,
}

pub(super) struct Pass {
    batches: Batches,
    /// Dropping it abandons whatever the threads wait for.
    _consumer: oneshot::Sender<()>,
}

enum Batches {
    Ordered(Ordered),
    Shuffled(Shuffled),
}

impl Pass {
    pub(super) fn poll_next(&mut self, context: &Context<'_>) -> Poll<Result<Option<RecordBatch>>> {
        match &mut self.batches {
            Batches::Ordered(batches) => batches.poll_next(context),
            Batches::Shuffled(batches) => batches.poll_next(context),
        }
    }
}

impl Setup {
    pub(super) fn plan(&self, catalog: &Arc<Catalog>, progress: &Progress) -> Plan {
        let (options, rank) = (self.options, self.rank);
        Plan {
            catalog: catalog.clone(),
            cores: catalog.cores(),
            options,
            progress: progress.clone(),
            rank,
            part: self.part,
        }
    }

    /// What a shuffle works by, if there is one. It refuses one that cannot fit.
    pub(super) fn rules(&self, progress: &Progress) -> Result<Option<Rules>> {
        let Some(window_rows) = self.options.window_rows() else { return Ok(None) };
        let batch_rows = self.options.step_or_default();
        let (size, is_remote) = match &self.origin {
            Origin::Files(catalog, size) => (*size, catalog.is_remote()),
            Origin::Stream(_) => (None, false),
        };
        let shape = size.map(|(rows, bytes)| Shape {
            window_rows: window_rows.min(progress.now.world.rows_of(rows, 0)),
            batch_rows: batch_rows as u64,
            row_bytes: bytes as f64 / rows.max(1) as f64,
        });
        Ok(Some(Rules {
            budget: Budget::new(self.memory, shape, self.threads, is_remote)?,
            window_rows,
            batch_rows,
            seed: self.options.seed(progress.epoch, progress.earlier.len()),
            rank: self.rank,
            start: progress.now.rows,
        }))
    }

    pub(super) fn start(&mut self, progress: &Progress) -> Result<Pass> {
        let (_consumer, consumer_gone) = oneshot::channel();
        let crew = Crew {
            schema: self.schema.clone(),
            buffers: self.buffers.clone(),
            meters: self.meters.clone(),
            threads: self.threads,
            runtime: None,
            owned: None,
            consumer_gone: consumer_gone.shared(),
        };
        let rules = self.rules(progress)?;
        let batches = match &mut self.origin {
            Origin::Stream(stream) => {
                let stream = stream.take().ok_or_else(|| {
                    Error::refused(
                        "a stream can be read only once; make a new loader for each epoch",
                    )
                })?;
                let runtime = self.runtime.clone().or_else(|| Handle::try_current().ok());
                self.start_stream(stream, progress, rules, Crew { runtime, ..crew })?
            }
            Origin::Files(catalog, _) => {
                let (catalog, is_remote) = (catalog.clone(), catalog.is_remote());
                let crew = if is_remote { crew.with_own_runtime()? } else { crew };
                match rules {
                    Some(rules) => {
                        self.start_shuffled(self.plan(&catalog, progress), rules, &crew)?
                    }
                    None => self.start_ordered(self.plan(&catalog, progress), &crew)?,
                }
            }
        };
        Ok(Pass { batches, _consumer })
    }

    fn allowance(&self, fetch_bytes: usize, view_bytes: usize) -> Allowance {
        Allowance { fetch_bytes, view_bytes, item_bytes: self.item_bytes.max(ITEM_BYTES_MIN) }
    }

    fn start_ordered(&self, plan: Plan, crew: &Crew) -> Result<Batches> {
        let fetch_bytes = if plan.catalog.is_remote() { fetch_share(self.memory) } else { 0 };
        let allowance = self.allowance(fetch_bytes, 0);
        let mut feed =
            Feed::several(vec![plan.clone().pieces()], (&plan, crew), allowance).swap_remove(0);
        let readers = move || {
            Ok(feed.next()?.map(|cursor| -> Claim {
                let bytes = cursor.likely_bytes();
                (Box::new(cursor), bytes)
            }))
        };
        // An allocator keeps what one thread has freed from the others, so blocks may take twice their size.
        let memory = (self.memory - fetch_bytes) / 2;
        Ordered::start(readers, crew, (Owner::Loader, memory), self.options.batch_size)
            .map(Batches::Ordered)
    }

    fn start_shuffled(&self, plan: Plan, rules: Rules, crew: &Crew) -> Result<Batches> {
        let sections = plan.clone().sections(rules.window_rows);
        let lane = |number: usize| {
            let pieces =
                move |section: Arc<Section>| stream::iter(section.lanes[number].clone()).map(Ok);
            sections.stream(1).map_ok(pieces).try_flatten().boxed()
        };
        let allowance = self.allowance(rules.budget.fetch_bytes, rules.budget.view_bytes);
        let feeds = Feed::several((0..LANES).map(lane).collect(), (&plan, crew), allowance);
        let ahead = if plan.catalog.is_remote() { SECTIONS_AHEAD } else { 1 };
        let schedule = Schedule::new(Some(sections.stream(ahead)));
        let lanes = feeds.into_iter().map(Lane::of_files).collect();
        Shuffled::start(rules, schedule, lanes, crew).map(Batches::Shuffled)
    }

    fn start_stream(
        &self,
        stream: BlockStream,
        progress: &Progress,
        rules: Option<Rules>,
        crew: Crew,
    ) -> Result<Batches> {
        let received = progress.now.rows;
        let skipped = received - rules.map_or(0, |rules| received % rules.window_rows);
        let (place, step) = ((progress.now.world, self.rank), self.options.step_or_default());
        let stream = Brought::new(stream, crew.clone(), place, step, skipped);
        if let Some(rules) = rules {
            let lanes = vec![Lane::of_stream(stream)];
            return Shuffled::start(rules, Schedule::new(None), lanes, &crew)
                .map(Batches::Shuffled);
        }
        let mut only: Option<Claim> = Some((Box::new(stream), 0));
        let (crew, memory) = (Crew { threads: 1, ..crew }, (Owner::Caller, self.memory));
        Ordered::start(move || Ok(only.take()), &crew, memory, self.options.batch_size)
            .map(Batches::Ordered)
    }
}
