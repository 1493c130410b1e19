//! Brings a batch to a wider schema without changing a value.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, FixedSizeListArray, Float64Array, LargeListArray, MapArray,
    RecordBatch, RecordBatchOptions, StructArray, new_null_array,
};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};
use arrow::error::ArrowError;

use super::unite::{Leniency, unite_types};
use super::{list_item, map_parts};
use crate::error::quoted;
use crate::text::{parse_f64, to_text};
use crate::{Error, Result};

/// Checks that each column of `from` that `to` has widens to its type there.
pub(crate) fn check_widens(from: &Schema, to: &Schema) -> Result<()> {
    let wanted: HashMap<_, _> =
        to.fields().iter().map(|field| (field.name(), field.data_type())).collect();
    for field in from.fields() {
        let (found, Some(&wanted)) = (field.data_type(), wanted.get(field.name())) else {
            continue;
        };
        if !unite_types(wanted, found, Leniency::Text)
            .is_some_and(|united| united.equals_datatype(wanted))
        {
            let name = quoted(field.name());
            return Err(Error::failed(format!(
                "column {name} is {found}, which does not widen to {wanted}; give it a type that holds both, or leave it out"
            )));
        }
    }
    Ok(())
}

/// Matches columns by name. One that the batch lacks is null.
pub(crate) fn conform(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let rows = batch.num_rows();
    let columns = by_name(batch.schema_ref().fields(), batch.columns(), schema.fields()).map(
        |(field, column)| {
            widen_or_fill(column, field, rows).map_err(|cause| {
                Error::failed(format!(
                    "column {} cannot become {} ({cause}); leave it out, or rewrite the files with one type",
                    quoted(field.name()),
                    field.data_type()
                ))
            })
        },
    );
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    RecordBatch::try_new_with_options(schema.clone(), columns.collect::<Result<_>>()?, &options)
        .map_err(|cause| Error::arrow("give the rows the wanted schema", cause))
}

/// Casts, and fails where the usual cast would give a null.
pub(crate) fn cast_exactly(array: &dyn Array, to: &DataType) -> Result<ArrayRef, ArrowError> {
    cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })
}

fn by_name<'a>(
    present: &'a Fields,
    columns: &'a [ArrayRef],
    wanted: &'a Fields,
) -> impl Iterator<Item = (&'a Field, Option<&'a ArrayRef>)> {
    wanted.iter().enumerate().map(|(position, field)| {
        let is_in_place = present.get(position).is_some_and(|found| found.name() == field.name());
        let position = if is_in_place {
            Some(position)
        } else {
            present.find(field.name()).map(|(found, _)| found)
        };
        (field.as_ref(), position.map(|position| &columns[position]))
    })
}

fn widen_or_fill(
    column: Option<&ArrayRef>,
    field: &Field,
    rows: usize,
) -> Result<ArrayRef, ArrowError> {
    column.map_or_else(
        || Ok(new_null_array(field.data_type(), rows)),
        |column| widen(column, field.data_type()),
    )
}

fn widen(array: &ArrayRef, to: &DataType) -> Result<ArrayRef, ArrowError> {
    use DataType::*;
    match (array.data_type(), to) {
        (from, _) if from == to => Ok(array.clone()),
        (Null, _) => Ok(new_null_array(to, array.len())),
        (Dictionary(..), Dictionary(_, value)) => {
            let dictionary = array.as_any_dictionary();
            cast_exactly(&dictionary.with_values(widen(dictionary.values(), value)?), to)
        }
        (Dictionary(_, value), _) => widen(&cast_exactly(array, value)?, to),
        (RunEndEncoded(_, values), _) => widen(&cast_exactly(array, values.data_type())?, to),
        (from, _) if to.is_string() && !from.is_string() => cast_exactly(&to_text(array)?, to),
        (
            Int64 | UInt64 | Decimal32(..) | Decimal64(..) | Decimal128(..) | Decimal256(..),
            Float64,
        ) => to_floats(array),
        (Struct(present), Struct(wanted)) => {
            let array = array.as_struct();
            let members = by_name(present, array.columns(), wanted);
            let members = members.map(|(field, member)| widen_or_fill(member, field, array.len()));
            Ok(Arc::new(StructArray::try_new(
                wanted.clone(),
                members.collect::<Result<_, _>>()?,
                array.nulls().cloned(),
            )?))
        }
        (Map(..), Map(field, is_sorted)) if let Some((key, value)) = map_parts(to) => {
            let map = array.as_map();
            let parts =
                vec![widen(map.keys(), key.data_type())?, widen(map.values(), value.data_type())?];
            let entries =
                StructArray::try_new(vec![key.clone(), value.clone()].into(), parts, None)?;
            Ok(Arc::new(MapArray::try_new(
                field.clone(),
                map.offsets().clone(),
                entries,
                map.nulls().cloned(),
                *is_sorted,
            )?))
        }
        (FixedSizeList(_, present), FixedSizeList(item, length)) if present == length => {
            let list = array.as_fixed_size_list();
            let values = widen(list.values(), item.data_type())?;
            Ok(Arc::new(FixedSizeListArray::try_new(
                item.clone(),
                *length,
                values,
                list.nulls().cloned(),
            )?))
        }
        (from, _) if let (Some(present), Some(item)) = (list_item(from), list_item(to)) => {
            let list = cast_exactly(
                array,
                &LargeList(Arc::new(present.as_ref().clone().with_nullable(true))),
            )?;
            let list = list.as_list::<i64>();
            let values = widen(list.values(), item.data_type())?;
            let list = LargeListArray::try_new(
                item.clone(),
                list.offsets().clone(),
                values,
                list.nulls().cloned(),
            );
            cast_exactly(&list?, to)
        }
        _ => cast_exactly(array, to),
    }
}

/// Goes through text, because a cast would round in silence.
fn to_floats(array: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    let exact = |text: &str| {
        parse_f64(text).ok_or_else(|| ArrowError::CastError(format!("{text} would lose digits")))
    };
    let floats: Result<Float64Array, _> =
        to_text(array)?.iter().map(|text| text.map(exact).transpose()).collect();
    Ok(Arc::new(floats?))
}
