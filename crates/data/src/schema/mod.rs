//! Schemas: uniting them, bringing batches to them, and sending them as text.

mod codec;
mod conform;
mod storable;
mod unite;

use std::collections::HashSet;

use arrow::datatypes::{DataType, FieldRef};

pub use codec::{decode_schema, encode_schema};
pub(crate) use conform::{cast_exactly, check_widens, conform};
pub(crate) use storable::{storable_field, storable_schema};
pub(crate) use unite::{Leniency, Union};

pub(crate) fn repeated_name<'a>(names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let mut seen = HashSet::new();
    names.into_iter().find(|&name| !seen.insert(name))
}

/// How many values a dictionary with these keys can hold, if it is few enough to matter.
pub(crate) fn key_capacity(key: &DataType) -> Option<usize> {
    match key {
        DataType::Int8 => Some(i8::MAX as usize),
        DataType::UInt8 => Some(u8::MAX.into()),
        DataType::Int16 => Some(i16::MAX as usize),
        DataType::UInt16 => Some(u16::MAX.into()),
        _ => None,
    }
}

/// The item of any kind of list.
pub(crate) fn list_item(data_type: &DataType) -> Option<&FieldRef> {
    use DataType::*;
    match data_type {
        List(item)
        | LargeList(item)
        | ListView(item)
        | LargeListView(item)
        | FixedSizeList(item, _) => Some(item),
        _ => None,
    }
}

/// The same kind of list as `list`, or a plain one, with another item.
pub(crate) fn with_item(list: &DataType, item: FieldRef) -> DataType {
    use DataType::*;
    match list {
        LargeList(_) => LargeList(item),
        ListView(_) => ListView(item),
        LargeListView(_) => LargeListView(item),
        FixedSizeList(_, length) => FixedSizeList(item, *length),
        _ => List(item),
    }
}

/// The key and the value of a map.
pub(crate) fn map_parts(data_type: &DataType) -> Option<(&FieldRef, &FieldRef)> {
    let DataType::Map(entries, _) = data_type else { return None };
    match entries.data_type() {
        DataType::Struct(parts) if parts.len() == 2 => Some((&parts[0], &parts[1])),
        _ => None,
    }
}
