//! [`Node`]: where the buffers of one array lie in the file.

use std::ops::Range;

use arrow::datatypes::{DataType, FieldRef, UnionMode};

use super::length;

/// What compression is taken to have saved on values whose size the header does not tell.
const COMPRESSION_GUESS: u64 = 3;

/// An array whose buffers lie within its message.
#[derive(Debug, Clone)]
pub(super) struct Node {
    pub(super) rows: u64,
    pub(super) nulls: u64,
    /// The first is the validity bitmap, which is empty unless there are nulls.
    pub(super) buffers: Vec<Range<u64>>,
    pub(super) children: Vec<Node>,
}

/// How a buffer's size follows from the number of rows.
#[derive(Debug, Clone, Copy)]
pub(super) enum Shape {
    Bits,
    Fixed(u64),
    /// Has one entry more than there are rows.
    Offsets(u64),
    Varying,
}

impl Shape {
    /// The bytes that hold these rows.
    pub(super) fn bytes(self, rows: &Range<u64>) -> Option<Range<u64>> {
        let scale = |end: u64, width| rows.start.saturating_mul(width)..end.saturating_mul(width);
        match self {
            _ if rows.is_empty() => Some(0..0),
            Self::Bits => Some(rows.start / 8..rows.end.div_ceil(8)),
            Self::Fixed(width) => Some(scale(rows.end, width)),
            Self::Offsets(width) => Some(scale(rows.end.saturating_add(1), width)),
            Self::Varying => None,
        }
    }
}

/// The buffers of a type after its validity bitmap. Views have any number more.
pub(super) fn shapes(data_type: &DataType) -> &'static [Shape] {
    use DataType::*;
    use Shape::*;
    match data_type {
        Null | Struct(_) | FixedSizeList(..) | RunEndEncoded(..) => &[],
        Boolean => &[Bits],
        Utf8 | Binary => &[Offsets(4), Varying],
        LargeUtf8 | LargeBinary => &[Offsets(8), Varying],
        List(_) | Map(..) => &[Offsets(4)],
        LargeList(_) => &[Offsets(8)],
        ListView(_) => &[Fixed(4), Fixed(4)],
        LargeListView(_) => &[Fixed(8), Fixed(8)],
        Union(_, UnionMode::Dense) => &[Fixed(1), Fixed(4)],
        Union(_, UnionMode::Sparse) => &[Fixed(1)],
        // Its width is the type's own, which `shape` fills in.
        _ => &[Fixed(0)],
    }
}

/// The shape of one of a node's buffers.
pub(super) fn shape(data_type: &DataType, buffer: usize) -> Shape {
    let Some(after_validity) = buffer.checked_sub(1) else { return Shape::Bits };
    match shapes(data_type).get(after_validity) {
        Some(Shape::Fixed(0)) => Shape::Fixed(match data_type {
            DataType::Utf8View | DataType::BinaryView => 16,
            DataType::FixedSizeBinary(width) => width.unsigned_abs().into(),
            DataType::Dictionary(key, _) => key.primitive_width().unwrap_or(0) as u64,
            _ => data_type.primitive_width().unwrap_or(0) as u64,
        }),
        Some(&shape) => shape,
        None => Shape::Varying,
    }
}

/// A dictionary has none: its values come in messages of their own.
pub(super) fn children(data_type: &DataType) -> Vec<&FieldRef> {
    use DataType::*;
    match data_type {
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) => vec![item],
        FixedSizeList(item, _) | Map(item, _) => vec![item],
        Struct(members) => members.iter().collect(),
        Union(members, _) => members.iter().map(|(_, member)| member).collect(),
        RunEndEncoded(ends, values) => vec![ends, values],
        _ => Vec::new(),
    }
}

/// Whether neighbouring rows keep their values in one range that is quick to find.
pub(super) fn can_be_streamed(data_type: &DataType) -> bool {
    use DataType::*;
    !matches!(
        data_type,
        ListView(_) | LargeListView(_) | RunEndEncoded(..) | Union(_, UnionMode::Dense)
    ) && children(data_type).iter().all(|child| can_be_streamed(child.data_type()))
}

impl Node {
    /// Appends the buffers that are not empty, those of the children too.
    pub(super) fn list_buffers(&self, list: &mut Vec<Range<u64>>) {
        list.extend(self.buffers.iter().filter(|buffer| !buffer.is_empty()).cloned());
        self.children.iter().for_each(|child| child.list_buffers(list));
    }

    pub(super) fn decoded_bytes(&self, data_type: &DataType, is_compressed: bool) -> u64 {
        let own = self.buffers.iter().enumerate().map(|(position, buffer)| {
            match shape(data_type, position).bytes(&(0..self.rows)) {
                _ if buffer.is_empty() => 0,
                Some(bytes) => bytes.end,
                None if is_compressed => length(buffer).saturating_mul(COMPRESSION_GUESS),
                None => length(buffer),
            }
        });
        let below = self.children.iter().zip(children(data_type));
        let below =
            below.map(|(child, field)| child.decoded_bytes(field.data_type(), is_compressed));
        own.chain(below).fold(0, u64::saturating_add)
    }

    pub(super) fn memory_size(&self) -> usize {
        size_of::<Self>()
            + self.buffers.capacity() * size_of::<Range<u64>>()
            + self.children.iter().map(Self::memory_size).sum::<usize>()
    }
}
