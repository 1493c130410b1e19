//! Gathers dictionary columns, giving each batch a dictionary of about its own size.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, ArrowPrimitiveType, AsArray, DictionaryArray, PrimitiveArray,
    downcast_dictionary_array, downcast_integer,
};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{ArrowDictionaryKeyType, ArrowNativeType, DataType};
use arrow::error::ArrowError;
use arrow::row::{RowConverter, SortField};

use super::{Gather, Gathered, Nulls, Pick, column};
use crate::buffers::Buffers;

/// A dictionary this small goes with every batch as it is, if all blocks have it. That keeps the
/// categories of a column, and their order.
const SHARED_BYTES_MAX: usize = 16 * 1024;

type KeyAt<'a> = Box<dyn Fn(usize) -> usize + 'a>;

pub(super) struct Dictionaries<'a> {
    /// For each block: its keys, and the number of its dictionary.
    blocks: Vec<(KeyAt<'a>, u32)>,
    nulls: Nulls<'a>,
    /// The dictionaries that differ.
    values: Box<dyn Gather + 'a>,
    shared: Option<&'a ArrayRef>,
    data_type: &'a DataType,
}

fn keys(array: &dyn Array) -> KeyAt<'_> {
    downcast_dictionary_array! {
        array => Box::new(|row| array.keys().value(row).as_usize()),
        _ => Box::new(|_| 0)
    }
}

impl<'a> Dictionaries<'a> {
    pub(super) fn new(
        arrays: &[&'a dyn Array],
        data_type: &'a DataType,
        value_type: &'a DataType,
        buffers: &'a Buffers,
    ) -> Self {
        let is_small = |values: &ArrayRef| {
            values.to_data().get_slice_memory_size().is_ok_and(|bytes| bytes <= SHARED_BYTES_MAX)
        };
        let mut distinct: Vec<&ArrayRef> = Vec::new();
        let blocks = arrays.iter().map(|&array| {
            let values = array.as_any_dictionary().values();
            let is_same = |last: &&ArrayRef| {
                Arc::ptr_eq(last, values) || (is_small(values) && *last == values)
            };
            if !distinct.last().is_some_and(is_same) {
                distinct.push(values);
            }
            (keys(array), distinct.len() as u32 - 1)
        });
        let blocks = blocks.collect();
        let shared =
            distinct.first().copied().filter(|values| distinct.len() == 1 && is_small(values));
        let values: Vec<_> = distinct.iter().map(|&values| values.as_ref()).collect();
        Self {
            blocks,
            nulls: Nulls::new(arrays),
            values: column(&values, value_type, buffers),
            shared,
            data_type,
        }
    }

    /// The values that are used, each once and in the order of their dictionaries, and the key of each entry.
    fn compact(&self, entries: &[Option<Pick>]) -> Result<(ArrayRef, Vec<usize>), ArrowError> {
        let mut used: Vec<_> = entries.iter().flatten().copied().collect();
        used.sort_unstable();
        used.dedup();
        let values = self.values.rows(&used)?;
        let converter = RowConverter::new(vec![SortField::new(values.data_type().clone())])?;
        let rows = converter.convert_columns(std::slice::from_ref(&values))?;
        let (mut known, mut unique) = (HashMap::with_capacity(used.len()), Vec::new());
        let new_keys = rows.iter().zip(&used).map(|(value, &entry)| {
            *known.entry(value).or_insert_with(|| {
                unique.push(entry);
                unique.len() - 1
            })
        });
        let new_keys: Vec<_> = new_keys.collect();
        let key = |entry: &Option<Pick>| {
            entry.and_then(|it| used.binary_search(&it).ok()).map_or(0, |it| new_keys[it])
        };
        let values = if unique.len() == used.len() { values } else { self.values.rows(&unique)? };
        Ok((values, entries.iter().map(key).collect()))
    }
}

impl Gather for Dictionaries<'_> {
    fn rows(&self, picks: &[Pick]) -> Gathered {
        let entries = picks.iter().map(|&pick| {
            let (key_at, dictionary) = &self.blocks[pick.block as usize];
            self.nulls
                .is_valid(pick)
                .then(|| Pick { block: *dictionary, row: key_at(pick.row as usize) as u32 })
        });
        let (values, keys) = match self.shared {
            Some(values) => {
                (values.clone(), entries.map(|it| it.map_or(0, |it| it.row as usize)).collect())
            }
            None => self.compact(&entries.collect::<Vec<_>>())?,
        };
        let nulls = self.nulls.rows(picks);
        macro_rules! with_keys {
            ($type:ty) => {
                dictionary::<$type>(&keys, nulls, values)
            };
        }
        let DataType::Dictionary(key, _) = self.data_type else {
            return Err(ArrowError::DictionaryKeyOverflowError);
        };
        downcast_integer! {
            key.as_ref() => (with_keys),
            _ => Err(ArrowError::DictionaryKeyOverflowError),
        }
    }
}

fn dictionary<K: ArrowDictionaryKeyType>(
    keys: &[usize],
    nulls: Option<NullBuffer>,
    values: ArrayRef,
) -> Gathered {
    let keys: Option<Vec<_>> =
        keys.iter().map(|&key| <K as ArrowPrimitiveType>::Native::from_usize(key)).collect();
    let keys = PrimitiveArray::<K>::try_new(
        keys.ok_or(ArrowError::DictionaryKeyOverflowError)?.into(),
        nulls,
    )?;
    Ok(Arc::new(DictionaryArray::try_new(keys, values)?))
}
