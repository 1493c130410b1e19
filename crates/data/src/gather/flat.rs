//! Gathers values of one size.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, ArrowPrimitiveType, AsArray, BooleanArray, FixedSizeBinaryArray,
    PrimitiveArray, downcast_primitive,
};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow::datatypes::DataType;

use super::{Gather, Gathered, Nulls, Pick, Run, join};
use crate::buffers::Buffers;

/// Calls a function with the width of a primitive type as a constant.
macro_rules! for_width {
    ($width:expr, $function:ident $arguments:tt) => {
        match $width {
            1 => $function::<1> $arguments,
            2 => $function::<2> $arguments,
            4 => $function::<4> $arguments,
            8 => $function::<8> $arguments,
            16 => $function::<16> $arguments,
            _ => $function::<32> $arguments,
        }
    };
}

/// Makes an array of one primitive type.
pub(crate) type Wrap = fn(Buffer, Option<NullBuffer>, &DataType) -> ArrayRef;

pub(crate) struct Primitives<'a> {
    values: Vec<&'a [u8]>,
    nulls: Nulls<'a>,
    data_type: &'a DataType,
    buffers: &'a Buffers,
    pub(crate) width: usize,
    pub(crate) wrap: Wrap,
}

fn wrap<T: ArrowPrimitiveType>(
    values: Buffer,
    nulls: Option<NullBuffer>,
    data_type: &DataType,
) -> ArrayRef {
    let array = PrimitiveArray::<T>::new(values.into(), nulls);
    Arc::new(if *data_type == T::DATA_TYPE {
        array
    } else {
        array.with_data_type(data_type.clone())
    })
}

impl<'a> Primitives<'a> {
    /// Gives `None` for any other type.
    pub(crate) fn new(
        arrays: &[&'a dyn Array],
        data_type: &'a DataType,
        buffers: &'a Buffers,
    ) -> Option<Self> {
        macro_rules! parts {
            ($type:ty) => {
                (
                    arrays
                        .iter()
                        .map(|&it| it.as_primitive::<$type>().values().inner().as_slice())
                        .collect(),
                    wrap::<$type> as Wrap,
                )
            };
        }
        let (values, wrap) = downcast_primitive! {
            data_type => (parts),
            _ => return None,
        };
        Some(Self {
            values,
            nulls: Nulls::new(arrays),
            data_type,
            buffers,
            width: data_type.primitive_width()?,
            wrap,
        })
    }

    pub(crate) fn has_nulls(&self) -> bool {
        !self.nulls.0.is_empty()
    }

    pub(crate) fn nulls(&self, picks: &[Pick]) -> Option<NullBuffer> {
        self.nulls.rows(picks)
    }

    /// Writes the values that are picked to `out`.
    pub(crate) fn fill(&self, picks: &[Pick], out: &mut [u8]) {
        for_width!(self.width, fill(&self.values, picks, out));
    }

    /// Copies the values of all blocks to the start of `line`.
    pub(crate) fn line_up(&self, mut line: &mut [u8]) {
        for values in &self.values {
            let part;
            (part, line) = line.split_at_mut(values.len());
            part.copy_from_slice(values);
        }
    }

    /// Writes the values at these positions of a line to `out`.
    pub(crate) fn fill_from(&self, line: &[u8], positions: &[u32], out: &mut [u8]) {
        for_width!(self.width, fill_from(line, positions, out));
    }
}

fn fill<const WIDTH: usize>(blocks: &[&[u8]], picks: &[Pick], out: &mut [u8]) {
    for (value, pick) in out.as_chunks_mut::<WIDTH>().0.iter_mut().zip(picks) {
        *value = blocks[pick.block as usize].as_chunks().0[pick.row as usize];
    }
}

fn fill_from<const WIDTH: usize>(line: &[u8], positions: &[u32], out: &mut [u8]) {
    let values = line.as_chunks::<WIDTH>().0;
    for (value, &position) in out.as_chunks_mut().0.iter_mut().zip(positions) {
        *value = values[position as usize];
    }
}

impl Gather for Primitives<'_> {
    fn rows(&self, picks: &[Pick]) -> Gathered {
        let mut values = self.buffers.take(picks.len() * self.width);
        self.fill(picks, &mut values);
        Ok((self.wrap)(values.into_buffer(), self.nulls(picks), self.data_type))
    }

    fn runs(&self, runs: &[Run]) -> Gathered {
        let slice = |run: &Run| {
            &self.values[run.block as usize][run.start * self.width..][..run.length * self.width]
        };
        let values = join(&runs.iter().map(slice).collect::<Vec<_>>(), self.buffers);
        Ok((self.wrap)(values.into_buffer(), self.nulls.runs(runs)?, self.data_type))
    }
}

pub(super) struct Booleans<'a> {
    values: Vec<&'a BooleanBuffer>,
    nulls: Nulls<'a>,
}

impl<'a> Booleans<'a> {
    pub(super) fn new(arrays: &[&'a dyn Array]) -> Self {
        let values = arrays.iter().map(|&array| array.as_boolean().values()).collect();
        Self { values, nulls: Nulls::new(arrays) }
    }
}

impl Gather for Booleans<'_> {
    fn rows(&self, picks: &[Pick]) -> Gathered {
        let value = |Pick { block, row }| self.values[block as usize].value(row as usize);
        let values = BooleanBuffer::collect_bool(picks.len(), |index| value(picks[index]));
        Ok(Arc::new(BooleanArray::new(values, self.nulls.rows(picks))))
    }
}

pub(super) struct FixedBytes<'a> {
    arrays: Vec<&'a FixedSizeBinaryArray>,
    nulls: Nulls<'a>,
    size: i32,
    buffers: &'a Buffers,
}

impl<'a> FixedBytes<'a> {
    pub(super) fn new(arrays: &[&'a dyn Array], size: i32, buffers: &'a Buffers) -> Self {
        let nulls = Nulls::new(arrays);
        Self {
            arrays: arrays.iter().map(|&it| it.as_fixed_size_binary()).collect(),
            nulls,
            size,
            buffers,
        }
    }
}

impl Gather for FixedBytes<'_> {
    fn rows(&self, picks: &[Pick]) -> Gathered {
        let slices = picks.iter().map(|it| self.arrays[it.block as usize].value(it.row as usize));
        let values = join(&slices.collect::<Vec<_>>(), self.buffers).into_buffer();
        let nulls = self.nulls.rows(picks);
        Ok(Arc::new(FixedSizeBinaryArray::try_new_with_len(self.size, values, nulls, picks.len())?))
    }
}
