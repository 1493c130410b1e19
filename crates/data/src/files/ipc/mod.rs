//! [`IpcFile`]: an Arrow IPC file, in the file format or as a saved stream.
//!
//! It decodes the buffers itself, because Arrow's reader needs a record batch's whole body in memory and
//! allocates whatever a compressed buffer claims.

mod blocks;
mod buffers;
mod decode;
mod dictionaries;
mod footer;
mod index;
mod layout;
mod message;
mod spans;
mod stream;
#[cfg(test)]
mod tests;
mod views;

use std::fmt::Display;
use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use bytesize::ByteSize;

use self::index::{Batch, Dictionary, Group};
use super::read::{Blocks, Fetch, Read, Span};
use crate::input::Source;
use crate::{Error, Result};

const MAGIC: &[u8] = b"ARROW1";
const FEATHER_1_MAGIC: &[u8] = b"FEA1";
const MESSAGE_MARK: &[u8] = &[0xff; 4];
/// A file up to this size is opened with one request.
const SMALL_FILE_BYTES: u64 = 256 * 1024;
/// Most schemas and footers fit, with some data beside them for the digest.
const FIRST_FETCH_BYTES: u64 = 32 * 1024;
/// Far above any real header or footer.
const METADATA_BYTES_MAX: u64 = 256 * 1024 * 1024;

/// Whether a file that starts with these 8 bytes is for [`IpcFile::open`] to read or to refuse.
pub(crate) fn is_ipc_start(first_bytes: &[u8]) -> bool {
    // Text may well start with the letters of a magic, but does not go on with a zero.
    first_bytes.starts_with(MESSAGE_MARK)
        || first_bytes.starts_with(b"ARROW1\0")
        || first_bytes.starts_with(FEATHER_1_MAGIC) && first_bytes.contains(&0)
}

/// Where the rows of a file lie. Its errors leave it to the caller to name the file.
#[derive(Debug)]
pub(crate) struct IpcFile {
    schema: SchemaRef,
    /// Those that have rows.
    batches: Vec<Batch>,
    dictionaries: Vec<Dictionary>,
    groups: Vec<Group>,
    digest: u32,
}

impl IpcFile {
    pub(crate) async fn open(source: &Source) -> Result<Self> {
        let size = source.object.size;
        let head = source
            .fetch(0..if size <= SMALL_FILE_BYTES { size } else { FIRST_FETCH_BYTES })
            .await?;
        if head.starts_with(MAGIC) {
            footer::read(source, head).await
        } else if head.starts_with(MESSAGE_MARK) {
            stream::read(source, head).await
        } else if head.starts_with(FEATHER_1_MAGIC) {
            Err(Error::refused(
                "Feather version 1 is not supported; save the file again as Feather version 2 or Parquet",
            ))
        } else if MAGIC.starts_with(&head) || MESSAGE_MARK.starts_with(&head) {
            Err(truncated(format!("it has only {size} bytes")))
        } else {
            Err(Error::failed("not an Arrow file; replace it, or leave it out of the input"))
        }
    }

    pub(crate) fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// A group is a large record batch, or a run of small ones. None is empty.
    pub(crate) fn group_rows(&self) -> Vec<u64> {
        self.groups.iter().map(|group| group.rows).collect()
    }

    /// For each top-level column, an estimate of what it takes in memory, its dictionaries aside.
    pub(crate) fn decoded_bytes(&self) -> Vec<u64> {
        let sizes = |column: usize| self.groups.iter().map(move |group| group.column_bytes[column]);
        (0..self.schema.fields().len()).map(|it| sizes(it).fold(0, u64::saturating_add)).collect()
    }

    pub(crate) fn memory_size(&self) -> usize {
        let batches = self.batches.iter().map(Batch::memory_size);
        let dictionaries = self.dictionaries.iter().map(Dictionary::memory_size);
        let group = size_of::<Group>() + self.schema.fields().len() * size_of::<u64>();
        size_of::<Self>()
            + self.schema.fields().size()
            + batches.chain(dictionaries).sum::<usize>()
            + self.groups.len() * group
    }

    /// A checksum of the headers and of the bytes at both ends of the file.
    pub(crate) fn digest(&self) -> u32 {
        self.digest
    }

    /// In file order. For a part of a record batch, those of values that vary in length are estimates.
    pub(crate) fn spans(&self, read: &Read) -> Vec<Span> {
        spans::of(self, read)
    }

    pub(crate) fn blocks(self: Arc<Self>, read: &Read, fetch: Fetch) -> Result<Box<dyn Blocks>> {
        let rows = self.groups.get(read.group).map_or(0, |group| group.rows);
        if read.rows.end > rows {
            return Err(Error::failed(format!(
                "group {} has {rows} rows, not {}; list the input again",
                read.group, read.rows.end
            )));
        }
        Ok(Box::new(blocks::Reader::new(self, read, fetch)))
    }

    /// The positions of the wanted columns that the file has.
    fn columns(&self, read: &Read) -> Vec<usize> {
        let wanted: std::collections::HashSet<_> =
            read.schema.fields().iter().map(|field| field.name()).collect();
        let fields = self.schema.fields();
        (0..fields.len()).filter(|&column| wanted.contains(fields[column].name())).collect()
    }

    /// The record batches that a read touches, each with the wanted ones of its own rows.
    fn parts(&self, read: &Read) -> Vec<(usize, Range<u64>)> {
        let mut end = 0;
        let batches = self.groups.get(read.group).map_or(0..0, |group| group.batches.clone());
        let parts = batches.filter_map(|batch| {
            let start = end;
            end += self.batches[batch].rows;
            let rows = read.rows.start.max(start)..read.rows.end.min(end);
            (!rows.is_empty()).then(|| (batch, rows.start - start..rows.end - start))
        });
        parts.collect()
    }
}

fn length(range: &Range<u64>) -> u64 {
    range.end - range.start
}

fn damaged(cause: impl Display) -> Error {
    Error::failed(format!(
        "the Arrow data is damaged ({cause}); replace the file, or leave it out of the input"
    ))
}

fn truncated(sign: impl Display) -> Error {
    Error::failed(format!(
        "the Arrow file is truncated: {sign}; copy it again, or wait until its writer has closed it"
    ))
}

fn too_large(what: &str, needed: u64, memory: u64) -> Error {
    Error::failed(format!(
        "{what} needs {} at once, and {} is available; \
         raise the memory limit, or write the file with smaller record batches",
        ByteSize(needed),
        ByteSize(memory)
    ))
}
