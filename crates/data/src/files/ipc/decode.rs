//! [`Decoder`]: makes a validated array of some rows, from just the bytes of those rows.

use std::collections::BTreeMap;
use std::ops::Range;

use arrow::array::{Array, ArrayData, BooleanArray, UnionArray, make_array, new_empty_array};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow::datatypes::{ArrowNativeType, DataType, Field, UnionFields, UnionMode};

use super::buffers::Buffers;
use super::index::dictionary_id;
use super::layout::{Node, Shape, children, shape};
use super::{damaged, length};
use crate::Error;

/// What the widest values ask for.
const ALIGNMENT: usize = 16;

/// Why there is no array.
pub(super) enum Stop {
    /// The rows take at least this many bytes, which is over the limit. Fewer rows may fit.
    TooLarge(u64),
    Failed(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

pub(super) type Decoded<T> = Result<T, Stop>;

pub(super) struct Decoder<'a> {
    pub(super) buffers: &'a Buffers,
    pub(super) dictionaries: &'a BTreeMap<i64, ArrayData>,
    pub(super) limit: u64,
    pub(super) spent: u64,
}

impl Decoder<'_> {
    pub(super) fn array(
        &mut self,
        field: &Field,
        node: &Node,
        rows: Range<u64>,
    ) -> Decoded<ArrayData> {
        use DataType::*;
        if rows.end > node.rows {
            return Err(damaged(format!("value {} of {} is asked for", rows.end, node.rows)).into());
        }
        let data_type = field.data_type();
        let nulls = self.nulls(node, &rows)?;
        let (buffers, children) = match data_type {
            Null => (vec![], vec![]),
            Boolean => {
                return Ok(
                    BooleanArray::new(self.bits(&node.buffers[1], &rows)?, nulls).into_data()
                );
            }
            Utf8 | Binary | LargeUtf8 | LargeBinary => {
                let (offsets, bytes) = self.offsets(data_type, node, &rows)?;
                (vec![offsets, self.take(&node.buffers[2], bytes)?], vec![])
            }
            Utf8View | BinaryView => {
                let views = self.fixed(data_type, node, 1, &rows)?;
                (self.views(&views, &node.buffers[2..], nulls.as_ref())?, vec![])
            }
            List(_) | LargeList(_) | Map(..) => {
                let (offsets, items) = self.offsets(data_type, node, &rows)?;
                (vec![offsets], self.children(data_type, node, items)?)
            }
            ListView(_) => self.list_views::<i32>(data_type, node, &rows)?,
            LargeListView(_) => self.list_views::<i64>(data_type, node, &rows)?,
            FixedSizeList(_, size) => {
                let items =
                    Shape::Fixed(size.unsigned_abs().into()).bytes(&rows).unwrap_or_default();
                (vec![], self.children(data_type, node, items)?)
            }
            Struct(_) => (vec![], self.children(data_type, node, rows.clone())?),
            Union(members, mode) => return self.union(data_type, members, *mode, node, rows),
            RunEndEncoded(ends, values) => (vec![], self.runs(ends, values, node, &rows)?),
            Dictionary(_, values) => {
                // A column of nulls needs no dictionary.
                let known = dictionary_id(field).and_then(|id| self.dictionaries.get(&id).cloned());
                let values = known.unwrap_or_else(|| new_empty_array(values).into_data());
                (vec![self.fixed(data_type, node, 1, &rows)?], vec![values])
            }
            _ => (vec![self.fixed(data_type, node, 1, &rows)?], vec![]),
        };
        let builder =
            ArrayData::builder(data_type.clone()).len(length(&rows) as usize).nulls(nulls);
        Ok(builder.buffers(buffers).child_data(children).build().map_err(damaged)?)
    }

    /// Counts bytes before they are allocated.
    pub(super) fn spend(&mut self, bytes: u64) -> Decoded<()> {
        self.spent = self.spent.saturating_add(bytes);
        if self.spent > self.limit { Err(Stop::TooLarge(self.spent)) } else { Ok(()) }
    }

    fn take(&mut self, buffer: &Range<u64>, part: Range<u64>) -> Decoded<Buffer> {
        self.buffers.check(buffer, &part)?;
        self.spend(length(&part))?;
        let bytes = self.buffers.get(buffer, part)?;
        // Shared bytes are part of something larger, which a block should not keep alive.
        if bytes.is_unique() && bytes.as_ptr().addr().is_multiple_of(ALIGNMENT) {
            return Ok(bytes.into());
        }
        // The allocator aligns a plain copy well enough as a rule, and Arrow's own alignment fragments
        // glibc's heap.
        let copy = Buffer::from_vec(bytes.to_vec());
        let is_aligned = copy.as_ptr().addr().is_multiple_of(ALIGNMENT);
        Ok(if is_aligned { copy } else { Buffer::from(&bytes[..]) })
    }

    fn fixed(
        &mut self,
        data_type: &DataType,
        node: &Node,
        buffer: usize,
        rows: &Range<u64>,
    ) -> Decoded<Buffer> {
        self.take(&node.buffers[buffer], shape(data_type, buffer).bytes(rows).unwrap_or_default())
    }

    fn bits(&mut self, buffer: &Range<u64>, rows: &Range<u64>) -> Decoded<BooleanBuffer> {
        let bytes = self.take(buffer, Shape::Bits.bytes(rows).unwrap_or_default())?;
        let skipped = if rows.is_empty() { 0 } else { rows.start % 8 };
        Ok(BooleanBuffer::new(bytes, skipped as usize, length(rows) as usize))
    }

    fn nulls(&mut self, node: &Node, rows: &Range<u64>) -> Decoded<Option<NullBuffer>> {
        if node.nulls == 0 {
            return Ok(None);
        }
        let nulls = NullBuffer::new(self.bits(&node.buffers[0], rows)?);
        let found = nulls.null_count() as u64;
        if found > node.nulls || found + (node.rows - length(rows)) < node.nulls {
            return Err(
                damaged(format!("it does not have the {} nulls it claims", node.nulls)).into()
            );
        }
        Ok((found > 0).then_some(nulls))
    }

    fn children(
        &mut self,
        data_type: &DataType,
        node: &Node,
        rows: Range<u64>,
    ) -> Decoded<Vec<ArrayData>> {
        let children = children(data_type).into_iter().zip(&node.children);
        children.map(|(field, child)| self.array(field, child, rows.clone())).collect()
    }

    /// The offsets, moved to start at 0, and the range that they covered.
    fn offsets(
        &mut self,
        data_type: &DataType,
        node: &Node,
        rows: &Range<u64>,
    ) -> Decoded<(Buffer, Range<u64>)> {
        let stored = self.fixed(data_type, node, 1, rows)?;
        let moved = match shape(data_type, 1) {
            Shape::Offsets(4) => from_zero(stored.typed_data(), i32::wrapping_sub),
            _ => from_zero(stored.typed_data(), i64::wrapping_sub),
        };
        Ok(moved.ok_or_else(|| damaged("its offsets are out of order"))?)
    }

    fn list_views<O: ArrowNativeType>(
        &mut self,
        data_type: &DataType,
        node: &Node,
        rows: &Range<u64>,
    ) -> Decoded<(Vec<Buffer>, Vec<ArrayData>)> {
        let (offsets, sizes) =
            (self.fixed(data_type, node, 1, rows)?, self.fixed(data_type, node, 2, rows)?);
        let lists = offsets.typed_data::<O>().iter().zip(sizes.typed_data::<O>());
        let lists = lists
            .map(|(offset, size)| Some(offset.to_usize()?..offset.to_usize()? + size.to_usize()?));
        let lists: Vec<_> =
            lists.collect::<Option<_>>().ok_or_else(|| damaged("an offset is negative"))?;
        let items = cover(lists.iter().cloned());
        let moved = lists
            .iter()
            .map(|list| O::usize_as(if list.is_empty() { 0 } else { list.start - items.start }));
        let children = self.children(data_type, node, items.start as u64..items.end as u64)?;
        Ok((vec![Buffer::from_vec(moved.collect()), sizes], children))
    }

    fn union(
        &mut self,
        data_type: &DataType,
        members: &UnionFields,
        mode: UnionMode,
        node: &Node,
        rows: Range<u64>,
    ) -> Decoded<ArrayData> {
        let ids = self.fixed(data_type, node, 1, &rows)?;
        let (offsets, children) = if mode == UnionMode::Sparse {
            (None, self.children(data_type, node, rows)?)
        } else {
            let mut offsets = self.fixed(data_type, node, 2, &rows)?.typed_data::<i32>().to_vec();
            let mut children = Vec::new();
            for ((id, field), child) in members.iter().zip(&node.children) {
                let own = offsets
                    .iter_mut()
                    .zip(ids.typed_data::<i8>())
                    .filter(|(_, found)| **found == id);
                let own: Vec<&mut i32> = own.map(|(offset, _)| offset).collect();
                // A negative offset becomes one that is far out of range.
                let used =
                    cover(own.iter().map(|at| at.cast_unsigned() as usize).map(|at| at..at + 1));
                own.into_iter().for_each(|offset| *offset = offset.wrapping_sub(used.start as i32));
                children.push(self.array(field, child, used.start as u64..used.end as u64)?);
            }
            (Some(offsets.into()), children)
        };
        let children = children.into_iter().map(make_array).collect();
        let union = UnionArray::try_new(members.clone(), ids.into(), offsets, children);
        Ok(union.map_err(damaged)?.into_data())
    }

    /// The run ends, counted from the first of the rows, and the values of those runs.
    fn runs(
        &mut self,
        ends: &Field,
        values: &Field,
        node: &Node,
        rows: &Range<u64>,
    ) -> Decoded<Vec<ArrayData>> {
        let stored = &node.children[0];
        let width = ends.data_type().primitive_width().unwrap_or(8) as u64;
        let buffers = self.buffers;
        let end_of = |run: u64| -> Decoded<u64> {
            let bytes = buffers.get(&stored.buffers[1], run * width..(run + 1) * width)?;
            Ok(bytes.iter().rev().fold(0, |end, &byte| end << 8 | u64::from(byte)))
        };
        let (mut first, mut past) = (0, stored.rows);
        while first < past {
            let middle = first.midpoint(past);
            if end_of(middle)? <= rows.start { first = middle + 1 } else { past = middle }
        }
        let (mut moved, mut next, mut reached) = (Vec::new(), first, rows.start);
        while reached < rows.end {
            let end = end_of(next)?.min(rows.end);
            if end <= reached {
                return Err(damaged("its runs are out of order").into());
            }
            self.spend(width)?;
            moved.extend_from_slice(&(end - rows.start).to_le_bytes()[..width as usize]);
            (next, reached) = (next + 1, end);
        }
        let builder = ArrayData::builder(ends.data_type().clone()).len((next - first) as usize);
        let moved = builder.add_buffer(Buffer::from(&moved[..])).build().map_err(damaged)?;
        Ok(vec![moved, self.array(values, &node.children[1], first..next)?])
    }
}

fn from_zero<O: ArrowNativeType>(
    offsets: &[O],
    minus: impl Fn(O, O) -> O,
) -> Option<(Buffer, Range<u64>)> {
    let (Some(&first), Some(last)) = (offsets.first(), offsets.last()) else {
        return Some((Buffer::from_vec(vec![O::default()]), 0..0));
    };
    let covered = first.to_usize()? as u64..last.to_usize()? as u64;
    let moved = offsets.iter().map(|&offset| minus(offset, first));
    offsets.is_sorted().then(|| (Buffer::from_vec(moved.collect()), covered))
}

/// The smallest range that holds all of these.
fn cover(ranges: impl Iterator<Item = Range<usize>>) -> Range<usize> {
    let ranges = ranges.filter(|range| !range.is_empty());
    ranges.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or(0..0)
}
