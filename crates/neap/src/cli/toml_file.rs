//! Reading a TOML file, with errors that name the line.

use std::{
    fmt::Display,
    fs::File,
    io::Read,
    ops::Range,
    path::{Path, PathBuf},
};

use neap_types::closest;
use serde::de::DeserializeOwned;

use super::Error;

const BYTES_MAX: u64 = 1 << 20;
const EXCERPT_CHARS: usize = 120;

pub(super) struct TomlFile {
    /// As the user typed it.
    path: PathBuf,
    text: String,
}

impl TomlFile {
    /// `kind` names the file in errors, as in "job file".
    pub(super) fn read(path: &Path, kind: &str) -> Result<Self, Error> {
        let refuse = |why: &dyn Display| {
            Error::refused(format!("cannot read the {kind} {}: {why}", path.display()))
        };
        let mut bytes = Vec::new();
        let read =
            File::open(path).and_then(|file| file.take(BYTES_MAX + 1).read_to_end(&mut bytes));
        if read.map_err(|error| refuse(&error))? as u64 > BYTES_MAX {
            return Err(refuse(&"it is larger than the limit of 1 MiB"));
        }
        let text =
            decode(&bytes).ok_or_else(|| refuse(&"it is not UTF-8 text; save it as UTF-8"))?;
        Ok(Self { path: path.to_owned(), text })
    }

    pub(super) fn parse<T: DeserializeOwned>(&self) -> Result<T, Error> {
        toml::from_str(&self.text).map_err(|error| {
            self.error(error.span().unwrap_or(0..0), improve(error.message().trim_end()))
        })
    }

    /// A refusal that quotes the line where `span` starts.
    pub(super) fn error(&self, span: Range<usize>, message: impl Display) -> Error {
        let before = &self.text[..self.text.floor_char_boundary(span.start)];
        let index = before.matches('\n').count();
        let line = self.text.lines().nth(index).unwrap_or_default().trim();
        let excerpt: String = line.chars().take(EXCERPT_CHARS).collect();
        let quote = if excerpt.is_empty() { excerpt } else { format!("\n    {excerpt}") };
        Error::refused(format!("{}, line {}: {message}{quote}", self.path.display(), index + 1))
    }
}

/// Windows editors and shells add a byte order mark, and some save UTF-16.
fn decode(bytes: &[u8]) -> Option<String> {
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16(&rest.as_chunks().0.iter().map(|&pair| unit(pair)).collect::<Vec<_>>())
            .ok()
    };
    match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => String::from_utf8(rest.to_vec()).ok(),
    }
}

/// Turns serde's "unknown field `a`, expected one of `b`, `c`" into a suggestion.
fn improve(message: &str) -> String {
    let Some(rest) = message.strip_prefix("unknown field `") else {
        return message
            .replace("expected f64", "expected a number, with no quotes and no currency")
            .replace(
                "map, expected a sequence",
                "one table, expected a list, such as [[name]] makes",
            );
    };
    let Some((typed, expected)) = rest.rsplit_once("`, expected ") else {
        return message.to_owned();
    };
    let known: Vec<_> = expected.split('`').skip(1).step_by(2).collect();
    match closest(typed, known.iter().copied()) {
        Some(meant) => format!("unknown key `{typed}`: did you mean `{meant}`?"),
        None => format!("unknown key `{typed}`: the keys here are {}", known.join(", ")),
    }
}
