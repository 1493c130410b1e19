//! [`Gather`]: copies chosen rows of many blocks into one array that has only its own bytes.
//!
//! Arrow's `interleave` looks at every block for every batch, and its views and dictionaries keep their
//! sources alive.

mod dictionary;
mod flat;
mod nested;
mod text;

use arrow::array::{Array, ArrayRef, OffsetSizeTrait, RecordBatch, RecordBatchOptions};
use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow::compute::interleave;
use arrow::datatypes::DataType;
use arrow::error::ArrowError;

use crate::buffers::{Buffers, Scratch};
use crate::cache::prefetch;
use crate::schema::list_item;
pub(crate) use flat::{Primitives, Wrap};

type Gathered = Result<ArrayRef, ArrowError>;

/// One row of one block.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Pick {
    pub(crate) block: u32,
    pub(crate) row: u32,
}

/// Consecutive rows of one block: the items of a list.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Run {
    block: u32,
    start: usize,
    length: usize,
}

/// One column of all blocks.
pub(crate) trait Gather {
    fn rows(&self, picks: &[Pick]) -> Gathered;

    fn runs(&self, runs: &[Run]) -> Gathered {
        self.rows(&picks_of(runs)?)
    }

    /// Gets ready for so many picks.
    fn warm(&self, _picks: usize) {}
}

/// The arrays have type `wanted`, except that text may be of another kind.
pub(crate) fn column<'a>(
    arrays: &[&'a dyn Array],
    wanted: &'a DataType,
    buffers: &'a Buffers,
) -> Box<dyn Gather + 'a> {
    use DataType::*;
    if let Some(primitives) = Primitives::new(arrays, wanted, buffers) {
        return Box::new(primitives);
    }
    match wanted {
        Boolean => Box::new(flat::Booleans::new(arrays)),
        FixedSizeBinary(size) => Box::new(flat::FixedBytes::new(arrays, *size, buffers)),
        Utf8 | LargeUtf8 | Utf8View | Binary | LargeBinary | BinaryView => {
            Box::new(text::Text::new(arrays, wanted, buffers))
        }
        List(item) | LargeList(item) | FixedSizeList(item, _) | Map(item, _) => {
            Box::new(nested::Lists::new(arrays, wanted, item, buffers))
        }
        Struct(members) => Box::new(nested::Structs::new(arrays, members, buffers)),
        Dictionary(_, value) => {
            Box::new(dictionary::Dictionaries::new(arrays, wanted, value, buffers))
        }
        _ => Box::new(Rare(arrays.to_vec())),
    }
}

/// Gives string views buffers of their own, since a slice of them drags all of its block's along.
pub(crate) fn without_ballast(batch: &RecordBatch) -> Result<RecordBatch, ArrowError> {
    let (all, buffers) =
        ([Run { block: 0, start: 0, length: batch.num_rows() }], Buffers::default());
    let columns = batch.columns().iter().map(|array| {
        if has_views(array.data_type()) {
            column(&[array], array.data_type(), &buffers).runs(&all)
        } else {
            Ok(array.clone())
        }
    });
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    RecordBatch::try_new_with_options(batch.schema(), columns.collect::<Result<_, _>>()?, &options)
}

struct Rare<'a>(Vec<&'a dyn Array>);

impl Gather for Rare<'_> {
    fn rows(&self, picks: &[Pick]) -> Gathered {
        let picks: Vec<_> = picks.iter().map(|it| (it.block as usize, it.row as usize)).collect();
        interleave(&self.0, &picks)
    }
}

/// A dictionary's values are not looked at, as a stream has them only once.
fn has_views(data_type: &DataType) -> bool {
    match data_type {
        DataType::Utf8View | DataType::BinaryView => true,
        DataType::Struct(members) => members.iter().any(|member| has_views(member.data_type())),
        DataType::Map(entries, _) => has_views(entries.data_type()),
        other => list_item(other).is_some_and(|item| has_views(item.data_type())),
    }
}

fn picks_of(runs: &[Run]) -> Result<Vec<Pick>, ArrowError> {
    let mut picks = Vec::with_capacity(runs.iter().map(|run| run.length).sum());
    for &Run { block, start, length } in runs {
        let end =
            u32::try_from(start + length).map_err(|_| ArrowError::OffsetOverflowError(start))?;
        picks.extend((start as u32..end).map(|row| Pick { block, row }));
    }
    Ok(picks)
}

/// The nulls of each block, or nothing if no block has any.
struct Nulls<'a>(Vec<Option<&'a NullBuffer>>);

impl<'a> Nulls<'a> {
    fn new(arrays: &[&'a dyn Array]) -> Self {
        let has_any = arrays.iter().any(|array| array.null_count() > 0);
        Self(arrays.iter().filter(|_| has_any).map(|&array| array.nulls()).collect())
    }

    fn is_valid(&self, Pick { block, row }: Pick) -> bool {
        self.0
            .get(block as usize)
            .copied()
            .flatten()
            .is_none_or(|nulls| nulls.is_valid(row as usize))
    }

    fn rows(&self, picks: &[Pick]) -> Option<NullBuffer> {
        self.0.first()?;
        let valid = BooleanBuffer::collect_bool(picks.len(), |index| self.is_valid(picks[index]));
        Some(NullBuffer::new(valid)).filter(|nulls| nulls.null_count() > 0)
    }

    fn runs(&self, runs: &[Run]) -> Result<Option<NullBuffer>, ArrowError> {
        Ok(if self.0.is_empty() { None } else { self.rows(&picks_of(runs)?) })
    }
}

fn offsets<O: OffsetSizeTrait>(
    lengths: impl Iterator<Item = usize> + Clone,
) -> Result<OffsetBuffer<O>, ArrowError> {
    let total = lengths.clone().sum();
    O::from_usize(total).ok_or(ArrowError::OffsetOverflowError(total))?;
    Ok(OffsetBuffer::from_lengths(lengths))
}

/// Copies slices that lie all over memory into one buffer.
fn join(slices: &[&[u8]], buffers: &Buffers) -> Scratch {
    let mut joined = buffers.take(slices.iter().map(|slice| slice.len()).sum());
    let mut room = &mut joined[..];
    for (index, slice) in slices.iter().enumerate() {
        if let Some(later) = slices.get(index + PREFETCH_DISTANCE) {
            prefetch(later);
        }
        let part;
        (part, room) = room.split_at_mut(slice.len());
        part.copy_from_slice(slice);
    }
    joined
}

/// In slices. Copying this many takes about as long as memory does to answer.
const PREFETCH_DISTANCE: usize = 4;
