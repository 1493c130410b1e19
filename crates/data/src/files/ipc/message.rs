//! [`Header`]: what a message says about its body, checked.

use std::ops::Range;

use arrow::datatypes::DataType;
use arrow::ipc::{self, CompressionType, MetadataVersion};

use super::layout::{Node, children, shape, shapes};
use super::{MESSAGE_MARK, damaged, length};
use crate::{Error, Result};

/// Twice what zstd reaches on zeros, and LZ4 reaches less.
pub(super) const COMPRESSION_RATIO_MAX: u64 = 1 << 16;
/// Bounds the arrays that have no buffers to hold their row count against.
const ROWS_MAX: u64 = 1 << 40;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Codec {
    Lz4,
    Zstd,
}

/// The header of a record batch, or of a dictionary, which is a record batch of one column.
#[derive(Debug, Clone)]
pub(super) struct Header {
    pub(super) rows: u64,
    pub(super) codec: Option<Codec>,
    pub(super) columns: Vec<Node>,
}

/// Reads a message from its start, the mark and the length included.
pub(super) fn parse(bytes: &[u8]) -> Result<ipc::Message<'_>> {
    // Files from before Arrow 0.15 have no mark.
    let header = bytes.strip_prefix(MESSAGE_MARK).unwrap_or(bytes).get(4..).unwrap_or_default();
    let message = ipc::root_as_message(header).map_err(|_| damaged("its header cannot be read"))?;
    if message.version() < MetadataVersion::V4 {
        return Err(Error::refused(
            "the format of Arrow 0.7 and older is not supported; write the file again",
        ));
    }
    Ok(message)
}

impl Header {
    pub(super) fn new<'a>(
        message: &ipc::Message<'_>,
        types: impl IntoIterator<Item = &'a DataType>,
        body: Range<u64>,
    ) -> Result<Self> {
        let batch = message
            .header_as_record_batch()
            .or_else(|| message.header_as_dictionary_batch()?.data())
            .ok_or_else(|| damaged("it is not a record batch"))?;
        let codec = match batch.compression().map(|compression| compression.codec()) {
            None => None,
            Some(CompressionType::LZ4_FRAME) => Some(Codec::Lz4),
            Some(CompressionType::ZSTD) => Some(Codec::Zstd),
            Some(other) => return Err(damaged(format!("codec {} is unknown", other.0))),
        };
        let mut lists = Lists {
            nodes: &mut batch
                .nodes()
                .into_iter()
                .flatten()
                .map(|node| (node.length(), node.null_count())),
            buffers: &mut batch
                .buffers()
                .into_iter()
                .flatten()
                .map(|buffer| (buffer.offset(), buffer.length())),
            view_counts: &mut batch.variadicBufferCounts().into_iter().flatten(),
            ratio_max: if codec.is_some() { COMPRESSION_RATIO_MAX } else { 1 },
            unions_have_validity: message.version() < MetadataVersion::V5,
            body,
        };
        let rows = count(batch.length())?;
        let columns: Vec<Node> =
            types.into_iter().map(|data_type| lists.node(data_type)).collect::<Result<_>>()?;
        if lists.nodes.next().is_some() || lists.buffers.next().is_some() {
            return Err(mismatch());
        }
        match columns.iter().find(|column| column.rows != rows) {
            Some(column) => {
                Err(damaged(format!("it claims {rows} rows, but a column has {}", column.rows)))
            }
            None => Ok(Self { rows, codec, columns }),
        }
    }

    /// The buffers of these columns that are not empty, in file order.
    pub(super) fn buffers(&self, columns: &[usize]) -> Vec<Range<u64>> {
        let mut buffers = Vec::new();
        columns.iter().for_each(|&column| self.columns[column].list_buffers(&mut buffers));
        buffers.sort_by_key(|buffer| (buffer.start, buffer.end));
        buffers
    }

    pub(super) fn memory_size(&self) -> usize {
        size_of::<Self>() + self.columns.iter().map(Node::memory_size).sum::<usize>()
    }
}

/// A header's flat lists, which go through the schema depth first.
struct Lists<'a> {
    nodes: &'a mut dyn Iterator<Item = (i64, i64)>,
    buffers: &'a mut dyn Iterator<Item = (i64, i64)>,
    view_counts: &'a mut dyn Iterator<Item = i64>,
    ratio_max: u64,
    unions_have_validity: bool,
    body: Range<u64>,
}

impl Lists<'_> {
    fn node(&mut self, data_type: &DataType) -> Result<Node> {
        let (rows, nulls) = self.nodes.next().ok_or_else(mismatch)?;
        let (rows, nulls) = (count(rows)?, count(nulls)?);
        let (validity, nulls) = match data_type {
            DataType::Null | DataType::RunEndEncoded(..) => (0..0, 0),
            DataType::Union(..) if self.unions_have_validity => (self.buffer()?, 0),
            DataType::Union(..) => (0..0, 0),
            _ => (self.buffer()?, nulls),
        };
        let more = match data_type {
            DataType::Utf8View | DataType::BinaryView => {
                count(self.view_counts.next().ok_or_else(mismatch)?)?
            }
            _ => 0,
        };
        let mut buffers = vec![if nulls > 0 { validity } else { 0..0 }];
        for _ in 0..shapes(data_type).len() as u64 + more {
            buffers.push(self.buffer()?);
        }
        for (position, buffer) in buffers.iter().enumerate().skip(usize::from(nulls == 0)) {
            let needed = shape(data_type, position).bytes(&(0..rows)).map_or(0, |bytes| bytes.end);
            if needed > length(buffer).saturating_mul(self.ratio_max) {
                return Err(damaged(format!(
                    "it claims {rows} values in {} bytes",
                    length(buffer)
                )));
            }
        }
        let children = children(data_type).into_iter().map(|child| self.node(child.data_type()));
        Ok(Node { rows, nulls, buffers, children: children.collect::<Result<_>>()? })
    }

    fn buffer(&mut self) -> Result<Range<u64>> {
        let (offset, bytes) = self.buffers.next().ok_or_else(mismatch)?;
        match (u64::try_from(offset), u64::try_from(bytes)) {
            (_, Ok(0)) => Ok(0..0),
            (Ok(offset), Ok(bytes)) if offset + bytes <= length(&self.body) => {
                Ok(self.body.start + offset..self.body.start + offset + bytes)
            }
            _ => Err(damaged("a buffer lies outside its message")),
        }
    }
}

fn count(claimed: i64) -> Result<u64> {
    let count = u64::try_from(claimed).ok().filter(|&count| count <= ROWS_MAX);
    count.ok_or_else(|| damaged(format!("it claims {claimed} values")))
}

fn mismatch() -> Error {
    damaged("its header does not match the schema")
}
