//! Splits JSON into rows, and finds where it can be cut. A row is an object, alone or in an outer array.

use memchr::memrchr_iter;

use super::piece::{Ending, Flaw, Piece, count_lines};
use crate::text::{Row, Value, find_any, parse_object};

/// The rows of one piece. A piece of an array starts inside it, before an item.
#[derive(Debug)]
pub(super) struct Objects {
    pub(super) at: usize,
    /// Where the latest row starts.
    pub(super) start: usize,
    is_array: bool,
    place: Place,
    row: Row,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Place {
    Outside,
    BeforeItem,
    AfterItem,
}

impl Objects {
    pub(super) fn new(is_array: bool) -> Self {
        let place = if is_array { Place::BeforeItem } else { Place::Outside };
        Self { at: 0, start: 0, is_array, place, row: Row::default() }
    }

    pub(super) fn row<'a>(&'a self, piece: &'a Piece) -> Value<'a> {
        self.row.root(&piece.text)
    }

    /// Moves to the next row, if the piece has one.
    pub(super) fn advance(&mut self, piece: &Piece) -> Result<bool, Flaw> {
        while let Some(byte) = piece.text.as_bytes().get(self.at) {
            self.place = match (byte, self.place) {
                (b' ' | b'\t' | b'\r' | b'\n', place) => place,
                (b'{', Place::BeforeItem) => return self.parse(piece, Place::AfterItem),
                (b'{', Place::Outside) if !self.is_array => {
                    return self.parse(piece, Place::Outside);
                }
                (b',', Place::AfterItem) => Place::BeforeItem,
                (b']', Place::BeforeItem | Place::AfterItem) => Place::Outside,
                (b'[', Place::Outside) if self.is_array => Place::BeforeItem,
                (_, Place::AfterItem) => return Err(invalid(self.at, "expected a comma or `]`")),
                (_, Place::Outside) if self.is_array => {
                    return Err(invalid(self.at, "text follows the array"));
                }
                _ => {
                    let problem = "expected a JSON object; write each row as one, such as {\"a\": 1}, with no comments";
                    return Err(Flaw::new(self.at, problem));
                }
            };
            self.at += 1;
        }
        match piece.ending {
            Ending::Limit => Err(Flaw::too_long(self.start)),
            Ending::File if self.place != Place::Outside => Err(Flaw::new(
                piece.text.trim_ascii_end().len(),
                "the array is never closed; if the file was cut short, copy it again",
            )),
            _ => Ok(false),
        }
    }

    fn parse(&mut self, piece: &Piece, after: Place) -> Result<bool, Flaw> {
        (self.start, self.place) = (self.at, after);
        self.at = parse_object(&piece.text, self.at, &mut self.row).map_err(|(at, flaw)| {
            // The limit can fall in a string or a word, which then seems flawed from its start.
            let rest = &piece.text.as_bytes()[at..];
            if piece.ending == Ending::Limit
                && (rest.len() < 32 || rest[0] == b'"' && !rest.contains(&b'\n'))
            {
                return Flaw::too_long(self.start);
            }
            // What is missing at the end of a line is noticed only on the next.
            let at = piece.text.as_bytes()[..at].trim_ascii_end().len();
            match count_lines(&piece.text.as_bytes()[self.start..at]) {
                0 => invalid(at, flaw),
                _ => {
                    let line = piece.first_line + count_lines(&piece.text.as_bytes()[..self.start]);
                    invalid(at, format_args!("{flaw}, in the row that starts on line {line}"))
                }
            }
        })?;
        Ok(true)
    }
}

fn invalid(at: usize, problem: impl std::fmt::Display) -> Flaw {
    Flaw::new(at, format_args!("cannot read the JSON: {problem}; correct or remove the row"))
}

/// The last place where a row starts, other than the start of `bytes`.
pub(super) fn last_border(bytes: &[u8], is_array: bool) -> Option<usize> {
    // No string holds a line feed, and only rows follow each other without a comma.
    let is_between_rows = |&at: &usize| {
        bytes.get(at + 1) == Some(&b'{') && bytes[..at].trim_ascii_end().ends_with(b"}")
    };
    if !is_array && let Some(at) = memrchr_iter(b'\n', bytes).find(is_between_rows) {
        return Some(at + 1);
    }
    let (mut at, mut depth, mut border) = (0, 0usize, None);
    while at < bytes.len() {
        match bytes[at] {
            b'{' => {
                border = if depth == 0 && at > 0 { Some(at) } else { border };
                depth += 1;
            }
            b'}' => depth = depth.saturating_sub(1),
            b'"' => loop {
                at = find_any(bytes, at + 1, [b'"', b'\\', b'\n']);
                if bytes.get(at) != Some(&b'\\') {
                    break;
                }
                at += 1;
            },
            _ => {}
        }
        at += 1;
    }
    border
}
