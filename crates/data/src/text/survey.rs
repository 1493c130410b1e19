//! The first pass over text: the type of every column, judged from every value.

use std::collections::HashSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};

use super::infer::Evidence;
use super::row::{COLUMNS_MAX, Kind, Names, Rows, Value};
use super::scalar::{Scalars, scalars};
use crate::Result;
use crate::error::quoted;
use crate::schema::{key_capacity, list_item, map_parts, storable_field, with_item};

/// Reads all rows. A column keeps its type in `input` if its values fit, and otherwise gets an inferred one.
pub(crate) fn survey(rows: &mut dyn Rows, input: &Schema) -> Result<SchemaRef> {
    let mut columns = Members::new(input.fields().iter().filter_map(storable_field).collect());
    let mut budget = COLUMNS_MAX;
    let header = rows.header()?;
    for name in header.iter().flatten() {
        columns.add(name, &mut budget).map_err(|problem| rows.error(&problem))?;
    }
    while let Some(row) = rows.next()? {
        let observed = match header {
            Some(_) => columns.observe_cells(row, &mut budget),
            None => columns.observe_object(row, &mut budget),
        };
        observed.map_err(|problem| rows.error(&problem))?;
    }
    Ok(Arc::new(Schema::new(columns.finish())))
}

/// What has been seen in files. That of two stretches of rows merges into what one pass over both sees.
pub(crate) struct Survey {
    columns: Members,
    budget: usize,
}

/// What has been seen in one column of a CSV file.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Cells {
    pub(crate) evidence: Evidence,
    pub(crate) values: u64,
    /// Cells such as `None`, which are null among numbers and text otherwise.
    pub(crate) words: u64,
    pub(crate) bytes: u64,
}

impl Default for Cells {
    fn default() -> Self {
        Self { evidence: Evidence::new(None), values: 0, words: 0, bytes: 0 }
    }
}

impl Default for Survey {
    fn default() -> Self {
        Self { columns: Members::new(Fields::empty()), budget: COLUMNS_MAX }
    }
}

impl Survey {
    pub(crate) fn of_cells<'a>(
        rows: u64,
        columns: impl IntoIterator<Item = (&'a str, Cells)>,
    ) -> Result<Self, String> {
        let mut survey = Self::default();
        survey.columns.objects = rows;
        for (name, cells) in columns {
            let position = survey.columns.add(name, &mut survey.budget)?;
            let (column, _) = &mut survey.columns.columns[position];
            (column.evidence, column.scalars) = (cells.evidence, cells.values);
            (column.words, column.bytes) = (cells.words, cells.bytes);
        }
        Ok(survey)
    }

    pub(crate) fn observe(&mut self, object: Value<'_>) -> Result<(), String> {
        self.columns.observe_object(object, &mut self.budget)
    }

    pub(crate) fn merge(&mut self, later: Self) -> Result<(), String> {
        self.columns.merge(later.columns, &mut self.budget)
    }

    /// About how much memory each column takes as an array.
    pub(crate) fn sizes(&self) -> impl Iterator<Item = (&str, u64)> {
        let rows = self.columns.objects;
        self.columns.columns.iter().map(move |(column, _)| (&*column.name, column.size(rows)))
    }

    pub(crate) fn finish(self) -> Fields {
        self.columns.finish()
    }
}

/// The columns of the rows, or the members of the objects in one column.
struct Members {
    input: Fields,
    names: Names,
    /// Each with the number of the last object that had it.
    columns: Vec<(Column, u64)>,
    objects: u64,
}

impl Members {
    fn new(input: Fields) -> Self {
        Self { input, names: Names::default(), columns: Vec::new(), objects: 0 }
    }

    fn add(&mut self, name: &str, budget: &mut usize) -> Result<usize, String> {
        *budget = budget.checked_sub(1).ok_or_else(|| {
            format!("there are more than the limit of {COLUMNS_MAX} different keys; put data in values, not keys")
        })?;
        self.columns.push((Column::new(name, self.input.find(name).map(|(_, field)| field)), 0));
        Ok(self.names.add(name))
    }

    fn observe_cells(&mut self, row: Value<'_>, budget: &mut usize) -> Result<(), String> {
        self.objects += 1;
        self.columns
            .iter_mut()
            .zip(row.items())
            .try_for_each(|((column, _), cell)| column.observe(cell, budget))
    }

    fn observe_object(&mut self, object: Value<'_>, budget: &mut usize) -> Result<(), String> {
        self.objects += 1;
        let mut likely = 0;
        for (key, value) in object.members() {
            let position = match self.names.find(key.text(), likely) {
                Some(position) => position,
                None => self.add(key.text(), budget)?,
            };
            let (column, last_object) = &mut self.columns[position];
            if std::mem::replace(last_object, self.objects) == self.objects {
                return Err(format!(
                    "the key {} appears twice in one object; rename one",
                    quoted(key.text())
                ));
            }
            column.observe(value, budget)?;
            likely = position + 1;
        }
        Ok(())
    }

    fn merge(&mut self, later: Self, budget: &mut usize) -> Result<(), String> {
        self.objects += later.objects;
        for (likely, (column, _)) in later.columns.into_iter().enumerate() {
            let position = match self.names.find(&column.name, likely) {
                Some(position) => position,
                None => self.add(&column.name, budget)?,
            };
            self.columns[position].0.merge(column, budget)?;
        }
        Ok(())
    }

    fn finish(self) -> Fields {
        self.columns.into_iter().map(|(column, _)| column.finish(self.objects)).collect()
    }
}

/// What has been seen in one column, or in one place inside a column.
struct Column {
    name: String,
    input: Option<FieldRef>,
    /// The test of the input's type, until a value fails it.
    fit: Option<Box<dyn Scalars>>,
    evidence: Evidence,
    scalars: u64,
    /// A quoted empty field is empty text in a text column, and null in any other.
    empty_cells: u64,
    /// See [`Cells::words`].
    words: u64,
    /// Of the text of the scalars.
    bytes: u64,
    arrays: u64,
    objects: u64,
    items: Option<Box<Items>>,
    contents: Option<Box<Contents>>,
    /// For a dictionary with narrow keys: their capacity, and hashes of the values until they exceed it.
    distinct: Option<(usize, HashSet<u64>)>,
}

/// What has been seen in arrays.
struct Items {
    column: Column,
    count: u64,
    /// The length of every array, while they all have the same.
    length: Option<usize>,
}

/// What has been seen in objects.
enum Contents {
    Struct(Members),
    Map { keys: Box<Column>, values: Box<Column>, count: u64 },
}

impl Column {
    fn new(name: &str, input: Option<&FieldRef>) -> Self {
        let data_type = input.map(|field| field.data_type());
        let capacity = if let Some(DataType::Dictionary(key, _)) = data_type {
            key_capacity(key)
        } else {
            None
        };
        Self {
            name: name.to_owned(),
            input: input.cloned(),
            fit: data_type.and_then(scalars),
            evidence: Evidence::new(data_type),
            scalars: 0,
            empty_cells: 0,
            words: 0,
            bytes: 0,
            arrays: 0,
            objects: 0,
            items: None,
            contents: None,
            distinct: capacity.map(|capacity| (capacity, HashSet::new())),
        }
    }

    #[inline]
    fn observe(&mut self, value: Value<'_>, budget: &mut usize) -> Result<(), String> {
        match value.kind() {
            Kind::Null => {}
            Kind::Array => self.observe_array(value, budget)?,
            Kind::Object => self.observe_object(value, budget)?,
            kind => self.observe_scalar(kind, value.text()),
        }
        Ok(())
    }

    #[inline]
    fn observe_scalar(&mut self, kind: Kind, text: &str) {
        if let Some((capacity, hashes)) = &mut self.distinct
            && hashes.len() <= *capacity
        {
            hashes.insert(BuildHasherDefault::<DefaultHasher>::default().hash_one(text));
        }
        if text.is_empty() && kind == Kind::Cell {
            self.empty_cells += 1;
            return;
        }
        self.scalars += 1;
        self.bytes += text.len() as u64;
        self.evidence.observe(kind, text);
        if self.fit.as_ref().is_some_and(|fit| !fit.fits(kind, text)) {
            self.fit = None;
        }
    }

    fn observe_array(&mut self, array: Value<'_>, budget: &mut usize) -> Result<(), String> {
        self.arrays += 1;
        let length = array.items().count();
        let items = self.items.get_or_insert_with(|| {
            let input = self.input.as_ref().and_then(|field| list_item(field.data_type()));
            let name = input.map_or(Field::LIST_FIELD_DEFAULT_NAME, |item| item.name());
            Box::new(Items { column: Column::new(name, input), count: 0, length: Some(length) })
        });
        items.count += length as u64;
        items.length = items.length.filter(|&common| common == length);
        array.items().try_for_each(|item| items.column.observe(item, budget))
    }

    fn observe_object(&mut self, object: Value<'_>, budget: &mut usize) -> Result<(), String> {
        self.objects += 1;
        let contents = self.contents.get_or_insert_with(|| {
            let part = |field: &FieldRef| Box::new(Column::new(field.name(), Some(field)));
            Box::new(match self.input.as_ref().map(|field| field.data_type()) {
                Some(DataType::Struct(input)) => Contents::Struct(Members::new(input.clone())),
                Some(input) if let Some((key, value)) = map_parts(input) => {
                    Contents::Map { keys: part(key), values: part(value), count: 0 }
                }
                _ => Contents::Struct(Members::new(Fields::empty())),
            })
        });
        match contents.as_mut() {
            Contents::Struct(members) => members.observe_object(object, budget),
            Contents::Map { keys, values, count } => {
                object.members().try_for_each(|(key, value)| {
                    *count += 1;
                    keys.observe_scalar(Kind::Cell, key.text());
                    values.observe(value, budget)
                })
            }
        }
    }

    /// Only for columns without an input type, which therefore hold no maps.
    fn merge(&mut self, later: Self, budget: &mut usize) -> Result<(), String> {
        self.evidence.merge(later.evidence);
        self.scalars += later.scalars;
        self.words += later.words;
        self.bytes += later.bytes;
        self.arrays += later.arrays;
        self.objects += later.objects;
        if let Some(later) = later.items {
            let items = self.items.get_or_insert_with(|| {
                let column = Column::new(&later.column.name, None);
                Box::new(Items { column, count: 0, length: None })
            });
            items.count += later.count;
            items.column.merge(later.column, budget)?;
        }
        if let Some(Contents::Struct(later)) = later.contents.map(|contents| *contents) {
            let empty = || Box::new(Contents::Struct(Members::new(Fields::empty())));
            if let Contents::Struct(members) = self.contents.get_or_insert_with(empty).as_mut() {
                members.merge(later, budget)?;
            }
        }
        Ok(())
    }

    fn size(&self, places: u64) -> u64 {
        let items = self.items.as_ref().map_or(0, |items| items.column.size(items.count));
        let members = match self.contents.as_deref() {
            Some(Contents::Struct(members)) => {
                members.columns.iter().map(|(member, _)| member.size(places)).sum()
            }
            _ => 0,
        };
        let own = match self.evidence.data_type().primitive_width() {
            Some(width) => places * width as u64,
            None => places * size_of::<i32>() as u64 + self.bytes,
        };
        own + items + members
    }

    /// `places` is how often a value could have been there. The rest were null or missing.
    fn finish(mut self, places: u64) -> Field {
        let data_type = self.data_type();
        let holds_empty_cells =
            scalars(&data_type).is_some_and(|scalars| scalars.fits(Kind::Cell, ""));
        let values = self.scalars
            + self.arrays
            + self.objects
            + if holds_empty_cells { self.empty_cells } else { 0 };
        match self.input {
            Some(input) if *input.data_type() == data_type => {
                input.as_ref().clone().with_nullable(input.is_nullable() || values < places)
            }
            _ => Field::new(self.name, data_type, true),
        }
    }

    fn data_type(&mut self) -> DataType {
        let input = self.input.as_ref().map_or(&DataType::Null, |field| field.data_type());
        match (self.scalars > 0, self.items.take(), self.contents.take()) {
            (false, None, None) if self.words > 0 => DataType::Utf8,
            (false, None, None) => input.clone(),
            (true, None, None) if self.fit.is_none() => self.evidence.data_type(),
            (true, None, None) => match (input, &self.distinct) {
                (DataType::Dictionary(_, value), Some((capacity, hashes)))
                    if hashes.len() > *capacity =>
                {
                    DataType::Dictionary(Box::new(DataType::Int32), value.clone())
                }
                _ => input.clone(),
            },
            (false, Some(items), None) => items.finish(input),
            (false, None, Some(contents)) => contents.finish(input),
            _ => DataType::Utf8,
        }
    }
}

impl Items {
    fn finish(self, input: &DataType) -> DataType {
        let item = Arc::new(self.column.finish(self.count));
        match input {
            DataType::FixedSizeList(_, length) if self.length != usize::try_from(*length).ok() => {
                DataType::List(item)
            }
            _ => with_item(input, item),
        }
    }
}

impl Contents {
    fn finish(self, input: &DataType) -> DataType {
        match (self, input) {
            (Self::Map { keys, values, count }, DataType::Map(entries, is_sorted)) => {
                let mut key = keys.finish(count);
                if key.is_nullable() {
                    key = Field::new(key.name(), DataType::Utf8, false);
                }
                let parts = DataType::Struct(vec![key, values.finish(count)].into());
                DataType::Map(Arc::new(entries.as_ref().clone().with_data_type(parts)), *is_sorted)
            }
            (Self::Struct(members), _) if !members.columns.is_empty() => {
                DataType::Struct(members.finish())
            }
            // Parquet has no struct without members, so the objects stay JSON text.
            _ => DataType::Utf8,
        }
    }
}
