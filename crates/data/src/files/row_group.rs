//! Decodes row groups into blocks of the wanted schema.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Schema, SchemaRef};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReaderBuilder, RowSelectionPolicy};

use super::footer::{Footer, chunk_range};
use super::pages::{Fetch, Pages};
use crate::input::Source;
use crate::panics::without_panic;
use crate::schema::{check_widens, conform};
use crate::{Error, Result};

/// A block's size follows from the file alone, so that no setting changes where blocks end.
const BLOCK_BYTES: u64 = 2 * 1024 * 1024;
const BLOCK_ROWS_MAX: u64 = 8192;

/// A file that is known to fit the wanted schema.
#[derive(Debug)]
pub(crate) struct OpenFile {
    source: Source,
    footer: Footer,
    schema: SchemaRef,
    /// The file's top-level columns that the schema has.
    columns: Vec<usize>,
}

impl OpenFile {
    pub(crate) fn new(source: Source, footer: Footer, schema: SchemaRef) -> Result<Self> {
        let columns =
            check_widens(footer.schema(), &schema).map_err(|error| error.at(&source.object))?;
        Ok(Self { source, footer, schema, columns })
    }

    /// The reads that give these rows, or all rows, in order.
    pub(crate) fn reads(self, rows: Option<Range<u64>>) -> Result<Vec<RowGroupRead>> {
        let present = self.footer.rows();
        let wanted = rows.unwrap_or(0..present);
        if wanted.end > present {
            let error = Error::failed(format!(
                "the shard ends at row {}, but the file has {present}",
                wanted.end
            ));
            return Err(error.at(&self.source.object));
        }
        let file = Arc::new(self);
        let mut reads = Vec::new();
        let mut first = 0;
        for (group, count) in file.footer.group_rows().enumerate() {
            let rows =
                wanted.start.saturating_sub(first)..wanted.end.saturating_sub(first).min(count);
            if !rows.is_empty() {
                reads.push(RowGroupRead { file: file.clone(), group, rows });
            }
            first += count;
        }
        Ok(reads)
    }
}

/// Some rows of one row group: what one thread decodes at a time.
#[derive(Debug)]
pub(crate) struct RowGroupRead {
    file: Arc<OpenFile>,
    group: usize,
    rows: Range<u64>,
}

impl RowGroupRead {
    pub(crate) fn source(&self) -> &Source {
        &self.file.source
    }

    /// Hands each block to `deliver` until that breaks, holding about `fetch_bytes` of the file at a time.
    pub(crate) fn decode(
        &self,
        fetch: Fetch,
        fetch_bytes: u64,
        mut deliver: impl FnMut(RecordBatch) -> ControlFlow<()>,
    ) -> Result<()> {
        let decoded = without_panic(|| {
            let wanted = self.rows.end - self.rows.start;
            let mut rows = 0;
            for block in self.blocks(fetch, fetch_bytes)? {
                let block = block?;
                rows += block.num_rows() as u64;
                if rows > wanted {
                    return Err(damaged(format!(
                        "it holds more than the {wanted} rows that the footer claims"
                    )));
                }
                if deliver(conform(&block, &self.file.schema)?).is_break() {
                    return Ok(());
                }
            }
            if rows < wanted {
                Err(damaged(format!("it ends after {rows} of {wanted} rows")))
            } else {
                Ok(())
            }
        });
        decoded.map_err(|error| {
            error.at(format_args!("{}, row group {}", self.file.source.object, self.group))
        })
    }

    fn blocks(
        &self,
        fetch: Fetch,
        fetch_bytes: u64,
    ) -> Result<Box<dyn Iterator<Item = Result<RecordBatch>>>> {
        let OpenFile { footer, columns, .. } = &*self.file;
        let wanted = (self.rows.end - self.rows.start) as usize;
        if columns.is_empty() {
            return Ok(Box::new(blocks_without_columns(wanted)));
        }
        let group = &footer.groups()[self.group];
        let group_rows = group.num_rows().unsigned_abs();
        let sizes = footer.decoded_bytes(self.group..=self.group);
        let row_bytes =
            columns.iter().fold(0, |sum, &column| sizes[column].saturating_add(sum)) / group_rows;
        let block_rows = (BLOCK_BYTES / row_bytes.max(1)).clamp(1, BLOCK_ROWS_MAX);

        let mask = ProjectionMask::roots(group.schema_descr(), columns.iter().copied());
        let chunks =
            group.columns().iter().enumerate().filter(|&(leaf, _)| mask.leaf_included(leaf));
        let pages = Pages::new(
            fetch,
            chunks.filter_map(|(_, chunk)| chunk_range(chunk)).collect(),
            fetch_bytes,
        );
        let mut builder = ParquetRecordBatchReaderBuilder::new_with_metadata(
            pages.clone(),
            footer.metadata.clone(),
        )
        .with_row_groups(vec![self.group])
        .with_projection(mask)
        .with_batch_size(block_rows as usize);
        if self.rows != (0..group_rows) {
            builder = builder
                .with_row_selection_policy(RowSelectionPolicy::Selectors)
                .with_offset(self.rows.start as usize)
                .with_limit(wanted);
        }
        let reader = builder.build().map_err(damaged)?;
        Ok(Box::new(reader.map(move |block| {
            block.map_err(|cause| pages.failure().unwrap_or_else(|| damaged(cause)))
        })))
    }
}

/// A file that has none of the wanted columns still has its rows.
fn blocks_without_columns(rows: usize) -> impl Iterator<Item = Result<RecordBatch>> {
    let step = BLOCK_ROWS_MAX as usize;
    (0..rows).step_by(step).map(move |start| {
        let options = RecordBatchOptions::new().with_row_count(Some(step.min(rows - start)));
        RecordBatch::try_new_with_options(Arc::new(Schema::empty()), Vec::new(), &options)
            .map_err(damaged)
    })
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::failed(format!(
        "the data is damaged ({cause}); replace the file, or leave it out of the input"
    ))
}
