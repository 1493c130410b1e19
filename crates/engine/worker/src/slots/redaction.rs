//! Keeps secrets' values out of logs and outcomes. The main type is [`Secrets`].

use std::os::unix::ffi::OsStrExt;

use aho_corasick::{AhoCorasick, BuildError, MatchKind};
use neap_protocol::Environment;

const MASK: &[u8] = b"***";

pub(super) struct Secrets {
    spellings: Vec<Vec<u8>>,
    finder: Option<AhoCorasick>,
}

impl Secrets {
    pub(super) fn new(secrets: &Environment) -> Result<Self, BuildError> {
        let values = secrets.0.iter().map(|(_, value)| value.as_bytes());
        // Shells drop a final line break, and error messages escape what they quote.
        let spellings = values.flat_map(|value| {
            let quoted = format!("{:?}", String::from_utf8_lossy(value));
            [value, value.trim_ascii(), &quoted.as_bytes()[1..quoted.len() - 1]].map(Vec::from)
        });
        let spellings: Vec<_> = spellings.filter(|it| !it.is_empty()).collect();
        let build =
            || AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(&spellings);
        let finder = (!spellings.is_empty()).then(build).transpose()?;
        Ok(Self { spellings, finder })
    }

    pub(super) fn mask(&self, text: &str) -> String {
        String::from_utf8_lossy(&self.take_masked(&mut text.into(), true)).into_owned()
    }

    /// Takes a stream's next bytes out of `pending`. Unless they are its last, an end that could be the
    /// start of a secret stays behind.
    pub(super) fn take_masked(&self, pending: &mut Vec<u8>, is_last: bool) -> Vec<u8> {
        let Some(finder) = &self.finder else { return std::mem::take(pending) };
        let earliest = pending.len().saturating_sub(finder.max_pattern_len());
        let first_doubt = |from: usize| {
            let mut places = from.max(earliest)..pending.len();
            let doubt = places.find(|&place| !is_last && self.could_begin(&pending[place..]));
            doubt.unwrap_or(pending.len())
        };
        let (mut masked, mut done, mut doubt) = (Vec::new(), 0, first_doubt(0));
        for found in finder.find_iter(&*pending) {
            if found.start() >= doubt {
                break;
            }
            masked.extend_from_slice(&pending[done..found.start()]);
            masked.extend_from_slice(MASK);
            done = found.end();
            if done > doubt {
                doubt = first_doubt(done);
            }
        }
        masked.extend_from_slice(&pending[done..doubt]);
        pending.drain(..doubt);
        masked
    }

    fn could_begin(&self, end: &[u8]) -> bool {
        self.spellings.iter().any(|it| it.len() > end.len() && it.starts_with(end))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn secrets(values: &[&str]) -> Secrets {
        Secrets::new(&Environment(values.iter().map(|it| ("S".into(), it.into())).collect()))
            .unwrap()
    }

    #[test]
    fn a_stream_is_masked_however_it_is_cut() {
        let secrets = secrets(&["abab", "ababc", "", "two\nlines\n"]);
        let text = r#"x aababab ababc two
lines "two\nlines\n" aba"#;
        for size in 1..=text.len() {
            let (mut pending, mut masked) = (Vec::new(), Vec::new());
            for chunk in text.as_bytes().chunks(size) {
                pending.extend(chunk);
                masked.extend(secrets.take_masked(&mut pending, false));
            }
            masked.extend(secrets.take_masked(&mut pending, true));
            assert_eq!(String::from_utf8_lossy(&masked), r#"x a***ab *** *** "***" aba"#, "{size}");
        }
    }

    #[test]
    fn only_a_possible_start_is_held_back() {
        let mut pending = b"ready: hun".to_vec();
        assert_eq!(secrets(&["hunter2"]).take_masked(&mut pending, false), b"ready: ");
        assert_eq!(pending, b"hun");
    }
}
