//! CSV and JSON Lines.
//!
//! Both are split into the same [`Rows`]. A first pass, [`survey`], settles the types, and a second,
//! [`BatchReader`], builds the arrays. Arrow's own readers would not do: they cannot tell null from empty
//! text in CSV, they round what does not fit, and they refuse the `NaN` that Python puts in JSON.

mod build;
mod csv;
mod infer;
mod json;
mod lines;
mod number;
mod render;
mod row;
mod scalar;
mod survey;
mod time;
mod write;

pub(crate) use build::BatchReader;
pub(crate) use csv::CsvRows;
pub(crate) use json::JsonRows;
pub(crate) use number::parse_f64;
pub(crate) use row::Rows;
pub(crate) use survey::survey;
pub(crate) use write::{RowWriter, csv_can_hold, csv_header, json_can_hold, to_text};
