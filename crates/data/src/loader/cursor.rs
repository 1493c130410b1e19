//! [`Cursor`]: the rows of one piece, as blocks of the loader's schema.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::{DataType, Fields, Schema, SchemaRef};

use super::crew::Crew;
use super::fetch::Opened;
use crate::files::{Blocks, Read};
use crate::panics::without_panic;
use crate::schema::{check_widens, conform};
use crate::{Error, Result};

pub(super) struct Cursor {
    /// Its read has the rows that are left.
    opened: Opened,
    crew: Crew,
    view_bytes: usize,
    blocks: Option<Box<dyn Blocks>>,
    schema: Option<SchemaRef>,
}

impl Cursor {
    pub(super) fn new(opened: Opened, crew: Crew, view_bytes: usize) -> Self {
        Self { opened, crew, view_bytes, blocks: None, schema: None }
    }

    /// What it is likely to hold once it has started.
    pub(super) fn likely_bytes(&self) -> usize {
        self.opened.layout.reader_bytes(&self.opened.read)
    }

    pub(super) fn is_done(&self) -> bool {
        self.opened.read.rows.is_empty()
    }

    /// Frees what it holds. The next block has to find its place again.
    pub(super) fn close(&mut self) {
        if self.blocks.take().is_some() {
            self.crew.meters.rereads.fetch_add(1, Ordering::Relaxed);
        }
        self.schema = None;
        self.opened.requests.iter().for_each(|requests| requests.release());
    }

    fn decode(&mut self) -> Result<RecordBatch> {
        let Opened { layout, read, piece, partition, .. } = &self.opened;
        let blocks = match &mut self.blocks {
            Some(blocks) => blocks,
            empty => {
                layout.schema().map_or(Ok(()), |own| check_widens(own, &read.schema))?;
                let supply = (self.opened.fetch(&self.crew), self.crew.buffers.clone());
                let schema = if layout.has_gaps() {
                    partition.with_gaps(&read.schema)
                } else {
                    read.schema.clone()
                };
                empty.insert(layout.blocks(
                    &Read { schema, ..read.clone() },
                    supply,
                    self.view_bytes,
                )?)
            }
        };
        let (start, left) = (read.rows.start, read.rows.end - read.rows.start);
        let block = blocks.next()?.filter(|block| block.num_rows() as u64 <= left).ok_or_else(|| {
            Error::failed(
                "it does not hold the rows that were counted; replace the file, or leave it out of the input",
            )
        })?;
        let block = if layout.has_gaps() { partition.fill_gaps(block)? } else { block };
        let (rows, block) = (block.num_rows(), partition.add_to(block, &read.schema)?);
        let schema = self.schema.get_or_insert_with(|| match self.view_bytes {
            0 => read.schema.clone(),
            _ => with_views_of(&block, &read.schema),
        });
        let mut block = conform(&block, schema)?;
        if let Some(kept) = &piece.kept {
            let kept = BooleanArray::from(kept.slice((start - piece.rows.start) as usize, rows));
            block =
                filter_record_batch(&block, &kept).map_err(|it| Error::arrow("pick rows", it))?;
        }
        self.opened.read.rows.start += rows as u64;
        Ok(block)
    }
}

/// Leaves text that came as views as it is, since the shuffle copies it anyway.
fn with_views_of(block: &RecordBatch, wanted: &Schema) -> SchemaRef {
    use DataType::*;
    let found = block.schema_ref().fields().iter();
    let views: Fields =
        found.filter(|it| matches!(it.data_type(), Utf8View | BinaryView)).cloned().collect();
    let fields = wanted.fields().iter().map(|field| {
        match (views.find(field.name()).map(|(_, view)| view.data_type()), field.data_type()) {
            (Some(view @ Utf8View), Utf8 | LargeUtf8)
            | (Some(view @ BinaryView), Binary | LargeBinary) => {
                Arc::new(field.as_ref().clone().with_data_type(view.clone()))
            }
            _ => field.clone(),
        }
    });
    Arc::new(Schema::new(fields.collect::<Fields>()))
}

impl Blocks for Cursor {
    fn next(&mut self) -> Result<Option<RecordBatch>> {
        if self.is_done() {
            return Ok(None);
        }
        let meters = self.crew.meters.clone();
        let block = meters.decoding.time(|| without_panic(|| self.decode()));
        let Opened { source, layout, read, .. } = &self.opened;
        block
            .map(Some)
            .map_err(|error| error.at(format_args!("{}{}", source.object, layout.place(read))))
    }

    fn held_bytes(&self) -> usize {
        let fetched = self.opened.requests.as_ref().map_or(0, |requests| requests.held_bytes());
        fetched + self.blocks.as_ref().map_or(0, |blocks| blocks.held_bytes())
    }
}
