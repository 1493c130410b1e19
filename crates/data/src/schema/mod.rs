//! Schemas: uniting them, bringing batches to them, and sending them as text.

mod codec;
mod conform;
mod storable;
mod unite;

use std::collections::HashSet;

use arrow::datatypes::{DataType, FieldRef, Fields, Schema, SchemaRef};

pub use codec::{decode_schema, encode_schema};
pub(crate) use conform::{cast_exactly, check_widens, conform};
pub(crate) use storable::{parquet_keeps_dictionary, storable_field, storable_schema};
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

/// Replaces the types, at any depth, for which `change` gives another. It is told whether a type lies in a
/// list or a map.
pub(crate) fn map_types(
    fields: &[FieldRef],
    is_repeated: bool,
    change: &impl Fn(&DataType, bool) -> Option<DataType>,
) -> Fields {
    let repeated =
        |field: &FieldRef| map_types(std::slice::from_ref(field), true, change)[0].clone();
    let changed = fields.iter().map(|field| {
        let data_type = match field.data_type() {
            DataType::Struct(members) => DataType::Struct(map_types(members, is_repeated, change)),
            DataType::Map(entries, is_sorted) => DataType::Map(repeated(entries), *is_sorted),
            list if let Some(item) = list_item(list) => with_item(list, repeated(item)),
            other => change(other, is_repeated).unwrap_or_else(|| other.clone()),
        };
        field.as_ref().clone().with_data_type(data_type)
    });
    changed.collect()
}

/// Gives 32-bit keys to the dictionaries that a batch of `rows` rows from several blocks could overflow.
pub(crate) fn with_room_for_keys(schema: &Schema, rows: usize) -> SchemaRef {
    let fields = map_types(schema.fields(), false, &|data_type, is_repeated| match data_type {
        DataType::Dictionary(key, value) => key_capacity(key)
            .filter(|&capacity| is_repeated || capacity < rows)
            .map(|_| DataType::Dictionary(Box::new(DataType::Int32), value.clone())),
        _ => None,
    });
    SchemaRef::new(Schema::new_with_metadata(fields, schema.metadata().clone()))
}
