//! Gathers values of one size.

use std::sync::Arc;

use arrow::array::{Array, ArrowPrimitiveType, AsArray, BooleanArray, FixedSizeBinaryArray, PrimitiveArray};
use arrow::buffer::{BooleanBuffer, NullBuffer, ScalarBuffer};
use arrow::datatypes::{DataType, ToByteSlice};

use super::{Gather, Gathered, Nulls, Pick, Run, join};
use crate::buffers::Buffers;

pub(super) struct Primitives<'a, T: ArrowPrimitiveType> {
    values: Vec<&'a [T::Native]>,
    nulls: Nulls<'a>,
    data_type: &'a DataType,
    buffers: &'a Buffers,
}

impl<'a, T: ArrowPrimitiveType> Primitives<'a, T> {
    pub(super) fn new(arrays: &[&'a dyn Array], data_type: &'a DataType, buffers: &'a Buffers) -> Self {
        let values = arrays.iter().map(|&array| &array.as_primitive::<T>().values()[..]).collect();
        Self { values, nulls: Nulls::new(arrays), data_type, buffers }
    }

    fn array(&self, values: ScalarBuffer<T::Native>, nulls: Option<NullBuffer>) -> Gathered {
        Ok(Arc::new(PrimitiveArray::<T>::try_new(values, nulls)?.with_data_type(self.data_type.clone())))
    }
}

impl<T: ArrowPrimitiveType> Gather for Primitives<'_, T> {
    fn rows(&self, picks: &[Pick]) -> Gathered {
        let blocks = &self.values[..];
        let values: Vec<_> = picks.iter().map(|it| blocks[it.block as usize][it.row as usize]).collect();
        self.array(values.into(), self.nulls.rows(picks))
    }

    fn runs(&self, runs: &[Run]) -> Gathered {
        let slice = |run: &Run| self.values[run.block as usize][run.start..][..run.length].to_byte_slice();
        let values = join(&runs.iter().map(slice).collect::<Vec<_>>(), self.buffers);
        self.array(values.into_buffer().into(), self.nulls.runs(runs)?)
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
        Self { arrays: arrays.iter().map(|&it| it.as_fixed_size_binary()).collect(), nulls, size, buffers }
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
