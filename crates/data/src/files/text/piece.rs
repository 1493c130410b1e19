//! [`Piece`]: whole records of a file, and errors that name a line in them.

use std::fmt::Display;
use std::ops::Range;

use crate::Error;
use crate::error::excerpt;
use crate::text::RECORD_BYTES_MAX;

#[derive(Debug, Default)]
pub(super) struct Piece {
    pub(super) text: String,
    pub(super) first_line: u64,
    /// Where it lies in a file that can be read from the middle.
    pub(super) stored: Range<u64>,
    pub(super) ending: Ending,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Ending {
    /// Another record follows.
    #[default]
    Border,
    File,
    /// No record ended within the limit on its length.
    Limit,
}

/// Something wrong at a position in some text.
#[derive(Debug)]
pub(super) struct Flaw {
    pub(super) at: usize,
    pub(super) problem: String,
}

impl Flaw {
    #[cold]
    pub(super) fn new(at: usize, problem: impl Display) -> Self {
        Self { at, problem: problem.to_string() }
    }

    pub(super) fn too_long(at: usize) -> Self {
        let limit = RECORD_BYTES_MAX >> 20;
        Self::new(
            at,
            format!(
                "the row is longer than the limit of {limit} MiB; look for a quote or bracket that is never closed, or use Parquet"
            ),
        )
    }

    /// "line 3 (`its text`): the problem"
    pub(super) fn describe(&self, text: &str, first_line: u64) -> String {
        const BYTES_BEFORE: usize = 40;
        let (bytes, at) = (text.as_bytes(), self.at.min(text.len()));
        let start = memchr::memrchr2(b'\n', b'\r', &bytes[..at]).map_or(0, |end| end + 1);
        let start = text.floor_char_boundary(start.max(at.saturating_sub(BYTES_BEFORE)));
        let end = memchr::memchr2(b'\n', b'\r', &bytes[at..]).map_or(bytes.len(), |end| at + end);
        let line = first_line + count_lines(&bytes[..at]);
        match &bytes[start..end] {
            [] => format!("line {line}: {}", self.problem),
            shown => format!("line {line} ({}): {}", excerpt(shown), self.problem),
        }
    }
}

impl Piece {
    pub(super) fn error(&self, flaw: &Flaw) -> Error {
        Error::failed(flaw.describe(&self.text, self.first_line))
    }
}

/// Counts line ends: LF, CRLF and CR.
pub(super) fn count_lines(bytes: &[u8]) -> u64 {
    let returns = memchr::memchr_iter(b'\r', bytes).filter(|at| bytes.get(at + 1) != Some(&b'\n'));
    (memchr::memchr_iter(b'\n', bytes).count() + returns.count()) as u64
}

/// Where the line after the one at `at` starts.
pub(super) fn next_line(bytes: &[u8], at: usize) -> Option<usize> {
    let end = at + memchr::memchr2(b'\n', b'\r', &bytes[at..])?;
    Some(end + if bytes[end..].starts_with(b"\r\n") { 2 } else { 1 })
}
