//! [`Layout`]: where a file of any format keeps its rows.

use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};

use super::parquet::Footer;
use super::{Blocks, Fetch, Read, Span};
use crate::Result;
use crate::buffers::Buffers;
use crate::cores::Cores;
use crate::input::Source;

#[derive(Debug)]
pub(crate) enum Layout {
    Parquet(Arc<Footer>),
}

/// What a file says about its columns.
pub(crate) enum Columns {
    /// With an estimate of each one's size in memory.
    Typed(SchemaRef, Vec<u64>),
}

pub(crate) struct Opened {
    pub(crate) layout: Layout,
    pub(crate) columns: Columns,
    /// Tells the file from others of the same name and size.
    pub(crate) digest: u32,
}

impl Layout {
    pub(crate) async fn open(source: &Source, _given: Option<&Schema>, _cores: &Cores) -> Result<Opened> {
        let footer = Footer::read(source).await?;
        Ok(Opened {
            columns: Columns::Typed(footer.schema().clone(), footer.decoded_bytes()),
            digest: footer.digest(),
            layout: Self::Parquet(Arc::new(footer)),
        })
    }

    /// Text has none of its own: it is parsed as whatever is wanted.
    pub(crate) fn schema(&self) -> Option<&SchemaRef> {
        match self {
            Self::Parquet(footer) => Some(footer.schema()),
        }
    }

    pub(crate) fn group_rows(&self) -> Vec<u64> {
        match self {
            Self::Parquet(footer) => footer.group_rows(),
        }
    }

    /// What keeping it takes, if it is cheap enough to open again that it need not be kept.
    pub(crate) fn spare_bytes(&self) -> Option<usize> {
        match self {
            Self::Parquet(footer) => Some(footer.memory_size()),
        }
    }

    /// What follows the file's name in an error, where the error does not say it better.
    pub(crate) fn place(&self, read: &Read) -> String {
        match self {
            Self::Parquet(_) => format!(", row group {}", read.group),
        }
    }

    pub(crate) fn spans(&self, read: &Read) -> Vec<Span> {
        match self {
            Self::Parquet(footer) => footer.spans(read),
        }
    }

    /// What reading is likely to hold between blocks.
    pub(crate) fn reader_bytes(&self, read: &Read) -> usize {
        match self {
            Self::Parquet(footer) => footer.reader_bytes(read) as usize,
        }
    }

    /// Text may come as views, which keep up to about `view_bytes` alive beyond their own.
    pub(crate) fn blocks(
        &self,
        read: &Read,
        (fetch, buffers): (Fetch, Buffers),
        view_bytes: usize,
    ) -> Result<Box<dyn Blocks>> {
        match self {
            Self::Parquet(footer) => footer.clone().blocks(read, (fetch, buffers), view_bytes),
        }
    }
}
