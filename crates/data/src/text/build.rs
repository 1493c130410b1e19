//! The second pass over text: arrays of the types that the first pass found.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, FixedSizeListArray, LargeListArray, MapArray, NullBufferBuilder, RecordBatch,
    RecordBatchOptions, StructArray,
};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, FieldRef, Fields, SchemaRef};
use arrow::error::ArrowError;

use super::row::{Kind, Names, Rows, Value};
use super::scalar::{Scalars, scalars};
use crate::schema::{cast_exactly, list_item, map_parts};
use crate::{Error, Result};

/// A batch ends at whichever comes first: long rows, many rows, or many columns that are mostly missing.
const BATCH_TEXT_BYTES: usize = 1024 * 1024;
const BATCH_ROWS: usize = 8192;
const BATCH_VALUES: usize = 256 * 1024;

/// Turns rows into batches of the schema that a survey of the same rows gave.
pub(crate) struct BatchReader<'a> {
    rows: Box<dyn Rows + 'a>,
    schema: SchemaRef,
    columns: Members,
    rows_max: usize,
}

impl<'a> BatchReader<'a> {
    pub(crate) fn new(mut rows: Box<dyn Rows + 'a>, schema: SchemaRef) -> Result<Self> {
        rows.header()?;
        let columns = Members::new(schema.fields()).map_err(cannot_build)?;
        let rows_max = (BATCH_VALUES / schema.flattened_fields().len().max(1)).clamp(1, BATCH_ROWS);
        Ok(Self { rows, schema, columns, rows_max })
    }

    pub(crate) fn next(&mut self) -> Result<Option<RecordBatch>> {
        let (mut count, mut bytes) = (0, 0);
        while count < self.rows_max
            && bytes < BATCH_TEXT_BYTES
            && let Some(row) = self.rows.next()?
        {
            match row.kind() {
                Kind::Array => self.columns.push_cells(row),
                _ => self.columns.push_object(Some(row)),
            }
            (count, bytes) = (count + 1, bytes + row.text().len());
        }
        if count == 0 {
            return Ok(None);
        }
        let options = RecordBatchOptions::new().with_row_count(Some(count));
        let columns = self.columns.finish().map_err(cannot_build)?;
        RecordBatch::try_new_with_options(self.schema.clone(), columns, &options)
            .map(Some)
            .map_err(cannot_build)
    }
}

fn cannot_build(cause: ArrowError) -> Error {
    Error::arrow("turn the answer into columns", cause)
}

struct Members {
    names: Names,
    /// Each with the number of the last object that had it.
    columns: Vec<(Column, u64)>,
    objects: u64,
}

impl Members {
    fn new(fields: &Fields) -> Result<Self, ArrowError> {
        let mut members = Self { names: Names::default(), columns: Vec::new(), objects: 0 };
        for field in fields {
            members.names.add(field.name());
            members.columns.push((Column::new(field)?, 0));
        }
        Ok(members)
    }

    fn push_cells(&mut self, row: Value<'_>) {
        for ((column, _), cell) in self.columns.iter_mut().zip(row.items()) {
            column.push(Some(cell));
        }
    }

    fn push_object(&mut self, object: Option<Value<'_>>) {
        self.objects += 1;
        if let Some(object) = object {
            let mut likely = 0;
            for (key, value) in object.members() {
                let Some(position) = self.names.find(key.text(), likely) else { continue };
                let (column, last_object) = &mut self.columns[position];
                column.push(Some(value));
                (*last_object, likely) = (self.objects, position + 1);
            }
        }
        for (column, _) in
            self.columns.iter_mut().filter(|(_, last_object)| *last_object != self.objects)
        {
            column.push(None);
        }
    }

    fn finish(&mut self) -> Result<Vec<ArrayRef>, ArrowError> {
        self.columns.iter_mut().map(|(column, _)| column.finish()).collect()
    }
}

struct Column {
    data_type: DataType,
    shape: Shape,
    /// Of a nested column.
    nulls: NullBufferBuilder,
    /// Of a list or a map.
    lengths: Vec<usize>,
}

enum Shape {
    Scalar(Box<dyn Scalars>),
    Struct(Fields, Members),
    List(FieldRef, Box<Column>),
    Map {
        entries: FieldRef,
        is_sorted: bool,
        parts: Fields,
        keys: Box<Column>,
        values: Box<Column>,
    },
}

impl Column {
    fn new(field: &FieldRef) -> Result<Self, ArrowError> {
        let data_type = field.data_type();
        let child = |field| Self::new(field).map(Box::new);
        let shape = match data_type {
            DataType::Struct(fields) => Shape::Struct(fields.clone(), Members::new(fields)?),
            DataType::Map(entries, is_sorted) if let Some((key, value)) = map_parts(data_type) => {
                Shape::Map {
                    entries: entries.clone(),
                    is_sorted: *is_sorted,
                    parts: vec![key.clone(), value.clone()].into(),
                    keys: child(key)?,
                    values: child(value)?,
                }
            }
            _ if let Some(item) = list_item(data_type) => Shape::List(item.clone(), child(item)?),
            _ if let Some(scalars) = scalars(data_type) => Shape::Scalar(scalars),
            _ => return Err(ArrowError::NotYetImplemented(format!("{data_type} in text"))),
        };
        Ok(Self {
            data_type: data_type.clone(),
            shape,
            nulls: NullBufferBuilder::new(0),
            lengths: Vec::new(),
        })
    }

    #[inline]
    fn push(&mut self, value: Option<Value<'_>>) {
        let value = value.filter(|value| value.kind() != Kind::Null);
        match &mut self.shape {
            Shape::Scalar(scalars) => scalars.push(value.map(Value::text)),
            _ => self.push_nested(value),
        }
    }

    fn push_nested(&mut self, value: Option<Value<'_>>) {
        // Only an empty cell can be other than nested here.
        let value = value.filter(|value| matches!(value.kind(), Kind::Array | Kind::Object));
        self.nulls.append(value.is_some());
        match (&mut self.shape, &self.data_type) {
            (Shape::Scalar(_), _) => {}
            (Shape::Struct(_, members), _) => members.push_object(value),
            (Shape::List(_, items), DataType::FixedSizeList(_, length)) if value.is_none() => {
                (0..*length).for_each(|_| items.push(None));
            }
            (Shape::List(_, items), _) => {
                let pushed = value
                    .into_iter()
                    .flat_map(Value::items)
                    .inspect(|&item| items.push(Some(item)));
                self.lengths.push(pushed.count());
            }
            (Shape::Map { keys, values, .. }, _) => {
                let pushed = value.into_iter().flat_map(Value::members).inspect(|&(key, value)| {
                    keys.push(Some(key));
                    values.push(Some(value));
                });
                self.lengths.push(pushed.count());
            }
        }
    }

    fn finish(&mut self) -> Result<ArrayRef, ArrowError> {
        let (nulls, lengths) = (self.nulls.finish(), std::mem::take(&mut self.lengths));
        let array: ArrayRef = match (&mut self.shape, &self.data_type) {
            (Shape::Scalar(scalars), _) => scalars.finish(),
            (Shape::Struct(fields, members), _) => {
                Arc::new(StructArray::try_new(fields.clone(), members.finish()?, nulls)?)
            }
            (Shape::List(item, items), DataType::FixedSizeList(_, length)) => Arc::new(
                FixedSizeListArray::try_new(item.clone(), *length, items.finish()?, nulls)?,
            ),
            (Shape::List(item, items), _) => Arc::new(LargeListArray::try_new(
                item.clone(),
                OffsetBuffer::from_lengths(lengths),
                items.finish()?,
                nulls,
            )?),
            (Shape::Map { entries, is_sorted, parts, keys, values }, _) => {
                let pairs = StructArray::try_new(
                    parts.clone(),
                    vec![keys.finish()?, values.finish()?],
                    None,
                )?;
                Arc::new(MapArray::try_new(
                    entries.clone(),
                    OffsetBuffer::from_lengths(lengths),
                    pairs,
                    nulls,
                    *is_sorted,
                )?)
            }
        };
        if *array.data_type() == self.data_type {
            Ok(array)
        } else {
            cast_exactly(&array, &self.data_type)
        }
    }
}
