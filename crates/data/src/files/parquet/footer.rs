//! [`Footer`]: what a Parquet file says about itself.

use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use bytes::Bytes;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::Type as PhysicalType;
use parquet::file::metadata::{
    ColumnChunkMetaData, FileMetaData, ParquetMetaData, ParquetMetaDataReader, RowGroupMetaData,
};

use super::hints::with_better_types;
use crate::error::quoted;
use crate::input::Source;
use crate::panics::without_panic;
use crate::schema::repeated_name;
use crate::{Error, Result};

pub(crate) const MAGIC: &[u8] = b"PAR1";
/// The footer's length and the magic bytes.
const TAIL_BYTES: u64 = 8;
/// Most footers fit, so that one request is enough.
const FIRST_FETCH_BYTES: u64 = 32 * 1024;
/// Far above any real footer.
const FOOTER_BYTES_MAX: u64 = 256 * 1024 * 1024;

/// A footer whose counts are not negative and whose byte ranges lie in the file.
#[derive(Debug)]
pub(crate) struct Footer {
    metadata: ArrowReaderMetadata,
    digest: u32,
}

impl Footer {
    pub(crate) async fn read(source: &Source) -> Result<Self> {
        let (bytes, digest) = fetch(source).await?;
        Ok(Self { metadata: without_panic(|| parse(&bytes, source.object.size))?, digest })
    }

    /// A checksum of the end of the file: the footer's statistics, and some of the data.
    pub(crate) fn digest(&self) -> u32 {
        self.digest
    }

    pub(crate) fn memory_size(&self) -> usize {
        self.metadata().memory_size()
    }

    pub(super) fn metadata(&self) -> &ParquetMetaData {
        self.metadata.metadata()
    }

    pub(crate) fn schema(&self) -> &SchemaRef {
        self.metadata.schema()
    }

    pub(crate) fn group_rows(&self) -> Vec<u64> {
        self.groups().iter().map(|group| group.num_rows().unsigned_abs()).collect()
    }

    pub(super) fn groups(&self) -> &[RowGroupMetaData] {
        self.metadata().row_groups()
    }

    /// For each top-level column, an estimate of what it takes in memory.
    pub(crate) fn decoded_bytes(&self) -> Vec<u64> {
        let mut sizes = vec![0_u64; self.schema().fields().len()];
        for group in self.groups() {
            for (leaf, chunk) in group.columns().iter().enumerate() {
                if let Some(size) = sizes.get_mut(group.schema_descr().get_column_root_idx(leaf)) {
                    *size = size.saturating_add(decoded_bytes(chunk));
                }
            }
        }
        sizes
    }
}

pub(super) fn decoded_bytes(chunk: &ColumnChunkMetaData) -> u64 {
    let (width, contents) = match chunk.column_type() {
        PhysicalType::BOOLEAN => (1, 0),
        PhysicalType::INT32 | PhysicalType::FLOAT => (4, 0),
        PhysicalType::INT64 | PhysicalType::INT96 | PhysicalType::DOUBLE => (8, 0),
        PhysicalType::FIXED_LEN_BYTE_ARRAY => (chunk.column_descr().type_length().into(), 0),
        PhysicalType::BYTE_ARRAY => {
            (4, chunk.unencoded_byte_array_data_bytes().unwrap_or(chunk.uncompressed_size()))
        }
    };
    chunk.num_values().saturating_mul(width).saturating_add(contents).try_into().unwrap_or(0)
}

/// Where a column chunk lies, unless the footer's numbers are impossible.
pub(super) fn chunk_range(chunk: &ColumnChunkMetaData) -> Option<Range<u64>> {
    // Some writers give 0 for a dictionary that is not there.
    let dictionary = chunk.dictionary_page_offset().filter(|&offset| offset > 0);
    let start = u64::try_from(dictionary.unwrap_or(chunk.data_page_offset())).ok()?;
    Some(start..start + u64::try_from(chunk.compressed_size()).ok()?)
}

async fn fetch(source: &Source) -> Result<(Bytes, u32)> {
    let size = source.object.size;
    let end = source.fetch(size.saturating_sub(FIRST_FETCH_BYTES)..size).await?;
    let Some((before, &[a, b, c, d, ref magic @ ..])) = end.split_last_chunk::<8>() else {
        return Err(not_parquet(&end));
    };
    if magic == b"PARE" {
        return Err(Error::refused("encrypted Parquet is not supported; decrypt the file first"));
    }
    if magic != MAGIC {
        return Err(not_parquet(&source.fetch(0..MAGIC.len() as u64).await?));
    }
    let length = u64::from(u32::from_le_bytes([a, b, c, d]));
    if length + TAIL_BYTES > size {
        return Err(damaged(format!("it claims {length} bytes in a file of {size}")));
    }
    if length > FOOTER_BYTES_MAX {
        return Err(damaged(format!(
            "it claims {length} bytes, over the limit of {} MiB",
            FOOTER_BYTES_MAX >> 20
        )));
    }
    let footer = match before.len().checked_sub(length as usize) {
        Some(start) => end.slice(start..before.len()),
        None => source.fetch(size - TAIL_BYTES - length..size - TAIL_BYTES).await?,
    };
    Ok((footer, crc32fast::hash(&end)))
}

fn not_parquet(start: &[u8]) -> Error {
    Error::failed(if MAGIC.starts_with(&start[..start.len().min(MAGIC.len())]) {
        "the Parquet file is truncated: it has no footer; copy it again, or wait until it is written"
    } else {
        "not a Parquet file, despite its name; replace it, or leave it out of the input"
    })
}

fn parse(bytes: &[u8], file_size: u64) -> Result<ArrowReaderMetadata> {
    let mut metadata = ParquetMetaDataReader::decode_metadata(bytes).map_err(damaged)?;
    let mut rows: i64 = 0;
    for (index, group) in metadata.row_groups().iter().enumerate() {
        let is_in_file = |chunk| chunk_range(chunk).is_some_and(|range| range.end <= file_size);
        if group.num_rows() > 0 && !group.columns().iter().all(is_in_file) {
            return Err(damaged(format!("row group {index} lies outside the file")));
        }
        let sum = rows.checked_add(group.num_rows()).filter(|&sum| sum >= rows);
        rows = sum.ok_or_else(|| {
            damaged(format!("row group {index} claims {} rows", group.num_rows()))
        })?;
    }
    let file = metadata.file_metadata();
    if file.num_rows() > rows {
        return Err(damaged(format!(
            "it claims {} rows, but its row groups hold {rows}",
            file.num_rows()
        )));
    }
    if file.num_rows() < rows {
        // Some writers leave the total at 0, and the decoder would then return no rows.
        let key_values = file.key_value_metadata().cloned();
        let file = FileMetaData::new(
            file.version(),
            rows,
            None,
            key_values,
            file.schema_descr_ptr(),
            None,
        );
        metadata = ParquetMetaData::new(file, metadata.row_groups().to_vec());
    }

    // The Arrow schema that a writer embeds is only a hint, so one that cannot be used is passed over.
    let metadata = Arc::new(metadata);
    let load = |skip_hint| {
        ArrowReaderMetadata::try_new(
            metadata.clone(),
            ArrowReaderOptions::new().with_skip_arrow_metadata(skip_hint),
        )
    };
    let metadata = load(false).or_else(|_| load(true)).map_err(damaged)?;
    let metadata = with_better_types(&metadata).unwrap_or(metadata);
    match repeated_name(metadata.schema().fields().iter().map(|field| field.name().as_str())) {
        Some(name) => {
            Err(Error::failed(format!("two columns are named {}; rename one", quoted(name))))
        }
        None => Ok(metadata),
    }
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::failed(format!(
        "the Parquet footer is damaged ({cause}); replace the file, or leave it out of the input"
    ))
}
