//! The narrowest schema that holds several others. Types do not depend on the order of uniting.

use std::collections::HashMap;
use std::fmt;
use std::mem::discriminant;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef, TimeUnit};

use super::{list_item, map_parts, with_item};
use crate::error::quoted;

/// What becomes of two types that nothing narrower than text holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Leniency {
    /// They conflict.
    Strict,
    /// They become text, which is what they were inferred from.
    Text,
}

/// Unites schemas by column name, in the order the names first appear.
#[derive(Debug)]
pub(crate) struct Union {
    leniency: Leniency,
    columns: Vec<Column>,
    positions: HashMap<String, usize>,
    schemas: usize,
}

#[derive(Debug)]
struct Column {
    field: Field,
    /// The schema that last changed the type.
    origin: String,
    schemas: usize,
}

/// A column with two types that do not unite, and where each was seen.
#[derive(Debug)]
pub(crate) struct Conflict {
    column: String,
    sides: [(DataType, String); 2],
}

impl Conflict {
    pub(crate) fn with_second_origin(mut self, origin: &str) -> Self {
        self.sides[1].1 = origin.to_owned();
        self
    }
}

impl fmt::Display for Conflict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [(first, first_origin), (second, second_origin)] = &self.sides;
        write!(
            f,
            "column {} is {first} in {first_origin} but {second} in {second_origin}",
            quoted(&self.column)
        )
    }
}

impl Union {
    pub(crate) fn new(leniency: Leniency) -> Self {
        Self { leniency, columns: Vec::new(), positions: HashMap::new(), schemas: 0 }
    }

    pub(crate) fn add(&mut self, schema: &Schema, origin: &str) -> Result<(), Box<Conflict>> {
        // An empty answer has no columns and no rows, so it makes nothing nullable.
        self.schemas += usize::from(!schema.fields().is_empty());
        for field in schema.fields() {
            let Some(&position) = self.positions.get(field.name()) else {
                self.positions.insert(field.name().clone(), self.columns.len());
                self.columns.push(Column {
                    field: field.as_ref().clone(),
                    origin: origin.to_owned(),
                    schemas: 1,
                });
                continue;
            };
            let column = &mut self.columns[position];
            let united =
                unite_fields(&column.field, field, self.leniency).ok_or_else(|| Conflict {
                    column: field.name().clone(),
                    sides: [
                        (column.field.data_type().clone(), column.origin.clone()),
                        (field.data_type().clone(), origin.to_owned()),
                    ],
                })?;
            if united.data_type() != column.field.data_type() {
                column.origin = origin.to_owned();
            }
            column.field = united;
            column.schemas += 1;
        }
        Ok(())
    }

    /// Counts a file that has none of the columns, which are therefore null there.
    pub(crate) fn add_rows_without_columns(&mut self) {
        self.schemas += 1;
    }

    pub(crate) fn finish(self) -> SchemaRef {
        let fields = self.columns.into_iter().map(|Column { field, schemas, .. }| {
            if schemas < self.schemas { field.with_nullable(true) } else { field }
        });
        Arc::new(Schema::new(fields.collect::<Fields>()))
    }
}

fn unite_fields(a: &Field, b: &Field, leniency: Leniency) -> Option<Field> {
    let data_type = unite_types(a.data_type(), b.data_type(), leniency)?;
    let (a_is_null, b_is_null) = (a.data_type().is_null(), b.data_type().is_null());
    // A column of nulls says nothing about the others, so it does not take their metadata away.
    let (a_like, b_like) = match (a_is_null, b_is_null) {
        (true, false) => (b, b),
        (false, true) => (a, a),
        _ => (a, b),
    };
    let mut metadata = a_like.metadata().clone();
    metadata.retain(|key, value| b_like.metadata().get(key).is_some_and(|other| other == value));
    // Names differ only for the items of lists and maps, which each writer names in its own way.
    let field = Field::new(
        a.name().min(b.name()),
        data_type,
        a.is_nullable() || b.is_nullable() || a_is_null || b_is_null,
    );
    let is_ordered =
        a_like.dict_is_ordered() == Some(true) && b_like.dict_is_ordered() == Some(true);
    Some(field.with_metadata(metadata).with_dict_is_ordered(is_ordered))
}

pub(super) fn unite_types(a: &DataType, b: &DataType, leniency: Leniency) -> Option<DataType> {
    use DataType::*;
    let united = match (a, b) {
        _ if a == b => Some(a.clone()),
        (Null, other) | (other, Null) => Some(other.clone()),
        (Dictionary(a_key, a_value), Dictionary(b_key, b_value)) => {
            let key = unite_numbers(a_key, b_key).filter(DataType::is_integer).unwrap_or(Int64);
            unite_types(a_value, b_value, leniency)
                .map(|value| Dictionary(Box::new(key), Box::new(value)))
        }
        (Dictionary(_, value), other) => unite_types(value, other, leniency),
        (other, Dictionary(_, value)) => unite_types(other, value, leniency),
        (Struct(a), Struct(b)) => unite_structs(a, b, leniency),
        (Map(..), Map(..)) => unite_maps(a, b, leniency),
        _ if a.is_nested() => unite_lists(a, b, leniency),
        _ if a.is_numeric() && b.is_numeric() => unite_numbers(a, b),
        _ if a.is_string() && b.is_string() => widest([Utf8, Utf8View, LargeUtf8], a, b),
        _ if is_bytes(a) && is_bytes(b) => {
            widest([Binary, BinaryView, LargeBinary], a, b).or(Some(Binary))
        }
        _ => unite_times(a, b),
    };
    united.or_else(|| {
        (leniency == Leniency::Text)
            .then(|| widest([Utf8, Utf8View, LargeUtf8], a, b).unwrap_or(Utf8))
    })
}

fn is_bytes(data_type: &DataType) -> bool {
    use DataType::*;
    matches!(data_type, Binary | BinaryView | LargeBinary | FixedSizeBinary(_))
}

/// The last of `rising` that is one of the two.
fn widest(rising: [DataType; 3], a: &DataType, b: &DataType) -> Option<DataType> {
    rising.into_iter().rfind(|candidate| candidate == a || candidate == b)
}

fn unite_numbers(a: &DataType, b: &DataType) -> Option<DataType> {
    use DataType::*;
    match (a.is_floating(), b.is_floating()) {
        (true, true) => return widest([Float16, Float32, Float64], a, b),
        (true, false) | (false, true) => return Some(Float64),
        (false, false) => {}
    }
    if a.is_integer() && b.is_integer() {
        let holds = |wide: &DataType, narrow: &DataType| match (
            wide.is_signed_integer(),
            narrow.is_signed_integer(),
        ) {
            (true, false) => wide.primitive_width() > narrow.primitive_width(),
            (false, true) => false,
            _ => wide.primitive_width() >= narrow.primitive_width(),
        };
        let mut integers = [UInt8, Int8, UInt16, Int16, UInt32, Int32, UInt64, Int64].into_iter();
        if let Some(integer) = integers.find(|wide| holds(wide, a) && holds(wide, b)) {
            return Some(integer);
        }
    }
    // Every integer counts as 20 digits. Counting each by its width would let the order matter.
    let digits = |data_type: &DataType| match *data_type {
        Decimal32(all, scale)
        | Decimal64(all, scale)
        | Decimal128(all, scale)
        | Decimal256(all, scale) => (i16::from(all) - i16::from(scale), scale),
        _ => (20, 0),
    };
    let ((a_whole, a_scale), (b_whole, b_scale)) = (digits(a), digits(b));
    let scale = a_scale.max(b_scale);
    let precision = u8::try_from(a_whole.max(b_whole) + i16::from(scale)).ok()?;
    let width = a.primitive_width().max(b.primitive_width());
    [
        (9, Decimal32(precision, scale)),
        (18, Decimal64(precision, scale)),
        (38, Decimal128(precision, scale)),
        (76, Decimal256(precision, scale)),
    ]
    .into_iter()
    .find(|(precision_max, decimal)| {
        precision <= *precision_max && decimal.primitive_width() >= width
    })
    .map(|(_, decimal)| decimal)
}

fn unite_times(a: &DataType, b: &DataType) -> Option<DataType> {
    use DataType::*;
    Some(match (a, b) {
        (Timestamp(a, a_zone), Timestamp(b, b_zone)) if a_zone == b_zone => {
            Timestamp(*a.max(b), a_zone.clone())
        }
        (Timestamp(a, Some(_)), Timestamp(b, Some(_))) => Timestamp(*a.max(b), Some("UTC".into())),
        (Date32, Timestamp(unit, None)) | (Timestamp(unit, None), Date32) => Timestamp(*unit, None),
        (Date64, Timestamp(unit, None)) | (Timestamp(unit, None), Date64) => {
            Timestamp(TimeUnit::Millisecond.max(*unit), None)
        }
        (Date32 | Date64, Date32 | Date64) => Date64,
        (Time32(a), Time32(b)) => Time32(*a.max(b)),
        (Time32(a) | Time64(a), Time32(b) | Time64(b)) => Time64(*a.max(b)),
        (Duration(a), Duration(b)) => Duration(*a.max(b)),
        _ => return None,
    })
}

fn unite_structs(a: &Fields, b: &Fields, leniency: Leniency) -> Option<DataType> {
    let mut union = Union::new(leniency);
    for fields in [a, b] {
        union.add(&Schema::new(fields.clone()), "").ok()?;
    }
    Some(DataType::Struct(union.finish().fields().clone()))
}

fn unite_lists(a: &DataType, b: &DataType, leniency: Leniency) -> Option<DataType> {
    use DataType::*;
    let item = Arc::new(unite_fields(list_item(a)?, list_item(b)?, leniency)?);
    Some(match (a, b) {
        (FixedSizeList(_, a), FixedSizeList(_, b)) if a != b => List(item),
        _ if discriminant(a) == discriminant(b) => with_item(a, item),
        (LargeList(_) | LargeListView(_), _) | (_, LargeList(_) | LargeListView(_)) => {
            LargeList(item)
        }
        _ => List(item),
    })
}

fn unite_maps(a: &DataType, b: &DataType, leniency: Leniency) -> Option<DataType> {
    let (DataType::Map(a_entries, a_sorted), DataType::Map(b_entries, b_sorted)) = (a, b) else {
        return None;
    };
    let ((a_key, a_value), (b_key, b_value)) = (map_parts(a)?, map_parts(b)?);
    let parts =
        vec![unite_fields(a_key, b_key, leniency)?, unite_fields(a_value, b_value, leniency)?];
    let entries: FieldRef =
        Arc::new(Field::new_struct(a_entries.name().min(b_entries.name()), parts, false));
    Some(DataType::Map(entries, *a_sorted && *b_sorted))
}
