//! [`Lines`]: numbered lines of UTF-8 of bounded length.

use std::io::{BufRead, Read};

use crate::error::excerpt;
use crate::{Error, Result};

/// Stops a command that never ends its line, or its quote, from taking all memory.
pub(crate) const RECORD_BYTES_MAX: usize = 64 * 1024 * 1024;

pub(super) struct Lines<R> {
    input: R,
    format: &'static str,
    /// The current record, line ends included.
    pub(super) record: String,
    first_line: u64,
    lines_read: u64,
}

impl<R: BufRead> Lines<R> {
    pub(super) fn new(input: R, format: &'static str) -> Self {
        Self { input, format, record: String::new(), first_line: 0, lines_read: 0 }
    }

    /// Starts a record with the next line, if there is one.
    pub(super) fn start_record(&mut self) -> Result<bool> {
        let mut bytes = std::mem::take(&mut self.record).into_bytes();
        bytes.clear();
        self.first_line = self.lines_read + 1;
        self.record = self.read_line(bytes)?;
        if self.first_line == 1 && self.record.starts_with('\u{feff}') {
            self.record.remove(0);
        }
        Ok(!self.record.is_empty())
    }

    /// Adds the next line to the record, if there is one.
    pub(super) fn continue_record(&mut self) -> Result<bool> {
        let line = self.read_line(Vec::new())?;
        self.record.push_str(&line);
        Ok(!line.is_empty())
    }

    fn read_line(&mut self, mut bytes: Vec<u8>) -> Result<String> {
        let room = RECORD_BYTES_MAX - self.record.len();
        let read = self.input.by_ref().take(room as u64 + 1).read_until(b'\n', &mut bytes);
        read.map_err(|cause| Error::io("read the answer", &cause))?;
        self.lines_read += 1;
        if bytes.len() > room {
            let problem = format!(
                "the row is longer than the limit of {} MiB; end each row, or use the format arrow",
                RECORD_BYTES_MAX >> 20
            );
            return Err(self.error_at(
                self.first_line,
                &problem,
                if self.record.is_empty() { &bytes } else { self.record.as_bytes() },
            ));
        }
        String::from_utf8(bytes).map_err(|error| {
            let start = error.utf8_error().valid_up_to().saturating_sub(20);
            self.error_at(
                self.lines_read,
                "it is not UTF-8; write text as UTF-8",
                &error.as_bytes()[start..],
            )
        })
    }

    /// Where the record ends, without its line end.
    pub(super) fn content_end(&self) -> usize {
        let line = self.record.strip_suffix('\n').unwrap_or(&self.record);
        line.strip_suffix('\r').unwrap_or(line).len()
    }

    pub(super) fn error(&self, problem: &str) -> Error {
        self.error_at(self.first_line, problem, &self.record.as_bytes()[..self.content_end()])
    }

    fn error_at(&self, line: u64, problem: &str, shown: &[u8]) -> Error {
        Error::failed(format!(
            "the answer is not valid {}: line {line} ({}): {problem}",
            self.format,
            excerpt(shown)
        ))
    }
}
