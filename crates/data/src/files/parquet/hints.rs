//! Types that keep more of what the writer meant than the decoder's defaults do, and that it can read.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, TimeUnit};
use arrow::ipc::convert::try_schema_from_ipc_buffer;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use parquet::arrow::ARROW_SCHEMA_META_KEY;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::Type as PhysicalType;

use crate::schema::{map_types, parquet_keeps_dictionary};

pub(super) fn with_better_types(read: &ArrowReaderMetadata) -> Option<ArrowReaderMetadata> {
    let fields = with_written_zones(read).or_else(|| with_spark_microseconds(read));
    let fields =
        map_types(fields.as_ref().unwrap_or(read.schema().fields()), false, &|data_type, _| {
            match data_type {
                DataType::Dictionary(_, value) if !parquet_keeps_dictionary(value) => {
                    Some(*value.clone())
                }
                _ => None,
            }
        });
    let fields = Some(fields).filter(|fields| fields != read.schema().fields())?;
    let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields)));
    ArrowReaderMetadata::try_new(read.metadata().clone(), options).ok()
}

/// pyarrow stores seconds as milliseconds. The decoder then ignores the column's hint, and its zone with it.
fn with_written_zones(read: &ArrowReaderMetadata) -> Option<Fields> {
    let fields = read.schema().fields();
    fields.iter().find(|field| matches!(field.data_type(), DataType::Timestamp(_, Some(_))))?;
    let key_values = read.metadata().file_metadata().key_value_metadata()?;
    let hint = key_values.iter().find(|pair| pair.key == ARROW_SCHEMA_META_KEY)?.value.as_ref()?;
    let written = try_schema_from_ipc_buffer(&STANDARD.decode(hint).ok()?).ok()?;
    let rezoned = |field: &FieldRef| match (
        field.data_type(),
        written.field_with_name(field.name()).map(Field::data_type),
    ) {
        (DataType::Timestamp(unit, Some(_)), Ok(DataType::Timestamp(_, zone @ Some(_)))) => {
            Arc::new(
                field.as_ref().clone().with_data_type(DataType::Timestamp(*unit, zone.clone())),
            )
        }
        _ => field.clone(),
    };
    Some(fields.iter().map(rezoned).collect())
}

/// Spark's `INT96` holds microseconds. As nanoseconds, a date such as 9999-12-31 would wrap around.
fn with_spark_microseconds(read: &ArrowReaderMetadata) -> Option<Fields> {
    let file = read.metadata().file_metadata();
    file.key_value_metadata()?.iter().find(|pair| pair.key.starts_with("org.apache.spark."))?;
    file.schema_descr()
        .columns()
        .iter()
        .find(|leaf| leaf.physical_type() == PhysicalType::INT96)?;
    Some(map_types(read.schema().fields(), false, &|data_type, _| {
        (*data_type == DataType::Timestamp(TimeUnit::Nanosecond, None))
            .then_some(DataType::Timestamp(TimeUnit::Microsecond, None))
    }))
}
