//! Tells what a file holds from its name and its start.

use encoding_rs::Encoding;

use super::file::Layout;
use super::header::find_table;
use super::options::TextOptions;
use super::piece::next_line;
use crate::{Error, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Format {
    Csv,
    Tsv,
    /// Lines or an array: the first character tells.
    Json,
}

impl Format {
    pub(super) fn named(name: &str) -> Option<Self> {
        match name {
            "csv" => Some(Self::Csv),
            "tsv" | "tab" => Some(Self::Tsv),
            "jsonl" | "ndjson" | "json" => Some(Self::Json),
            _ => None,
        }
    }

    pub(super) fn of_url(url: &str) -> Option<Self> {
        let url = url.to_ascii_lowercase();
        let unpacked = [".gz", ".zst", ".zstd"].iter().find_map(|suffix| url.strip_suffix(suffix));
        Self::named(unpacked.unwrap_or(&url).rsplit_once('.')?.1)
    }
}

/// Whether the name says that it is CSV or JSON, compressed or not.
pub(crate) fn has_text_extension(url: &str) -> bool {
    Format::of_url(url).is_some()
}

/// Judges the first bytes of a file, after unpacking.
pub(super) fn refuse_binary(head: &[u8], encoding: Option<&'static Encoding>) -> Result<()> {
    const UNPACK: &str = "unpack it, or compress it with gzip or zstd";
    const EXPORT: &str = "export the table as CSV or Parquet";
    // Left out are the controls that serve as white space, padding, colours and delimiters.
    let controls = head.iter().filter(|byte| matches!(byte, 2..=8 | 14..=25)).count();
    let first_line = &head[..next_line(head, 0).unwrap_or(head.len())];
    let is_wide = encoding.is_some_and(|encoding| !encoding.is_ascii_compatible());
    let (what, remedy) = match head {
        [b'P', b'K', 3, 4, ..] => {
            ("a zip archive or an Excel workbook", "unpack it, or save the sheet as CSV")
        }
        [0xd0, 0xcf, 0x11, 0xe0, ..] => ("an Excel workbook or another Office file", EXPORT),
        [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..] => ("compressed with bzip2", UNPACK),
        [0xfd, b'7', b'z', b'X', b'Z', ..] => ("compressed with xz", UNPACK),
        [0x04, 0x22, 0x4d, 0x18, ..] => ("compressed with LZ4", UNPACK),
        [0x1f, 0x8b, ..] | [0x28, 0xb5, 0x2f, 0xfd, ..] => ("compressed twice", "unpack it once"),
        [b'P', b'A', b'R', b'1', 0x15, ..] => {
            ("Parquet", "leave it uncompressed, and name it .parquet")
        }
        [b'%', b'P', b'D', b'F', b'-', ..] => ("a PDF document", EXPORT),
        [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..] => ("UTF-32", "save it as UTF-8"),
        _ if head.get(257..262) == Some(b"ustar") && head.contains(&0) => {
            ("a tar archive", "unpack it")
        }
        _ if head.starts_with(b"version https://git-lfs") => {
            ("a Git LFS pointer", "run `git lfs pull`")
        }
        _ if !is_wide && (controls > 1 + head.len() / 50 || first_line.contains(&0)) => (
            "binary data, and not Parquet, Arrow, CSV or JSON",
            "convert it, or use a glob that leaves it out",
        ),
        _ => return Ok(()),
    };
    Err(Error::refused(format!("it is {what}; {remedy}")))
}

/// The layout of a file and where its rows start, or `None` if more than `sample` is needed to tell.
pub(super) fn sniff(
    sample: &str,
    is_all: bool,
    format: Option<Format>,
    options: &TextOptions,
) -> Result<Option<(Layout, usize)>> {
    let bytes = sample.as_bytes();
    let mut start = sample.len() - sample.trim_start_matches('\u{feff}').len();
    for _ in 0..options.skip_lines.unwrap_or(0) {
        match next_line(bytes, start) {
            Some(next) if next < bytes.len() => start = next,
            _ => return Ok(is_all.then_some((Layout::Objects, bytes.len()))),
        }
    }
    let content = bytes[start..].trim_ascii_start();
    let may_be_json = format.map_or(options.delimiter.is_none(), |format| format == Format::Json);
    let after_first = content.get(1..).unwrap_or_default().trim_ascii_start();
    let is_json = format == Some(Format::Json)
        || may_be_json
            && matches!(
                (content, after_first),
                ([b'[', ..], [b'{' | b']', ..]) | ([b'{', ..], [b'"' | b'}', ..])
            );
    let starts_as =
        |tag: &[u8]| content.get(..tag.len()).is_some_and(|start| start.eq_ignore_ascii_case(tag));
    match content {
        [] => Ok(is_all.then_some((Layout::Objects, bytes.len()))),
        [b'[', rest @ ..] if is_json => Ok(Some((Layout::Array, bytes.len() - rest.len()))),
        _ if is_json => Ok(Some((Layout::Objects, start))),
        _ if options.format.is_none()
            && (starts_as(b"<!doctype") || starts_as(b"<html") || starts_as(b"<?xml")) =>
        {
            Err(Error::refused(
                "it is HTML or XML; if it came from a failed download, fetch it again",
            ))
        }
        [b'{', b'"', ..] if options.format.is_none() && options.delimiter.is_none() => {
            Err(Error::refused(
                "its name says CSV, but it holds JSON; rename it, or set the text option format=json",
            ))
        }
        _ => {
            // The last line of a sample is incomplete.
            let end =
                if is_all { Some(bytes.len()) } else { memchr::memrchr2(b'\n', b'\r', bytes) };
            let Some(end) = end.filter(|&end| end > start) else { return Ok(None) };
            let end = if is_all || bytes[end] == b'\r' { end } else { end + 1 };
            let table = find_table(&sample[..end], start, is_all, format, options)?;
            Ok(table.map(|(table, start)| (Layout::Table(table), start)))
        }
    }
}
