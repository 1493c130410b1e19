//! [`Lane`]: a sequence of rows from which every window takes a slice.

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::TryStreamExt;
use futures::stream::BoxStream;

use crate::Result;
use crate::files::{BLOCK_BYTES, Blocks};
use crate::loader::batcher::Queue;
use crate::loader::brought::Brought;
use crate::loader::crew::Crew;
use crate::loader::cursor::Cursor;
use crate::loader::fetch::Feed;
use crate::loader::footprint::Owner;
use crate::loader::plan::{Draw, LANES, Section};

pub(in crate::loader) struct Lane {
    origin: Origin,
    /// What the last slice left of its last block.
    rest: Queue,
}

enum Origin {
    Files(Box<(Feed, Option<Cursor>)>),
    Stream(Box<Brought>),
}

/// A lane's part of a window.
#[derive(Default)]
pub(super) struct Slice {
    pub(super) blocks: Vec<RecordBatch>,
    pub(super) rows: usize,
    /// What the rows will take once they are copied out.
    pub(super) own_bytes: usize,
    /// What the blocks keep alive.
    pub(super) held_bytes: usize,
}

impl Lane {
    pub(in crate::loader) fn of_files(feed: Feed) -> Self {
        Self { origin: Origin::Files(Box::new((feed, None))), rest: Queue::default() }
    }

    pub(in crate::loader) fn of_stream(stream: Brought) -> Self {
        Self { origin: Origin::Stream(Box::new(stream)), rest: Queue::default() }
    }

    /// Takes up to `rows` rows. It stops early once they take more than `bytes_max`.
    pub(super) fn take(&mut self, rows: usize, bytes_max: usize) -> Result<Slice> {
        let mut slice = Slice::default();
        while slice.rows < rows && slice.own_bytes <= bytes_max {
            if self.rest.rows() == 0 {
                let Some(block) = self.next_block()? else { break };
                self.rest.push(block);
            }
            let blocks = self.rest.take(rows - slice.rows);
            slice.rows += blocks.iter().map(RecordBatch::num_rows).sum::<usize>();
            slice.own_bytes += Owner::Caller.bytes(&blocks);
            slice.blocks.extend(blocks);
        }
        slice.held_bytes = match self.origin {
            Origin::Files(_) => Owner::Loader.bytes(&slice.blocks),
            Origin::Stream(_) => slice.own_bytes,
        };
        Ok(slice)
    }

    fn next_block(&mut self) -> Result<Option<RecordBatch>> {
        let (feed, open) = match &mut self.origin {
            Origin::Stream(stream) => return stream.next(),
            Origin::Files(files) => &mut **files,
        };
        if open.is_none() {
            *open = feed.next()?;
        }
        let block = open.as_mut().map_or(Ok(None), Cursor::next);
        open.take_if(|cursor| cursor.is_done());
        block
    }

    /// What it holds between windows.
    pub(super) fn held_bytes(&self) -> usize {
        match &self.origin {
            Origin::Files(files) => files.1.as_ref().map_or(0, Cursor::held_bytes),
            Origin::Stream(_) => 0,
        }
    }

    /// Frees that, at the price of finding its place again.
    pub(super) fn close(&mut self) {
        if let Origin::Files(files) = &mut self.origin {
            files.1.iter_mut().for_each(Cursor::close);
        }
    }
}

/// A slice keeps the blocks at its ends alive.
pub(super) const EDGE_BYTES: u64 = LANES as u64 * BLOCK_BYTES;

/// How many rows each window takes from each lane.
pub(in crate::loader) struct Schedule {
    /// With none, one lane gives whole windows until it runs dry.
    sections: Option<BoxStream<'static, Result<Arc<Section>>>>,
    /// With how many of its rows are taken.
    current: Option<(Arc<Section>, u64)>,
}

impl Schedule {
    pub(in crate::loader) fn new(
        sections: Option<BoxStream<'static, Result<Arc<Section>>>>,
    ) -> Self {
        Self { sections, current: None }
    }

    pub(super) fn next(&mut self, mut rows: u64, crew: &Crew) -> Result<Draw> {
        let mut draw = [0; LANES];
        let Some(sections) = &mut self.sections else {
            draw[0] = rows;
            return Ok(draw);
        };
        while rows > 0 {
            let (section, start) = match self.current.take() {
                Some(current) => current,
                None => match crew.wait(sections.try_next())? {
                    Some(section) => (section.clone(), section.start),
                    None => break,
                },
            };
            let end = section.rows().min(start + rows);
            for ((count, before), after) in
                draw.iter_mut().zip(section.draw(start)).zip(section.draw(end))
            {
                *count += after - before;
            }
            rows -= end - start;
            self.current = (end < section.rows()).then_some((section, end));
        }
        Ok(draw)
    }
}
