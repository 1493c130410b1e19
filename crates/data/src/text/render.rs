//! [`Renderer`]: the values of one array as text.

use std::fmt::Write as _;

use arrow::array::{Array, ArrayRef, AsArray, downcast_integer_array};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, Float32Type, Float64Type, Int64Type};
use arrow::error::ArrowError;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::time::format_duration;
use crate::schema::{cast_exactly, list_item};

type Result<T> = std::result::Result<T, ArrowError>;
type Render = Box<dyn FnMut(usize, &mut Vec<u8>) -> Result<()>>;

/// What surrounds a value, and so how it is quoted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Style {
    Csv,
    Json,
    /// Nothing does. Nested values are JSON.
    Bare,
}

pub(super) struct Renderer {
    nulls: Option<NullBuffer>,
    style: Style,
    render: Render,
}

impl Renderer {
    pub(super) fn new(array: &ArrayRef, style: Style) -> Result<Self> {
        Ok(Self { nulls: array.logical_nulls(), style, render: render(array, style)? })
    }

    pub(super) fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    #[inline]
    pub(super) fn write(&mut self, row: usize, out: &mut Vec<u8>) -> Result<()> {
        if !self.is_null(row) {
            return (self.render)(row, out);
        }
        if self.style == Style::Json {
            out.extend_from_slice(b"null");
        }
        Ok(())
    }
}

fn render(array: &ArrayRef, style: Style) -> Result<Render> {
    use DataType::*;
    let as_type = |data_type: &DataType| render(&cast_exactly(array, data_type)?, style);
    Ok(match array.data_type() {
        Null => infallible(|_, _| {}),
        Boolean => {
            let values = array.as_boolean().clone();
            infallible(move |row, out| {
                out.extend_from_slice(if values.value(row) { b"true" } else { b"false" })
            })
        }
        Float16 => as_type(&Float32)?,
        Float32 => floats(array.as_primitive::<Float32Type>().values().clone(), style),
        Float64 => floats(array.as_primitive::<Float64Type>().values().clone(), style),
        Utf8 | Utf8View => as_type(&LargeUtf8)?,
        LargeUtf8 => {
            let values = array.as_string::<i64>().clone();
            infallible(move |row, out| write_text(values.value(row), style, out))
        }
        Binary | BinaryView | FixedSizeBinary(_) => as_type(&LargeBinary)?,
        LargeBinary => {
            let values = array.as_binary::<i64>().clone();
            infallible(move |row, out| write_text(&STANDARD.encode(values.value(row)), style, out))
        }
        &Duration(unit) => {
            let counts = cast_exactly(array, &Int64)?.as_primitive::<Int64Type>().clone();
            infallible(move |row, out| {
                write_text(&format_duration(counts.value(row), unit), style, out)
            })
        }
        Decimal32(..) | Decimal64(..) | Decimal128(..) | Decimal256(..) => {
            displayed(array, Style::Bare)?
        }
        Timestamp(..) | Date32 | Date64 | Time32(_) | Time64(_) => displayed(array, style)?,
        Dictionary(_, value) => as_type(value)?,
        RunEndEncoded(_, values) => as_type(values.data_type())?,
        Struct(_) if style != Style::Csv => objects(array)?,
        Map(..) if style != Style::Csv => maps(array)?,
        LargeList(_) if style != Style::Csv => arrays(array)?,
        list if let Some(item) = list_item(list).filter(|_| style != Style::Csv) => {
            as_type(&LargeList(item.as_ref().clone().with_nullable(true).into()))?
        }
        _ => downcast_integer_array!(
            array => {
                let values = array.values().clone();
                infallible(move |row, out| out.extend_from_slice(itoa::Buffer::new().format(values[row]).as_bytes()))
            }
            other => return Err(ArrowError::CastError(format!("{other} has no form in text"))),
        ),
    })
}

fn infallible(mut render: impl FnMut(usize, &mut Vec<u8>) + 'static) -> Render {
    Box::new(move |row, out| {
        render(row, out);
        Ok(())
    })
}

/// JSON has no numbers that are not finite, so there they are strings.
fn floats<T>(values: arrow::buffer::ScalarBuffer<T>, style: Style) -> Render
where
    T: arrow::datatypes::ArrowNativeType + ryu::Float + Into<f64>,
{
    infallible(move |row, out| match values[row].into() {
        value if value.is_finite() => {
            out.extend_from_slice(ryu::Buffer::new().format_finite(values[row]).as_bytes())
        }
        value if value.is_nan() => write_text("NaN", style, out),
        value => write_text(if value > 0.0 { "Infinity" } else { "-Infinity" }, style, out),
    })
}

/// Arrow's own spelling. Its formatter borrows the array, so all values are written out at once.
fn displayed(array: &ArrayRef, style: Style) -> Result<Render> {
    let formatter =
        ArrayFormatter::try_new(array, &FormatOptions::new().with_display_error(false))?;
    let (mut text, mut ends) = (String::new(), vec![0]);
    for row in 0..array.len() {
        if write!(text, "{}", formatter.value(row)).is_err() {
            return Err(ArrowError::CastError(format!(
                "a value of type {} is out of range",
                array.data_type()
            )));
        }
        ends.push(text.len());
    }
    Ok(infallible(move |row, out| write_text(&text[ends[row]..ends[row + 1]], style, out)))
}

fn objects(array: &ArrayRef) -> Result<Render> {
    let array = array.as_struct();
    let members = array.fields().iter().zip(array.columns());
    let members = members
        .map(|(field, member)| Ok((json_key(field.name()), Renderer::new(member, Style::Json)?)));
    let mut members = members.collect::<Result<Vec<_>>>()?;
    Ok(Box::new(move |row, out| {
        write_joined(*b"{}", &mut members, out, |(key, member), out| {
            out.extend_from_slice(key);
            member.write(row, out)
        })
    }))
}

fn maps(array: &ArrayRef) -> Result<Render> {
    let map = array.as_map();
    if map.keys().data_type().is_nested() {
        return Err(ArrowError::CastError("the keys of a JSON object cannot be nested".to_owned()));
    }
    let (start, end) = (map.offsets()[0] as usize, map.offsets()[map.len()] as usize);
    let mut keys = Renderer::new(&map.keys().slice(start, end - start), Style::Bare)?;
    let mut values = Renderer::new(&map.values().slice(start, end - start), Style::Json)?;
    let (offsets, mut key) = (map.offsets().clone(), Vec::new());
    Ok(Box::new(move |row, out| {
        write_joined(
            *b"{}",
            offsets[row] as usize - start..offsets[row + 1] as usize - start,
            out,
            |entry, out| {
                key.clear();
                keys.write(entry, &mut key)?;
                write_text(&String::from_utf8_lossy(&key), Style::Json, out);
                out.push(b':');
                values.write(entry, out)
            },
        )
    }))
}

fn arrays(array: &ArrayRef) -> Result<Render> {
    let list = array.as_list::<i64>();
    // A slice of a list still has all the items of the whole.
    let (start, end) = (list.offsets()[0] as usize, list.offsets()[list.len()] as usize);
    let mut items = Renderer::new(&list.values().slice(start, end - start), Style::Json)?;
    let offsets = list.offsets().clone();
    Ok(Box::new(move |row, out| {
        let range = offsets[row] as usize - start..offsets[row + 1] as usize - start;
        write_joined(*b"[]", range, out, |item, out| items.write(item, out))
    }))
}

fn write_joined<T>(
    [opener, closer]: [u8; 2],
    parts: impl IntoIterator<Item = T>,
    out: &mut Vec<u8>,
    mut write: impl FnMut(T, &mut Vec<u8>) -> Result<()>,
) -> Result<()> {
    out.push(opener);
    for (index, part) in parts.into_iter().enumerate() {
        if index > 0 {
            out.push(b',');
        }
        write(part, out)?;
    }
    out.push(closer);
    Ok(())
}

/// A name as it starts a member of a JSON object.
pub(super) fn json_key(name: &str) -> Vec<u8> {
    let mut key = Vec::new();
    write_text(name, Style::Json, &mut key);
    key.push(b':');
    key
}

pub(super) fn write_text(text: &str, style: Style, out: &mut Vec<u8>) {
    let needs_csv_quotes = || {
        text.is_empty()
            || text.starts_with('\u{feff}')
            || text.bytes().any(|byte| matches!(byte, b',' | b'"' | b'\r' | b'\n'))
    };
    match style {
        Style::Json => {
            serde_json::to_writer(out, text).expect("writing a string to memory cannot fail")
        }
        Style::Csv if needs_csv_quotes() => {
            out.push(b'"');
            out.extend_from_slice(text.replace('"', "\"\"").as_bytes());
            out.push(b'"');
        }
        Style::Csv | Style::Bare => out.extend_from_slice(text.as_bytes()),
    }
}
