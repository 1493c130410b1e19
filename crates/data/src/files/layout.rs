//! [`Layout`]: where a file of any format keeps its rows.

use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};

use super::ipc::{IpcFile, is_ipc_start};
use super::parquet::{Footer, MAGIC};
use super::text::{TextColumns, TextFile, TextOptions, has_text_extension, scan};
use super::{BLOCK_BYTES, Blocks, Fetch, Read, Span};
use crate::Result;
use crate::buffers::Buffers;
use crate::cores::Cores;
use crate::input::Source;

#[derive(Debug)]
pub(crate) enum Layout {
    Parquet(Arc<Footer>),
    Ipc(Arc<IpcFile>),
    Text(TextFile),
}

/// What a file says about its columns.
pub(crate) enum Columns {
    /// With an estimate of each one's size in memory.
    Typed(SchemaRef, Vec<u64>),
    Text(Box<TextColumns>),
}

pub(crate) struct Opened {
    pub(crate) layout: Layout,
    pub(crate) columns: Columns,
    /// Tells the file from others of the same name and size.
    pub(crate) digest: u32,
}

enum Format {
    Parquet,
    Ipc,
    Text,
}

/// By its name if that tells, which saves a request, and else by its first bytes.
async fn format_of(source: &Source) -> Result<Format> {
    let url = source.object.url.to_ascii_lowercase();
    Ok(match url.rsplit('.').next().unwrap_or_default() {
        "parquet" | "parq" | "pq" => Format::Parquet,
        "arrow" | "arrows" | "feather" | "ipc" => Format::Ipc,
        _ if has_text_extension(&url) => Format::Text,
        _ => match source.fetch(0..source.object.size.min(8)).await? {
            start if start.starts_with(MAGIC) || start.starts_with(b"PARE\x15") => Format::Parquet,
            start if is_ipc_start(&start) => Format::Ipc,
            _ => Format::Text,
        },
    })
}

impl Layout {
    pub(crate) async fn open(
        source: &Source,
        options: &TextOptions,
        given: Option<&Schema>,
        cores: &Cores,
    ) -> Result<Opened> {
        let (columns, digest, layout) = match format_of(source).await? {
            Format::Parquet => {
                let footer = Footer::read(source).await?;
                let columns = Columns::Typed(footer.schema().clone(), footer.decoded_bytes());
                (columns, footer.digest(), Self::Parquet(Arc::new(footer)))
            }
            Format::Ipc => {
                let file = IpcFile::open(source).await?;
                let columns = Columns::Typed(file.schema().clone(), file.decoded_bytes());
                (columns, file.digest(), Self::Ipc(Arc::new(file)))
            }
            Format::Text => {
                let scan = scan(source, options, given, cores).await?;
                (Columns::Text(Box::new(scan.columns)), scan.digest, Self::Text(scan.file))
            }
        };
        Ok(Opened { layout, columns, digest })
    }

    /// Text has none of its own: it is parsed as whatever is wanted.
    pub(crate) fn schema(&self) -> Option<&SchemaRef> {
        match self {
            Self::Parquet(footer) => Some(footer.schema()),
            Self::Ipc(file) => Some(file.schema()),
            Self::Text(_) => None,
        }
    }

    /// Whether each row has its own columns, so that a block has all that are wanted.
    pub(crate) fn has_gaps(&self) -> bool {
        matches!(self, Self::Text(file) if file.is_json())
    }

    pub(crate) fn group_rows(&self) -> Vec<u64> {
        match self {
            Self::Parquet(footer) => footer.group_rows(),
            Self::Ipc(file) => file.group_rows(),
            Self::Text(file) => file.group_rows(),
        }
    }

    /// What keeping it takes, if it is cheap enough to open again that it need not be kept.
    pub(crate) fn spare_bytes(&self) -> Option<usize> {
        match self {
            Self::Parquet(footer) => Some(footer.memory_size()),
            Self::Ipc(file) => Some(file.memory_size()),
            Self::Text(_) => None,
        }
    }

    /// What follows the file's name in an error. The other formats name their own places.
    pub(crate) fn place(&self, read: &Read) -> String {
        match self {
            Self::Parquet(_) => format!(", row group {}", read.group),
            Self::Ipc(_) | Self::Text(_) => String::new(),
        }
    }

    pub(crate) fn spans(&self, read: &Read) -> Vec<Span> {
        match self {
            Self::Parquet(footer) => footer.spans(read),
            Self::Ipc(file) => file.spans(read),
            Self::Text(file) => file.spans(read),
        }
    }

    /// What reading is likely to hold between blocks.
    pub(crate) fn reader_bytes(&self, read: &Read) -> usize {
        match self {
            Self::Parquet(footer) => footer.reader_bytes(read) as usize,
            Self::Ipc(_) | Self::Text(_) => 2 * BLOCK_BYTES as usize,
        }
    }

    /// Strings may come as views, which keep up to about `view_bytes` alive beyond their own.
    pub(crate) fn blocks(
        &self,
        read: &Read,
        (fetch, buffers): (Fetch, Buffers),
        view_bytes: usize,
    ) -> Result<Box<dyn Blocks>> {
        match self {
            Self::Parquet(footer) => footer.clone().blocks(read, (fetch, buffers), view_bytes),
            Self::Ipc(file) => file.clone().blocks(read, fetch),
            Self::Text(file) => file.blocks(read, fetch),
        }
    }
}
