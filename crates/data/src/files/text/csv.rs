//! Splits delimited text into records, and finds where it can be cut.

use memchr::{memchr, memrchr2};
use serde::{Deserialize, Serialize};

use super::piece::{Ending, Flaw, Piece};
use super::spelling::{Decimal, Spelling};
use crate::text::{COLUMNS_MAX, find_any};

const QUOTE_REMEDY: &str =
    "write a quote inside a field as two quotes, or set the text option quotes=false";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Dialect {
    pub(super) delimiter: u8,
    /// Whether a quote at the start of a field opens it. Anywhere else it is a plain character.
    pub(super) quotes: bool,
    pub(super) trim: bool,
}

/// All that it takes to read the rows of a CSV file.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Table {
    pub(super) dialect: Dialect,
    pub(super) spelling: Spelling,
    /// One for each field that a row may have.
    pub(super) names: Vec<String>,
    /// How many fields a row must have. The rest have no name in the header.
    pub(super) required: usize,
    /// The columns of two-letter codes, where `NA` is one of them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) codes: Vec<usize>,
    /// The columns that have a decimal mark of their own, in a file that uses both.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) marks: Vec<(usize, Decimal)>,
    pub(super) skips_totals: bool,
}

/// The fields of one record. Its memory is reused for the next.
#[derive(Debug, Default)]
pub(super) struct Record {
    pub(super) start: usize,
    fields: Vec<Field>,
    unescaped: String,
}

#[derive(Debug, Clone, Copy)]
struct Field {
    start: usize,
    end: usize,
    is_quoted: bool,
    /// Whether it lies in [`Record::unescaped`].
    is_unescaped: bool,
}

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Cell<'a> {
    pub(super) text: &'a str,
    pub(super) is_quoted: bool,
}

impl Record {
    pub(super) fn len(&self) -> usize {
        self.fields.len()
    }

    /// One past the last is empty.
    #[inline]
    pub(super) fn cell<'a>(&'a self, text: &'a str, position: usize) -> Cell<'a> {
        self.fields.get(position).map_or_else(Cell::default, |field| {
            let source = if field.is_unescaped { &self.unescaped } else { text };
            Cell { text: &source[field.start..field.end], is_quoted: field.is_quoted }
        })
    }

    #[inline]
    pub(super) fn cells<'a>(&'a self, text: &'a str) -> impl Iterator<Item = Cell<'a>> {
        (0..self.len()).map(move |position| self.cell(text, position))
    }

    /// Whether it is labelled as a spreadsheet's row of totals.
    #[inline]
    pub(super) fn is_total(&self, text: &str) -> bool {
        let label = self.cell(text, 0).text.trim_end_matches(':');
        self.len() > 1
            && ["total", "totals", "grand total"]
                .iter()
                .any(|total| label.eq_ignore_ascii_case(total))
    }

    /// Splits the record that starts at `at`, and returns where the next does.
    #[inline]
    pub(super) fn split(
        &mut self,
        dialect: Dialect,
        text: &str,
        mut at: usize,
    ) -> Result<usize, Flaw> {
        let (bytes, delimiter) = (text.as_bytes(), dialect.delimiter);
        self.start = at;
        self.fields.clear();
        self.unescaped.clear();
        loop {
            let first = dialect.skip_spaces(bytes, at);
            if dialect.quotes && bytes.get(first) == Some(&b'"') {
                at = dialect.skip_spaces(bytes, self.split_quoted(text, first)?);
            } else {
                let start = if dialect.trim { first } else { at };
                at = find_any(bytes, first, [delimiter, b'\n', b'\r']);
                let mut end = at;
                while dialect.trim && end > start && bytes[end - 1] == b' ' {
                    end -= 1;
                }
                self.fields.push(Field { start, end, is_quoted: false, is_unescaped: false });
            }
            match bytes.get(at) {
                Some(&byte) if byte == delimiter && self.fields.len() < COLUMNS_MAX => at += 1,
                Some(b'\r') if bytes.get(at + 1) == Some(&b'\n') => return Ok(at + 2),
                Some(b'\n' | b'\r') => return Ok(at + 1),
                None => return Ok(at),
                Some(&byte) if byte == delimiter => {
                    let problem = format!("it has more than the limit of {COLUMNS_MAX} columns");
                    return Err(Flaw::new(self.start, problem));
                }
                Some(_) => {
                    let problem =
                        format!("text follows the quote that ends a field; {QUOTE_REMEDY}");
                    return Err(Flaw::new(first, problem));
                }
            }
        }
    }

    /// Returns the position after the closing quote.
    fn split_quoted(&mut self, text: &str, opening: usize) -> Result<usize, Flaw> {
        let Some((end, has_escapes)) = closing_quote(text.as_bytes(), opening) else {
            return Err(Flaw::new(opening, format!("a quote is never closed; {QUOTE_REMEDY}")));
        };
        let mut field =
            Field { start: opening + 1, end, is_quoted: true, is_unescaped: has_escapes };
        if has_escapes {
            field.start = self.unescaped.len();
            self.unescaped.extend(text[opening + 1..end].split_inclusive('"').step_by(2));
            field.end = self.unescaped.len();
        }
        self.fields.push(field);
        Ok(end + 1)
    }
}

/// Also says whether there are doubled quotes before it.
#[inline]
fn closing_quote(bytes: &[u8], opening: usize) -> Option<(usize, bool)> {
    let (mut at, mut has_escapes) = (opening + 1, false);
    loop {
        at = find_any(bytes, at, [b'"'; 3]);
        match bytes.get(at..)? {
            [] => return None,
            [_, b'"', ..] => (at, has_escapes) = (at + 2, true),
            _ => return Some((at, has_escapes)),
        }
    }
}

impl Dialect {
    #[inline]
    fn skip_spaces(self, bytes: &[u8], mut at: usize) -> usize {
        while bytes.get(at) == Some(&b' ') && self.delimiter != b' ' {
            at += 1;
        }
        at
    }

    /// The last place where a record starts, in text that starts with one and goes on after `bytes`.
    pub(super) fn last_border(self, bytes: &[u8]) -> Option<usize> {
        // Its LF may follow.
        let bytes = bytes.strip_suffix(b"\r").unwrap_or(bytes);
        let (mut at, mut border) = (0, None);
        loop {
            let quote = match bytes[at..] {
                _ if !self.quotes => None,
                [byte, b'"', ..] if byte == self.delimiter => {
                    let Some((closing, _)) = closing_quote(bytes, at + 1) else { return border };
                    at = closing + 1;
                    continue;
                }
                _ => memchr(b'"', &bytes[at..]).map(|offset| at + offset),
            };
            let outside = &bytes[at..quote.unwrap_or(bytes.len())];
            border = memrchr2(b'\n', b'\r', outside).map(|end| at + end + 1).or(border);
            let Some(quote) = quote else { return border };
            let before =
                bytes[..quote].iter().rfind(|&&byte| byte != b' ' || byte == self.delimiter);
            at = if before.is_none_or(|byte| [self.delimiter, b'\n', b'\r'].contains(byte)) {
                let Some((closing, _)) = closing_quote(bytes, quote) else { return border };
                closing + 1
            } else {
                quote + 1
            };
        }
    }
}

impl Table {
    /// Splits the next row that is not blank into `record`, if the piece has one.
    #[inline]
    pub(super) fn next_row(
        &self,
        piece: &Piece,
        at: &mut usize,
        record: &mut Record,
    ) -> Result<bool, Flaw> {
        if piece.ending == Ending::Limit {
            return Err(Flaw::too_long(0));
        }
        while *at < piece.text.len() {
            *at = record.split(self.dialect, &piece.text, *at)?;
            // A lone `""` is how a table of one column writes a row without a value.
            let ignores_quotes = self.spelling.quotes_all && self.names.len() > 1;
            let is_blank = |cell: Cell<'_>| {
                cell.text.bytes().all(|byte| matches!(byte, b' ' | b'\t' | 0x1a))
                    && (!cell.is_quoted || ignores_quotes)
            };
            if record.cells(&piece.text).all(is_blank)
                || (self.skips_totals && record.is_total(&piece.text))
            {
                continue;
            }
            if !(self.required..=self.names.len()).contains(&record.len()) {
                return Err(self.wrong_width(record));
            }
            return Ok(true);
        }
        Ok(false)
    }

    #[cold]
    fn wrong_width(&self, record: &Record) -> Flaw {
        let (found, delimiter) =
            (record.len(), char::from(self.dialect.delimiter).escape_default());
        let (expected, remedy) = if found < self.required {
            (self.required, "complete or remove the row".to_owned())
        } else {
            (self.names.len(), format!("quote the fields that hold `{delimiter}`"))
        };
        let plural = if found == 1 { "" } else { "s" };
        Flaw::new(
            record.start,
            format!(
                "it has {found} field{plural}, but the table has {expected}; {remedy}, or if the header was misread, set the text option delimiter or skip_lines"
            ),
        )
    }
}
