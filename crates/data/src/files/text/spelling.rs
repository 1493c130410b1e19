//! [`Spelling`]: how a CSV file writes nulls, numbers and dates.

use std::fmt::Write;

use serde::{Deserialize, Serialize};

use super::csv::Cell;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Spelling {
    /// Where every field is quoted, quotes do not set text apart from null.
    pub(super) quotes_all: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) nulls: Option<Vec<String>>,
    pub(super) decimal: Decimal,
    /// Whether the mark that is not the decimal one may group thousands.
    pub(super) has_groups: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) dates: Option<DateOrder>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Decimal {
    #[default]
    Point,
    Comma,
    /// Until the file has been scanned.
    Either,
    /// Nothing in the file shows what `1.234` or `1,234` means.
    Unclear,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum DateOrder {
    DayFirst,
    MonthFirst,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Presence {
    Value,
    /// Text in a text column, and null in any other.
    Word,
    Null,
}

/// The one point or comma of a number.
#[derive(Debug, Clone, Copy)]
pub(super) struct Mark {
    pub(super) is_comma: bool,
    /// Whether it could as well group thousands.
    pub(super) is_ambiguous: bool,
}

impl Mark {
    #[inline]
    pub(super) fn of(text: &str) -> Option<Self> {
        let bytes = text.strip_prefix('-').unwrap_or(text).as_bytes();
        let at = bytes.iter().position(|byte| !byte.is_ascii_digit())?;
        let is_ambiguous = (1..=3).contains(&at)
            && bytes.len() == at + 4
            && bytes[0] != b'0'
            && bytes[at + 1..].iter().all(u8::is_ascii_digit);
        matches!(bytes[at], b'.' | b',')
            .then_some(Self { is_comma: bytes[at] == b',', is_ambiguous })
    }
}

impl Spelling {
    #[inline]
    pub(super) fn presence(&self, cell: Cell<'_>) -> Presence {
        let presence = match (cell.text, &self.nulls) {
            ("", _) => Presence::Null,
            (text, Some(nulls)) if nulls.iter().any(|null| null == text) => return Presence::Null,
            (_, Some(_)) => return Presence::Value,
            (text, None) if text.as_bytes()[0].is_ascii_digit() => return Presence::Value,
            ("NA" | "N/A" | "#N/A" | "<NA>" | "NULL" | "\\N", None) => Presence::Null,
            ("na" | "n/a" | "null" | "Null" | "None" | "NaT", None) => Presence::Word,
            _ => return Presence::Value,
        };
        if cell.is_quoted && !self.quotes_all { Presence::Word } else { presence }
    }

    /// A number or a date as the parsers want it. One that cannot be read here becomes empty text.
    #[inline]
    pub(super) fn standard<'a>(&self, text: &'a str, scratch: &'a mut String) -> &'a str {
        let may_be_date = match text.as_bytes() {
            [_, _, _, _, b'/', ..] => true,
            [_, _, _, _, b'-', ..] => text.len() <= "2024-01-31 09:05".len() && text.contains(':'),
            _ => self.dates.is_some(),
        };
        if may_be_date && self.write_date(text, scratch).is_some() {
            return scratch;
        }
        if self.has_groups && self.write_ungrouped(text, scratch).is_some() {
            return scratch;
        }
        if self.decimal == Decimal::Point {
            return text;
        }
        match (Mark::of(text), self.decimal) {
            (Some(Mark { is_comma: false, .. }), Decimal::Comma)
            | (Some(Mark { is_ambiguous: true, .. }), Decimal::Unclear) => "",
            (Some(Mark { is_comma: true, .. }), _) => {
                scratch.clear();
                scratch.extend(text.chars().map(|next| if next == ',' { '.' } else { next }));
                scratch
            }
            _ => text,
        }
    }

    fn write_ungrouped(&self, text: &str, out: &mut String) -> Option<()> {
        let (mark, grouping) = if self.decimal == Decimal::Comma { (',', '.') } else { ('.', ',') };
        let (whole, fraction) = text.split_once(mark).unzip();
        let mut groups = whole.unwrap_or(text).split([grouping, ' ', '\u{a0}', '\u{202f}', '\'']);
        let first = groups.next()?;
        digits(first.strip_prefix('-').unwrap_or(first), 1, 3)?;
        out.clear();
        out.push_str(first);
        for group in groups {
            out.push_str(digits(group, 3, 3)?);
        }
        out.extend(fraction.into_iter().flat_map(|fraction| [".", fraction]));
        Some(())
    }

    fn write_date(&self, text: &str, out: &mut String) -> Option<()> {
        let (date, time) = text.split_once([' ', 'T']).unzip();
        let mut parts = date.unwrap_or(text).splitn(3, ['/', '.', '-']);
        let (year, month, day) = match (parts.next()?, parts.next()?, parts.next()?) {
            (year, month, day) if year.len() == 4 => (year, month, day),
            (day, month, year) if self.dates? == DateOrder::DayFirst => (year, month, day),
            (month, day, year) => (year, month, day),
        };
        let (year, month, day) = (digits(year, 4, 4)?, digits(month, 1, 2)?, digits(day, 1, 2)?);
        out.clear();
        write!(out, "{year}-{month:0>2}-{day:0>2}").ok()?;
        let Some(time) = time else { return Some(()) };
        let (hour, rest) = time.split_once(':')?;
        let seconds = if rest.len() == 2 { ":00" } else { "" };
        // Arrow would take `PM` for the name of a zone.
        let is_plain = !rest.contains(' ');
        write!(out, "T{:0>2}:{rest}{seconds}", digits(hour, 1, 2)?).ok().filter(|()| is_plain)
    }
}

fn digits(text: &str, least: usize, most: usize) -> Option<&str> {
    let are_digits = text.bytes().all(|byte| byte.is_ascii_digit());
    (are_digits && (least..=most).contains(&text.len())).then_some(text)
}
