//! The types that Parquet holds in a way that other programs read correctly.

use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef, IntervalUnit, Schema, SchemaRef, TimeUnit};

use super::{list_item, repeated_name, with_item};
use crate::error::quoted;
use crate::{Error, Result};

/// The schema as it will be stored. It has no metadata: a claim such as pandas' index range holds for
/// one part at most.
pub(crate) fn storable_schema(schema: &Schema) -> Result<SchemaRef> {
    if let Some(name) = repeated_name(schema.fields().iter().map(|field| field.name().as_str())) {
        return Err(Error::failed(format!("two columns are named {}; rename one", quoted(name))));
    }
    let fields = schema.fields().iter().map(|field| {
        storable_field(field).ok_or_else(|| {
            let (name, data_type) = (quoted(field.name()), field.data_type());
            Error::failed(format!(
                "column {name} has type {data_type}, which Parquet cannot hold; cast or drop it"
            ))
        })
    });
    Ok(Arc::new(Schema::new(fields.collect::<Result<Vec<_>>>()?)))
}

pub(crate) fn storable_field(field: &FieldRef) -> Option<FieldRef> {
    let data_type = storable_type(field.data_type())?;
    let is_nullable = field.is_nullable() || data_type.is_null();
    // The writer lists a dictionary's values as they first appear, so their order means nothing any more.
    let field = field.as_ref().clone().with_dict_is_ordered(false);
    Some(Arc::new(field.with_data_type(data_type).with_nullable(is_nullable)))
}

/// Whether a dictionary of such values is written and read as one.
pub(crate) fn parquet_keeps_dictionary(value: &DataType) -> bool {
    use DataType::*;
    value.is_integer()
        || matches!(value, Utf8 | LargeUtf8 | Binary | LargeBinary | Float32 | Float64)
}

fn storable_type(data_type: &DataType) -> Option<DataType> {
    use DataType::*;
    Some(match data_type {
        // Parquet has none of these three, and other programs would see bare integers.
        Timestamp(TimeUnit::Second, zone) => Timestamp(TimeUnit::Millisecond, zone.clone()),
        Time32(TimeUnit::Second) => Time32(TimeUnit::Millisecond),
        Date64 => Date32,
        Dictionary(key, value) => match storable_type(value)? {
            value if parquet_keeps_dictionary(&value) => Dictionary(key.clone(), Box::new(value)),
            value => value,
        },
        RunEndEncoded(_, values) => storable_type(values.data_type())?,
        Struct(fields)
            if !fields.is_empty()
                && repeated_name(fields.iter().map(|f| f.name().as_str())).is_none() =>
        {
            Struct(fields.iter().map(storable_field).collect::<Option<_>>()?)
        }
        Map(entries, sorted) => Map(storable_field(entries)?, *sorted),
        Struct(_) | Union(..) | Interval(IntervalUnit::MonthDayNano) => return None,
        other => match list_item(other) {
            Some(item) => with_item(other, storable_field(item)?),
            None => other.clone(),
        },
    })
}
