//! Paths: making them plain, and writing them inside URLs.

use std::path::{Component, Path, PathBuf};

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

use crate::{Error, Result};

/// What a URL or a glob would read as something other than itself.
const SPECIAL: &AsciiSet =
    &CONTROLS.add(b' ').add(b'%').add(b'#').add(b'?').add(b'*').add(b'[').add(b']');

pub(super) fn percent_encode(path: &str) -> String {
    utf8_percent_encode(path, SPECIAL).to_string()
}

pub(super) fn percent_decode(text: &str) -> Result<String> {
    let decoded = percent_decode_str(text).decode_utf8();
    decoded
        .map(String::from)
        .map_err(|_| Error::refused(format!("{text} does not decode to UTF-8")))
}

/// A URL's scheme, and what follows its `://`.
pub(super) fn split_scheme(text: &str) -> Option<(&str, &str)> {
    text.split_once("://").filter(|(scheme, _)| {
        scheme.starts_with(|first: char| first.is_ascii_alphabetic())
            && scheme.chars().all(|next| next.is_ascii_alphanumeric() || "+-.".contains(next))
    })
}

pub(super) fn segments(path: &str) -> impl Iterator<Item = &str> {
    path.split('/').filter(|name| !matches!(*name, "" | "."))
}

/// An absolute path to the same place, free of `.` and `..`. It keeps symbolic links where it can.
pub(super) fn normalize(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in std::path::absolute(path).as_deref().unwrap_or(path).components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => {
                // The parent of a link is the parent of its target.
                if plain.is_symlink() {
                    plain = plain.canonicalize().unwrap_or(plain);
                }
                plain.pop();
            }
            component => plain.push(component),
        }
    }
    plain
}

/// Follows every link in a path whose end may not exist yet.
pub(super) fn resolve(path: &Path) -> PathBuf {
    /// As many as Linux follows, so that a loop of links ends.
    const LINKS_MAX: usize = 40;
    let mut path = normalize(path);
    for _ in 0..LINKS_MAX {
        let Some(existing) = path.ancestors().find(|ancestor| ancestor.symlink_metadata().is_ok())
        else {
            break;
        };
        let rest = path.strip_prefix(existing).unwrap_or(Path::new(""));
        match (existing.canonicalize(), existing.read_link()) {
            (Ok(real), _) => return normalize(&real.join(rest)),
            (_, Ok(target)) => {
                path = normalize(&existing.with_file_name("").join(target).join(rest))
            }
            _ => break,
        }
    }
    path
}
