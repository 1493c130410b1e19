//! Splits JSON Lines into rows. Numbers keep their digits, and `NaN` and `Infinity` count as numbers.

use std::io::BufRead;

use super::find::find_any;
use super::lines::Lines;
use super::number::Number;
use super::row::{Kind, Row, Rows, Value};
use crate::{Error, Result};

/// Arrow refuses to read back a schema that is nested about twice as deep.
const DEPTH_MAX: usize = 30;

pub(crate) struct JsonRows<R> {
    lines: Lines<R>,
    row: Row,
}

impl<R: BufRead> JsonRows<R> {
    pub(crate) fn new(input: R) -> Self {
        Self { lines: Lines::new(input, "jsonl"), row: Row::default() }
    }
}

impl<R: BufRead> Rows for JsonRows<R> {
    fn header(&mut self) -> Result<Option<Vec<String>>> {
        Ok(None)
    }

    fn next(&mut self) -> Result<Option<Value<'_>>> {
        while self.lines.start_record()? {
            self.row.clear();
            let mut parser = Parser { line: &self.lines.record, at: 0, row: &mut self.row };
            let problem = match parser.peek() {
                None => continue,
                Some(b'{') => match parser.value(0) {
                    Ok(()) if parser.peek().is_none() => {
                        return Ok(Some(self.row.root(&self.lines.record)));
                    }
                    Ok(()) => format!("text follows the object at byte {}", parser.at + 1),
                    Err(flaw @ Flaw::Expected(_)) => format!("{flaw} at byte {}", parser.at + 1),
                    Err(flaw @ Flaw::TooDeep) => flaw.to_string(),
                },
                Some(_) => "it is not a JSON object".to_owned(),
            };
            return Err(self.error(&format!(
                "{problem}; write one object on each line, and messages to standard error"
            )));
        }
        Ok(None)
    }

    fn error(&self, problem: &str) -> Error {
        self.lines.error(problem)
    }
}

/// Splits the object that starts at `at` into `row`. Returns where it ends, or else where it goes wrong.
pub(crate) fn parse_object(text: &str, at: usize, row: &mut Row) -> Result<usize, (usize, Flaw)> {
    row.clear();
    let mut parser = Parser { line: text, at, row };
    match parser.value(0) {
        Ok(()) => Ok(parser.at),
        Err(flaw) => Err((parser.at, flaw)),
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Flaw {
    #[error("expected {0}")]
    Expected(&'static str),
    #[error("it is nested deeper than the limit of {DEPTH_MAX} levels")]
    TooDeep,
}

struct Parser<'a> {
    line: &'a str,
    at: usize,
    row: &'a mut Row,
}

impl Parser<'_> {
    /// The next byte that is not white space.
    #[inline]
    fn peek(&mut self) -> Option<u8> {
        let bytes = self.line.as_bytes();
        while self.at < bytes.len() {
            match bytes[self.at] {
                b' ' | b'\t' | b'\r' | b'\n' => self.at += 1,
                byte => return Some(byte),
            }
        }
        None
    }

    #[inline]
    fn skip(&mut self, byte: u8) -> bool {
        let is_next = matches!(self.peek(), Some(next) if next == byte);
        self.at += usize::from(is_next);
        is_next
    }

    #[inline]
    fn value(&mut self, depth: usize) -> Result<(), Flaw> {
        match self.peek() {
            Some(b'"') => self.string(Kind::String),
            Some(b'{') => self.container(Kind::Object, b'}', depth),
            Some(b'[') => self.container(Kind::Array, b']', depth),
            _ => self.word(),
        }
    }

    fn container(&mut self, kind: Kind, closer: u8, depth: usize) -> Result<(), Flaw> {
        if depth > DEPTH_MAX {
            return Err(Flaw::TooDeep);
        }
        let index = self.row.tokens.len();
        self.row.push(kind, self.at..self.at);
        self.at += 1;
        let mut is_closed = self.skip(closer);
        while !is_closed {
            if kind == Kind::Object {
                if self.peek() != Some(b'"') {
                    return Err(Flaw::Expected("a key in double quotes"));
                }
                self.string(Kind::Cell)?;
                if !self.skip(b':') {
                    return Err(Flaw::Expected("a colon"));
                }
            }
            self.value(depth + 1)?;
            if !self.skip(b',') {
                is_closed = self.skip(closer);
                if !is_closed {
                    return Err(Flaw::Expected("a comma or a closing bracket"));
                }
            }
        }
        self.row.close(index, self.at);
        Ok(())
    }

    #[inline]
    fn string(&mut self, kind: Kind) -> Result<(), Flaw> {
        let (bytes, start) = (self.line.as_bytes(), self.at);
        let (mut end, mut has_escapes) = (start + 1, false);
        loop {
            end = find_any(bytes, end, [b'"', b'\\', b'\n']);
            match bytes.get(end) {
                Some(b'"') => break,
                Some(b'\\') => (end, has_escapes) = (end + 2, true),
                _ => return Err(Flaw::Expected("a string that ends on its line")),
            }
        }
        if has_escapes {
            let text = serde_json::from_str::<String>(&self.line[start..=end]);
            self.row.push_unescaped(
                kind,
                &text.map_err(|_| Flaw::Expected("a string with valid escapes"))?,
            );
        } else {
            self.row.push(kind, start + 1..end);
        }
        self.at = end + 1;
        Ok(())
    }

    #[inline]
    fn word(&mut self) -> Result<(), Flaw> {
        let (bytes, start) = (self.line.as_bytes(), self.at);
        let mut end = start;
        while end < bytes.len()
            && matches!(bytes[end], b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'Z' | b'+' | b'-' | b'.')
        {
            end += 1;
        }
        let kind = match &self.line[start..end] {
            word if Number::parse(word).is_some() => Kind::Number,
            "null" => Kind::Null,
            "true" | "false" => Kind::Boolean,
            "NaN" | "Infinity" | "-Infinity" => Kind::Number,
            _ => return Err(Flaw::Expected("a value")),
        };
        self.row.push(kind, start..end);
        self.at = end;
        Ok(())
    }
}
