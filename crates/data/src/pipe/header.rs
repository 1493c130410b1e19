//! Notices a CSV answer whose first row of data was taken for its header, as `grep` and `awk` make
//! easy. Each shard would lose a row without a word.

use std::collections::BTreeSet;

use arrow::datatypes::{Schema, SchemaRef};

use crate::error::quoted;
use crate::{Error, Result};

fn names(schema: &Schema) -> BTreeSet<&str> {
    schema.fields().iter().map(|field| field.name().as_str()).collect()
}

fn is_number(name: &str) -> bool {
    name.parse::<f64>().is_ok_and(f64::is_finite)
}

fn missing_header(sign: String) -> Error {
    Error::failed(format!(
        "{sign}, so the first line seems to be data; start every answer with a header line, as \
         `awk 'NR == 1 || ...'` does, or use the format jsonl"
    ))
}

/// An answer as wide as its input, with none of its names and a number among its own, is a row of it.
pub(super) fn check_against_input(answer: &Schema, input: &Schema) -> Result<()> {
    let (ours, theirs) = (names(answer), names(input));
    match ours.iter().find(|name| is_number(name)) {
        Some(name) if ours.len() == theirs.len() && ours.is_disjoint(&theirs) => {
            Err(missing_header(format!(
                "the answer has a column named {} and none of the input's names",
                quoted(name)
            )))
        }
        _ => Ok(()),
    }
}

/// Answers may differ in some columns. They do not differ in all, nor each in a number.
pub(super) fn check_against_each_other(answers: &[SchemaRef]) -> Result<()> {
    let mut headers = answers.iter().map(|schema| names(schema)).filter(|names| !names.is_empty());
    let first = headers.next().unwrap_or_default();
    for other in headers {
        let is_sign = |name: &&&str| is_number(name) || first.is_disjoint(&other);
        let signs =
            first.difference(&other).find(is_sign).zip(other.difference(&first).find(is_sign));
        if let Some((one, another)) = signs {
            let (one, another) = (quoted(one), quoted(another));
            return Err(missing_header(format!(
                "one answer names a column {one} and another {another}"
            )));
        }
    }
    Ok(())
}
