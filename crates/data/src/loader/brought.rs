//! [`Brought`]: one rank's rows of a stream that the caller brought.

use std::collections::VecDeque;

use arrow::array::RecordBatch;
use futures::TryStreamExt;
use futures::stream::BoxStream;

use super::batcher::Queue;
use super::crew::Crew;
use super::plan::World;
use crate::Result;
use crate::files::Blocks;
use crate::panics::without_panic;
use crate::schema::{check_widens, conform};

pub(super) type BlockStream = BoxStream<'static, Result<RecordBatch>>;

/// Every rank reads the whole stream. It is dealt in rounds of a batch for each, as its length is not known.
pub(super) struct Brought {
    /// `None` once it has ended.
    stream: Option<BlockStream>,
    crew: Crew,
    blocks_read: u64,
    world: World,
    rank: usize,
    round_rows: usize,
    round: Queue,
    own: VecDeque<RecordBatch>,
    /// Rows of its own that the consumer had before a resume.
    skipped_rows: u64,
}

impl Brought {
    pub(super) fn new(
        stream: BlockStream,
        crew: Crew,
        (world, rank): (World, usize),
        step: usize,
        skipped_rows: u64,
    ) -> Self {
        let (round_rows, round, own) =
            (step.saturating_mul(world.size), Queue::default(), VecDeque::new());
        Self {
            stream: Some(stream),
            crew,
            blocks_read: 0,
            world,
            rank,
            round_rows,
            round,
            own,
            skipped_rows,
        }
    }

    fn read(&mut self) -> Result<Option<RecordBatch>> {
        let Some(stream) = &mut self.stream else { return Ok(None) };
        let (crew, schema) = (&self.crew, &self.crew.schema);
        let block = without_panic(|| {
            let Some(block) = crew.wait(stream.try_next())? else { return Ok(None) };
            if block.schema_ref() == schema {
                return Ok(Some(block));
            }
            let mut fields = block.schema_ref().fields().iter();
            if let Some(extra) = fields.find(|field| schema.fields().find(field.name()).is_none()) {
                return Err(crate::Error::failed(format!(
                    "it has a column {} that the schema lacks; add it there, or drop it from the blocks",
                    crate::error::quoted(extra.name())
                )));
            }
            check_widens(block.schema_ref(), schema)?;
            conform(&block, schema).map(Some)
        });
        let block = block
            .map_err(|error| error.at(format_args!("block {} of the stream", self.blocks_read)))?;
        self.blocks_read += 1;
        self.stream.take_if(|_| block.is_none());
        Ok(block)
    }

    fn deal(&mut self) -> Result<()> {
        if self.world.size == 1 {
            let block = self.read()?;
            self.own.extend(block);
            return Ok(());
        }
        while self.round.rows() < self.round_rows
            && let Some(block) = self.read()?
        {
            self.round.push(block);
        }
        let total = self.round.rows().min(self.round_rows);
        let round: Queue = self.round.take(total).into_iter().collect();
        let (rows, filler) = self.world.share(total as u64, self.rank);
        for rows in [Some(rows), filler.map(|row| row..row + 1)].into_iter().flatten() {
            let mut round = round.clone();
            round.take(rows.start as usize);
            self.own.extend(round.take((rows.end - rows.start) as usize));
        }
        Ok(())
    }
}

impl Blocks for Brought {
    fn next(&mut self) -> Result<Option<RecordBatch>> {
        loop {
            match self.own.pop_front() {
                Some(block) => {
                    let skipped = self.skipped_rows.min(block.num_rows() as u64) as usize;
                    self.skipped_rows -= skipped as u64;
                    if skipped < block.num_rows() {
                        return Ok(Some(block.slice(skipped, block.num_rows() - skipped)));
                    }
                }
                None if self.stream.is_none() && self.round.rows() == 0 => return Ok(None),
                None => self.deal()?,
            }
        }
    }

    fn held_bytes(&self) -> usize {
        0
    }
}
