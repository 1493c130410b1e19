//! [`Stock`]: the `parquet` crate's decoders, fed with our pages.

use std::collections::BTreeMap;
use std::iter;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use arrow::array::RecordBatch;
use arrow::datatypes::Fields;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, RowGroups, RowSelector};
use parquet::arrow::{ProjectionMask, parquet_to_arrow_field_levels};
use parquet::column::page::{Page, PageIterator, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};

use super::damaged;
use super::header::Kind;
use super::pages::Pages;
use crate::{Error, Result};

/// The decoders reduce errors to text, so the first of ours is kept beside them.
type Failure = Arc<OnceLock<Error>>;

pub(super) struct Stock {
    reader: ParquetRecordBatchReader,
    failure: Failure,
}

/// One row group, as the decoders ask for it.
pub(super) struct Chunks<'a> {
    metadata: &'a ParquetMetaData,
    group: usize,
    /// By leaf. Each is handed out once.
    pages: Mutex<BTreeMap<usize, Pages>>,
    failure: Failure,
}

impl<'a> Chunks<'a> {
    pub(super) fn new(
        metadata: &'a ParquetMetaData,
        group: usize,
        pages: BTreeMap<usize, Pages>,
    ) -> Self {
        Self { metadata, group, pages: Mutex::new(pages), failure: Failure::default() }
    }
}

impl Stock {
    /// Reads the columns that `chunks` has pages of. `types` has every column of the file.
    pub(super) fn new(
        mut chunks: Chunks<'_>,
        types: &Fields,
        rows: Range<usize>,
        block_rows: usize,
    ) -> Result<Self> {
        let schema = chunks.metadata.file_metadata().schema_descr();
        let leaves = chunks.pages.get_mut().unwrap_or_else(PoisonError::into_inner).keys().copied();
        let mask = ProjectionMask::leaves(schema, leaves);
        let levels = parquet_to_arrow_field_levels(schema, mask, Some(types)).map_err(damaged)?;
        // Without a selection, rows beyond the footer's count come to light.
        let selection = (rows != (0..chunks.num_rows()))
            .then(|| vec![RowSelector::skip(rows.start), RowSelector::select(rows.len())].into());
        let reader = ParquetRecordBatchReader::try_new_with_row_groups(
            &levels, &chunks, block_rows, selection,
        );
        Ok(Self { reader: reader.map_err(damaged)?, failure: chunks.failure })
    }

    pub(super) fn next(&mut self) -> Result<Option<RecordBatch>> {
        let block = self.reader.next().transpose();
        block.map_err(|cause| self.failure.get().cloned().unwrap_or_else(|| damaged(cause)))
    }
}

impl RowGroups for Chunks<'_> {
    fn num_rows(&self) -> usize {
        self.metadata.row_group(self.group).num_rows() as usize
    }

    fn column_chunks(&self, leaf: usize) -> ParquetResult<Box<dyn PageIterator>> {
        let pages = self.pages.lock().unwrap_or_else(PoisonError::into_inner).remove(&leaf);
        Ok(Box::new(OneChunk(pages.map(|pages| Reader { pages, failure: self.failure.clone() }))))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(iter::once(self.metadata.row_group(self.group)))
    }

    fn metadata(&self) -> &ParquetMetaData {
        self.metadata
    }
}

struct OneChunk(Option<Reader>);

impl PageIterator for OneChunk {}

impl Iterator for OneChunk {
    type Item = ParquetResult<Box<dyn PageReader>>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(Ok(Box::new(self.0.take()?)))
    }
}

struct Reader {
    pages: Pages,
    failure: Failure,
}

impl Reader {
    fn with<T>(&mut self, step: fn(&mut Pages) -> Result<T>) -> ParquetResult<T> {
        step(&mut self.pages)
            .map_err(|error| ParquetError::General(self.failure.get_or_init(|| error).to_string()))
    }
}

impl PageReader for Reader {
    fn get_next_page(&mut self) -> ParquetResult<Option<Page>> {
        self.with(Pages::next)
    }

    fn peek_next_page(&mut self) -> ParquetResult<Option<PageMetadata>> {
        Ok(self.with(Pages::peek)?.map(|header| {
            let (num_rows, num_levels) = match header.kind {
                Kind::Data { values, .. } => (None, Some(values as usize)),
                Kind::DataV2 { values, rows, .. } => (Some(rows as usize), Some(values as usize)),
                _ => (None, None),
            };
            PageMetadata { num_rows, num_levels, is_dict: num_levels.is_none() }
        }))
    }

    fn skip_next_page(&mut self) -> ParquetResult<()> {
        self.with(Pages::skip)
    }
}

impl Iterator for Reader {
    type Item = ParquetResult<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}
