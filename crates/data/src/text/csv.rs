//! Splits CSV into rows. An empty field is null, and `""` is empty text.

use std::io::BufRead;

use super::lines::Lines;
use super::row::{COLUMNS_MAX, Kind, Row, Rows, Value};
use crate::error::quoted;
use crate::schema::repeated_name;
use crate::{Error, Result};

pub(crate) struct CsvRows<R> {
    lines: Lines<R>,
    row: Row,
    columns: usize,
}

impl<R: BufRead> CsvRows<R> {
    pub(crate) fn new(input: R) -> Self {
        Self { lines: Lines::new(input, "csv"), row: Row::default(), columns: 0 }
    }

    /// Splits the next record, and returns its number of fields.
    fn split(&mut self) -> Result<Option<usize>> {
        loop {
            if !self.lines.start_record()? {
                return Ok(None);
            }
            // With one column, a blank line is how a null looks.
            if self.lines.content_end() > 0 || self.columns == 1 {
                break;
            }
        }
        self.row.clear();
        self.row.push(Kind::Array, 0..0);
        let mut end = self.lines.content_end();
        let mut at = 0;
        loop {
            let bytes = self.lines.record.as_bytes();
            if at < end && bytes[at] == b'"' {
                at = self.split_quoted(at + 1)?;
                end = self.lines.content_end();
                if at < end && self.lines.record.as_bytes()[at] != b',' {
                    return Err(self.error(
                        "text follows a closing quote; write a quote inside a field as two quotes",
                    ));
                }
            } else {
                let start = at;
                while at < end && bytes[at] != b',' {
                    at += 1;
                }
                self.row.push(if at == start { Kind::Null } else { Kind::Cell }, start..at);
            }
            let fields = self.row.tokens.len() - 1;
            if fields > COLUMNS_MAX {
                return Err(
                    self.error(&format!("it has more than the limit of {COLUMNS_MAX} columns"))
                );
            }
            if at >= end {
                self.row.close(0, end);
                return Ok(Some(fields));
            }
            at += 1;
        }
    }

    /// Takes the field whose text begins at `start`, and returns the position after its closing quote.
    fn split_quoted(&mut self, start: usize) -> Result<usize> {
        let (mut at, mut has_escapes) = (start, false);
        loop {
            let bytes = self.lines.record.as_bytes();
            let Some(offset) = memchr::memchr(b'"', &bytes[at..]) else {
                at = bytes.len();
                if self.lines.continue_record()? {
                    continue;
                }
                return Err(self
                    .error("a quote is never closed; write a quote inside a field as two quotes"));
            };
            at += offset;
            if bytes.get(at + 1) != Some(&b'"') {
                break;
            }
            (at, has_escapes) = (at + 2, true);
        }
        if has_escapes {
            self.row
                .push_unescaped(Kind::Cell, &self.lines.record[start..at].replace("\"\"", "\""));
        } else {
            self.row.push(Kind::Cell, start..at);
        }
        Ok(at + 1)
    }
}

impl<R: BufRead> Rows for CsvRows<R> {
    fn header(&mut self) -> Result<Option<Vec<String>>> {
        let Some(columns) = self.split()? else { return Ok(Some(Vec::new())) };
        self.columns = columns;
        let names = || self.row.root(&self.lines.record).items().map(Value::text);
        match repeated_name(names()) {
            Some(name) => Err(self.error(&format!(
                "two columns are named {}; start with a header line that gives each its own name",
                quoted(name)
            ))),
            None => Ok(Some(names().map(str::to_owned).collect())),
        }
    }

    fn next(&mut self) -> Result<Option<Value<'_>>> {
        match self.split()? {
            None => Ok(None),
            Some(fields) if fields == self.columns => Ok(Some(self.row.root(&self.lines.record))),
            Some(fields) => Err(self.error(&format!(
                "it has {fields} field{}, but the header has {}; quote fields that hold commas, and print messages to standard error",
                if fields == 1 { "" } else { "s" },
                self.columns
            ))),
        }
    }

    fn error(&self, problem: &str) -> Error {
        self.lines.error(problem)
    }
}
