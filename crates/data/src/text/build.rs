//! The second pass over text: arrays of the types that the first pass found.

use std::fmt;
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
use crate::error::quoted;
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
    columns: Builders,
    rows_max: usize,
}

impl<'a> BatchReader<'a> {
    pub(crate) fn new(mut rows: Box<dyn Rows + 'a>, schema: SchemaRef) -> Result<Self> {
        rows.header()?;
        let columns = Builders::new(schema.fields()).map_err(cannot_build)?;
        let rows_max = (BATCH_VALUES / schema.flattened_fields().len().max(1)).clamp(1, BATCH_ROWS);
        Ok(Self { rows, schema, columns, rows_max })
    }

    pub(crate) fn next(&mut self) -> Result<Option<RecordBatch>> {
        let (mut count, mut bytes) = (0, 0);
        while count < self.rows_max
            && bytes < BATCH_TEXT_BYTES
            && let Some(row) = self.rows.next()?
        {
            let pushed = match row.kind() {
                Kind::Array => self.columns.push_cells(row),
                _ => self.columns.push_object(Some(row)),
            };
            (count, bytes) = (count + 1, bytes + row.text().len());
            pushed.map_err(|misfit| self.rows.error(&misfit.to_string()))?;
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

/// A value that its column cannot hold. The builders are of no further use after one.
#[derive(Debug)]
pub(crate) struct Misfit {
    /// From the innermost name to the column's.
    path: Vec<String>,
    problem: String,
}

impl Misfit {
    #[cold]
    fn new(text: Option<&str>, data_type: &DataType) -> Box<Self> {
        let problem = match text {
            Some(text) => format!("holds {}, which does not fit {data_type}", quoted(text)),
            None => "has no value, but is not nullable".to_owned(),
        };
        Box::new(Self { path: Vec::new(), problem })
    }

    fn within(mut self: Box<Self>, name: &str) -> Box<Self> {
        self.path.push(name.to_owned());
        self
    }
}

impl fmt::Display for Misfit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path: Vec<&str> = self.path.iter().rev().map(String::as_str).collect();
        write!(f, "column {} {}", quoted(&path.join(".")), self.problem)
    }
}

type Pushed = Result<(), Box<Misfit>>;

/// The arrays of the columns, or of the members of a struct, as they grow.
pub(crate) struct Builders {
    names: Names,
    /// Each with the number of the last object that had it.
    columns: Vec<(Column, u64)>,
    objects: u64,
    /// Columns can be chosen, but the members of a struct cannot.
    is_struct: bool,
}

impl Builders {
    pub(crate) fn new(fields: &Fields) -> Result<Self, ArrowError> {
        let mut members =
            Self { names: Names::default(), columns: Vec::new(), objects: 0, is_struct: false };
        for field in fields {
            members.names.add(field.name());
            members.columns.push((Column::new(field)?, 0));
        }
        Ok(members)
    }

    fn push_cells(&mut self, row: Value<'_>) -> Pushed {
        let mut cells = self.columns.iter_mut().zip(row.items());
        cells.try_for_each(|((column, _), cell)| column.push(Some(cell)))
    }

    /// Adds `text` to one column. An error shows it as it was `written`.
    #[inline]
    pub(crate) fn push_cell(
        &mut self,
        position: usize,
        text: Option<&str>,
        written: &str,
    ) -> Pushed {
        let (column, _) = &mut self.columns[position];
        let fits = match &mut column.shape {
            _ if text.is_none() && !column.is_nullable => false,
            Shape::Scalar(scalars) => scalars.push(text),
            _ => text.is_none() && column.push_nested(None).is_ok(),
        };
        if fits {
            return Ok(());
        }
        Err(Misfit::new(text.and(Some(written)), &column.data_type)
            .within(self.names.name(position)))
    }

    /// Keys that are not among the columns are passed over. In a struct that is an error, unless they are null.
    pub(crate) fn push_object(&mut self, object: Option<Value<'_>>) -> Pushed {
        self.objects += 1;
        let mut likely = 0;
        for (key, value) in object.into_iter().flat_map(Value::members) {
            let Some(position) = self.names.find(key.text(), likely) else {
                if self.is_struct && value.kind() != Kind::Null {
                    let problem = "is not in the schema".to_owned();
                    return Err(Box::new(Misfit { path: vec![key.text().to_owned()], problem }));
                }
                continue;
            };
            let (column, last_object) = &mut self.columns[position];
            if *last_object == self.objects {
                let problem = "appears twice in one object".to_owned();
                return Err(Box::new(Misfit { path: vec![key.text().to_owned()], problem }));
            }
            column.push_present(Some(value)).map_err(|misfit| misfit.within(key.text()))?;
            (*last_object, likely) = (self.objects, position + 1);
        }
        for (position, (column, last_object)) in self.columns.iter_mut().enumerate() {
            if *last_object != self.objects {
                let pushed =
                    if object.is_some() { column.push_present(None) } else { column.push(None) };
                pushed.map_err(|misfit| misfit.within(self.names.name(position)))?;
            }
        }
        Ok(())
    }

    pub(crate) fn finish(&mut self) -> Result<Vec<ArrayRef>, ArrowError> {
        self.columns.iter_mut().map(|(column, _)| column.finish()).collect()
    }
}

struct Column {
    data_type: DataType,
    is_nullable: bool,
    shape: Shape,
    /// Of a nested column.
    nulls: NullBufferBuilder,
    /// Of a list or a map.
    lengths: Vec<usize>,
}

enum Shape {
    Scalar(Box<dyn Scalars>),
    Struct(Fields, Builders),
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
            DataType::Struct(fields) => Shape::Struct(
                fields.clone(),
                Builders { is_struct: true, ..Builders::new(fields)? },
            ),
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
            is_nullable: field.is_nullable(),
            shape,
            nulls: NullBufferBuilder::new(0),
            lengths: Vec::new(),
        })
    }

    /// Adds a value whose parent is not null, so that a null here is one that counts.
    #[inline]
    fn push_present(&mut self, value: Option<Value<'_>>) -> Pushed {
        if !self.is_nullable && value.is_none_or(|value| value.kind() == Kind::Null) {
            return Err(Misfit::new(None, &self.data_type));
        }
        self.push(value)
    }

    #[inline]
    fn push(&mut self, value: Option<Value<'_>>) -> Pushed {
        let value = value.filter(|value| value.kind() != Kind::Null);
        let Shape::Scalar(scalars) = &mut self.shape else { return self.push_nested(value) };
        if scalars.push(value.map(Value::text)) || value.is_some_and(is_empty_cell) {
            return Ok(());
        }
        Err(Misfit::new(value.map(Value::text), &self.data_type))
    }

    fn push_nested(&mut self, value: Option<Value<'_>>) -> Pushed {
        let value = value.filter(|&value| !is_empty_cell(value));
        let fits = |value: Value<'_>| match (&self.shape, &self.data_type) {
            (_, DataType::FixedSizeList(_, length)) => {
                value.kind() == Kind::Array && Ok(value.items().count()) == usize::try_from(*length)
            }
            (Shape::List(..), _) => value.kind() == Kind::Array,
            _ => value.kind() == Kind::Object,
        };
        if !value.is_none_or(fits) {
            return Err(Misfit::new(value.map(Value::text), &self.data_type));
        }
        self.nulls.append(value.is_some());
        let mut length = 0;
        match (&mut self.shape, &self.data_type) {
            (Shape::Scalar(_), _) => {}
            (Shape::Struct(_, members), _) => return members.push_object(value),
            (Shape::List(_, items), DataType::FixedSizeList(_, length)) if value.is_none() => {
                return (0..*length).try_for_each(|_| items.push(None));
            }
            (Shape::List(_, items), _) => {
                for item in value.into_iter().flat_map(Value::items) {
                    items.push_present(Some(item))?;
                    length += 1;
                }
            }
            (Shape::Map { keys, values, .. }, _) => {
                for (key, value) in value.into_iter().flat_map(Value::members) {
                    keys.push(Some(key))?;
                    values.push_present(Some(value))?;
                    length += 1;
                }
            }
        }
        self.lengths.push(length);
        Ok(())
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

/// It is null in any column that cannot hold empty text.
fn is_empty_cell(value: Value<'_>) -> bool {
    value.kind() == Kind::Cell && value.text().is_empty()
}
