//! [`RowWriter`]: the rows of a batch as lines of text.

use arrow::array::{ArrayRef, LargeStringArray, RecordBatch, new_empty_array};
use arrow::datatypes::{DataType, Schema};
use arrow::error::ArrowError;

use super::render::{Renderer, Style, json_key, write_text};
use crate::error::quoted;
use crate::{Error, Result};

pub(crate) struct RowWriter<'a> {
    schema: &'a Schema,
    /// Each after the bytes that lead up to it.
    columns: Vec<(Vec<u8>, Renderer)>,
    line_start: &'static [u8],
    line_end: &'static [u8],
    /// In CSV, the first column where `""` is null. It keeps a row of nulls from passing for a blank one.
    marked: Option<usize>,
}

impl<'a> RowWriter<'a> {
    pub(crate) fn csv(batch: &'a RecordBatch) -> Result<Self> {
        Self::new(batch, Style::Csv, b"", b"\n")
    }

    pub(crate) fn jsonl(batch: &'a RecordBatch) -> Result<Self> {
        Self::new(batch, Style::Json, b"{", b"}\n")
    }

    fn new(
        batch: &'a RecordBatch,
        style: Style,
        line_start: &'static [u8],
        line_end: &'static [u8],
    ) -> Result<Self> {
        let schema = batch.schema_ref();
        let mut columns = Vec::new();
        for (field, column) in schema.fields().iter().zip(batch.columns()) {
            let mut lead = if columns.is_empty() { Vec::new() } else { vec![b','] };
            if style == Style::Json {
                lead.extend(json_key(field.name()));
            }
            columns.push((
                lead,
                Renderer::new(column, style)
                    .map_err(|cause| cannot_render(field.name(), &cause))?,
            ));
        }
        let marked = schema.fields().iter().position(|field| !can_be_empty(field.data_type()));
        let marked = marked.filter(|_| style == Style::Csv);
        Ok(Self { schema, columns, line_start, line_end, marked })
    }

    pub(crate) fn write(&mut self, row: usize, out: &mut Vec<u8>) -> Result<()> {
        let start = out.len();
        out.extend_from_slice(self.line_start);
        for (position, (lead, column)) in self.columns.iter_mut().enumerate() {
            out.extend_from_slice(lead);
            column
                .write(row, out)
                .map_err(|cause| cannot_render(self.schema.field(position).name(), &cause))?;
        }
        let has_only_commas = out.len() - start + 1 == self.columns.len();
        if has_only_commas && let Some(marked) = self.marked {
            out.splice(start + marked..start + marked, *b"\"\"");
        }
        out.extend_from_slice(self.line_end);
        Ok(())
    }
}

fn can_be_empty(data_type: &DataType) -> bool {
    use DataType::*;
    match data_type {
        Dictionary(_, value) => can_be_empty(value),
        RunEndEncoded(_, values) => can_be_empty(values.data_type()),
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => true,
        other => other.is_string(),
    }
}

fn cannot_render(column: &str, cause: &ArrowError) -> Error {
    Error::failed(format!(
        "column {} cannot be written as text ({cause}); use the format arrow",
        quoted(column)
    ))
}

pub(crate) fn csv_header(schema: &Schema) -> Vec<u8> {
    let mut line = Vec::new();
    for (position, field) in schema.fields().iter().enumerate() {
        write_text(field.name(), Style::Csv, &mut line);
        line.push(if position + 1 == schema.fields().len() { b'\n' } else { b',' });
    }
    line
}

pub(crate) fn csv_can_hold(data_type: &DataType) -> bool {
    Renderer::new(&new_empty_array(data_type), Style::Csv).is_ok()
}

pub(crate) fn json_can_hold(data_type: &DataType) -> bool {
    Renderer::new(&new_empty_array(data_type), Style::Json).is_ok()
}

/// Each value as the text formats spell it, without quotes.
pub(crate) fn to_text(array: &ArrayRef) -> Result<LargeStringArray, ArrowError> {
    let mut renderer = Renderer::new(array, Style::Bare)?;
    let spell = |row| {
        let mut text = Vec::new();
        renderer.write(row, &mut text)?;
        Ok((!renderer.is_null(row)).then(|| String::from_utf8_lossy(&text).into_owned()))
    };
    (0..array.len()).map(spell).collect()
}
