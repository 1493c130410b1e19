//! [`Partition`]: the columns that a file gets from the `key=value` folders it lies in.

#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, RecordBatch, RecordBatchOptions, StringArray, UInt32Array, new_null_array,
};
use arrow::compute::kernels::cast_utils::Parser;
use arrow::compute::kernels::zip::zip;
use arrow::compute::{is_null, take};
use arrow::datatypes::{DataType, Date32Type, Field, Schema, SchemaRef};
use arrow::error::ArrowError;
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};

use crate::error::quoted;
use crate::schema::cast_exactly;
use crate::{Error, Result};

/// How Hive, Spark and pyarrow write a null.
const NULL: &str = "__HIVE_DEFAULT_PARTITION__";
/// These are padded so that folders sort. Under any other key a leading zero may be part of a code.
const CALENDAR_WORDS: [&str; 10] =
    ["quarter", "month", "week", "day", "hour", "minute", "second", "mm", "dd", "hh"];

/// Keys, each once and the outermost first, with their values as text.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Partition(Vec<(String, Option<String>)>);

impl Partition {
    /// Reads the folders of `file` below the input's `root`, and the unbroken run of `key=value` folders
    /// that the root ends in. So a glob gives the same columns whether or not a shell expands it.
    pub(super) fn of(root: &str, file: &str) -> Self {
        let mut folders: Vec<&str> = file.split('/').collect();
        folders.pop();
        let depth = root.split('/').filter(|name| !name.is_empty()).count().min(folders.len());
        let above = folders[..depth].iter().rposition(|name| split(name).is_none());
        let mut pairs: Vec<(String, Option<String>)> = Vec::new();
        for (key, value) in folders[above.unwrap_or(0)..].iter().filter_map(|name| split(name)) {
            let key = decode(key);
            pairs.retain(|(outer, _)| *outer != key);
            pairs.push((key, (value != NULL).then(|| decode(value))));
        }
        Self(pairs)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Appends each key that `wanted` has and the block lacks, as a constant column of the wanted type.
    pub(crate) fn add_to(&self, block: RecordBatch, wanted: &Schema) -> Result<RecordBatch> {
        if self.is_empty() {
            return Ok(block);
        }
        let (schema, mut columns, rows) = block.into_parts();
        let mut fields = schema.fields().to_vec();
        for (key, value) in &self.0 {
            if let (None, Some((_, field))) = (schema.fields().find(key), wanted.fields().find(key))
            {
                columns.push(constant(field, value.as_deref(), rows)?);
                fields.push(field.clone());
            }
        }
        let schema = Arc::new(Schema::new_with_metadata(fields, schema.metadata().clone()));
        with_rows(schema, columns, rows)
    }

    /// What to read where each row has its own columns, and may lack those that its folders give.
    pub(crate) fn with_gaps(&self, wanted: &Schema) -> SchemaRef {
        let fields = wanted.fields().iter().map(|field| {
            let is_key = self.0.iter().any(|(key, _)| key == field.name());
            field.as_ref().clone().with_nullable(field.is_nullable() || is_key)
        });
        Arc::new(Schema::new(fields.collect::<Vec<_>>()))
    }

    /// Gives such rows the folders' values.
    pub(crate) fn fill_gaps(&self, block: RecordBatch) -> Result<RecordBatch> {
        let (schema, mut columns, rows) = block.into_parts();
        for (key, value) in &self.0 {
            if let Some((index, field)) = schema.fields().find(key) {
                let (own, given) = (&columns[index], constant(field, value.as_deref(), rows)?);
                let filled = is_null(own).and_then(|gaps| zip(&gaps, &given, own));
                columns[index] = filled.map_err(cannot_add)?;
            }
        }
        with_rows(schema, columns, rows)
    }
}

impl fmt::Display for Partition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0
            .iter()
            .try_for_each(|(key, value)| write!(f, "{key}={}/", value.as_deref().unwrap_or(NULL)))
    }
}

fn with_rows(schema: SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    RecordBatch::try_new_with_options(schema, columns, &options).map_err(cannot_add)
}

fn cannot_add(cause: ArrowError) -> Error {
    Error::arrow("add the folders' columns", cause)
}

/// A column for each key, in the order of first appearance, with a type that fits all of its values.
pub(crate) fn partition_schema(partitions: &[Partition]) -> Schema {
    let mut positions = HashMap::new();
    let mut columns: Vec<(&str, Vec<&str>)> = Vec::new();
    for (key, value) in partitions.iter().flat_map(|partition| &partition.0) {
        let position = *positions.entry(key).or_insert_with(|| {
            columns.push((key, Vec::new()));
            columns.len() - 1
        });
        columns[position].1.extend(value.as_deref());
    }
    let fields = columns
        .iter()
        .map(|(key, values)| Field::new(*key, judge(key, values), values.len() < partitions.len()));
    Schema::new(fields.collect::<Vec<_>>())
}

fn judge(key: &str, values: &[&str]) -> DataType {
    let last_word = key.rsplit(['_', '-', ' ']).next().unwrap_or(key);
    let may_be_padded = CALENDAR_WORDS.iter().any(|word| word.eq_ignore_ascii_case(last_word));
    let is_integer = |text: &&str| {
        text.parse::<i64>().is_ok_and(|number| number.to_string() == *text)
            || may_be_padded && matches!(text.as_bytes(), [b'0', b'0'..=b'9'])
    };
    let is_date = |text: &&str| {
        matches!(text.as_bytes(), [b'0'..=b'9', _, _, _, b'-', _, _, b'-', _, _])
            && Date32Type::parse(text).is_some()
    };
    let is_boolean =
        |text: &&str| text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false");
    match values {
        [] => DataType::Utf8,
        _ if values.iter().all(is_integer) => DataType::Int64,
        _ if values.iter().all(is_date) => DataType::Date32,
        _ if values.iter().all(is_boolean) => DataType::Boolean,
        _ => DataType::Utf8,
    }
}

fn constant(field: &Field, value: Option<&str>, rows: usize) -> Result<ArrayRef> {
    let (name, data_type) = (quoted(field.name()), field.data_type());
    let Some(text) = value else {
        if !field.is_nullable() {
            return Err(Error::failed(format!(
                "its folder gives column {name} a null; make the column nullable in the schema"
            )));
        }
        return Ok(new_null_array(data_type, rows));
    };
    let one = cast_exactly(&StringArray::from(vec![text]), data_type).map_err(|_| {
        Error::failed(format!(
            "its folder gives column {name} the value {}, which does not fit {data_type}; \
             give the column another type in the schema, or rename the folder",
            quoted(text)
        ))
    })?;
    take(&one, &UInt32Array::from_value(0, rows), None)
        .map_err(|cause| Error::arrow(format!("fill column {name}"), cause))
}

fn split(folder: &str) -> Option<(&str, &str)> {
    folder.split_once('=').filter(|(key, _)| !key.is_empty())
}

/// What does not decode to text was not encoded, and stays as it is.
fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8().unwrap_or(text.into()).into_owned()
}
