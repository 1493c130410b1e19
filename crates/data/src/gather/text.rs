//! Gathers strings and binary values, from any of their layouts into any other.

use std::sync::Arc;

use arrow::array::{
    Array, AsArray, BinaryArray, BinaryViewArray, GenericByteArray, GenericByteViewArray,
    LargeBinaryArray, LargeStringArray, StringArray, StringViewArray, make_view,
};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{
    BinaryType, BinaryViewType, ByteArrayType, ByteViewType, DataType, LargeBinaryType,
    LargeUtf8Type, StringViewType, Utf8Type,
};
use arrow::error::ArrowError;

use super::{Gather, Gathered, Nulls, Pick, join, offsets};
use crate::buffers::Buffers;
use crate::cache::warm;

/// A view holds a value this short itself.
const INLINE_BYTES_MAX: usize = 12;

pub(super) struct Text<'a> {
    blocks: Vec<Block<'a>>,
    nulls: Nulls<'a>,
    wanted: &'a DataType,
    buffers: &'a Buffers,
}

enum Block<'a> {
    Utf8(&'a StringArray),
    LargeUtf8(&'a LargeStringArray),
    Utf8View(&'a StringViewArray),
    Binary(&'a BinaryArray),
    LargeBinary(&'a LargeBinaryArray),
    BinaryView(&'a BinaryViewArray),
}

impl<'a> Block<'a> {
    /// Where strings are wanted, it is a block of strings.
    fn new(array: &'a dyn Array, wanted: &DataType) -> Self {
        match array.data_type() {
            DataType::Utf8 => Self::Utf8(array.as_string()),
            DataType::LargeUtf8 => Self::LargeUtf8(array.as_string()),
            _ if wanted.is_string() => Self::Utf8View(array.as_string_view()),
            DataType::Binary => Self::Binary(array.as_binary()),
            DataType::LargeBinary => Self::LargeBinary(array.as_binary()),
            _ => Self::BinaryView(array.as_binary_view()),
        }
    }

    /// The offsets or the views.
    fn index(&self) -> &'a [u8] {
        match *self {
            Self::Utf8(array) => array.offsets().inner().inner(),
            Self::LargeUtf8(array) => array.offsets().inner().inner(),
            Self::Utf8View(array) => array.views().inner(),
            Self::Binary(array) => array.offsets().inner().inner(),
            Self::LargeBinary(array) => array.offsets().inner().inner(),
            Self::BinaryView(array) => array.views().inner(),
        }
    }

    #[inline]
    fn value(&self, row: usize) -> &'a [u8] {
        match *self {
            Self::Utf8(array) => array.value(row).as_bytes(),
            Self::LargeUtf8(array) => array.value(row).as_bytes(),
            Self::Utf8View(array) => array.value(row).as_bytes(),
            Self::Binary(array) => array.value(row),
            Self::LargeBinary(array) => array.value(row),
            Self::BinaryView(array) => array.value(row),
        }
    }
}

#[allow(unsafe_code)]
impl<'a> Text<'a> {
    pub(super) fn new(
        arrays: &[&'a dyn Array],
        wanted: &'a DataType,
        buffers: &'a Buffers,
    ) -> Self {
        let blocks = arrays.iter().map(|&array| Block::new(array, wanted)).collect();
        Self { blocks, nulls: Nulls::new(arrays), wanted, buffers }
    }

    fn with_offsets<T: ByteArrayType>(
        &self,
        values: &[&[u8]],
        nulls: Option<NullBuffer>,
    ) -> Gathered {
        let offsets = offsets(values.iter().map(|value| value.len()))?;
        let bytes = join(values, self.buffers).into_buffer();
        // SAFETY: the offsets and the nulls were made from these very values, which are whole strings if
        // strings are wanted. Checking UTF-8 again would take longer than the copy.
        Ok(Arc::new(unsafe { GenericByteArray::<T>::new_unchecked(offsets, bytes, nulls) }))
    }

    fn with_views<T: ByteViewType>(&self, values: &[&[u8]], nulls: Option<NullBuffer>) -> Gathered {
        let (mut views, mut long, mut total) = (Vec::with_capacity(values.len()), Vec::new(), 0);
        for &value in values {
            views.push(make_view(value, 0, total as u32));
            if value.len() > INLINE_BYTES_MAX {
                long.push(value);
                total += value.len();
            }
        }
        i32::try_from(total).map_err(|_| ArrowError::OffsetOverflowError(total))?;
        let bytes = vec![join(&long, self.buffers).into_buffer()];
        // SAFETY: as above, for the views.
        Ok(Arc::new(unsafe {
            GenericByteViewArray::<T>::new_unchecked(views.into(), bytes.into(), nulls)
        }))
    }
}

impl Gather for Text<'_> {
    fn warm(&self, picks: usize) {
        warm(self.blocks.iter().map(Block::index), picks);
    }

    fn rows(&self, picks: &[Pick]) -> Gathered {
        let values: Vec<_> =
            picks.iter().map(|it| self.blocks[it.block as usize].value(it.row as usize)).collect();
        let nulls = self.nulls.rows(picks);
        match self.wanted {
            DataType::Utf8 => self.with_offsets::<Utf8Type>(&values, nulls),
            DataType::LargeUtf8 => self.with_offsets::<LargeUtf8Type>(&values, nulls),
            DataType::Utf8View => self.with_views::<StringViewType>(&values, nulls),
            DataType::Binary => self.with_offsets::<BinaryType>(&values, nulls),
            DataType::LargeBinary => self.with_offsets::<LargeBinaryType>(&values, nulls),
            _ => self.with_views::<BinaryViewType>(&values, nulls),
        }
    }
}
