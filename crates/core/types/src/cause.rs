//! Errors that cross a trait, and how a chain of them is shown.

use std::error::Error;

/// A backend's own error, carried as the `source` of a Neap error.
pub type Cause = Box<dyn Error + Send + Sync + 'static>;

/// Joins an error and its sources into one line.
pub fn describe(error: &(dyn Error + 'static)) -> String {
    let mut line = error.to_string();
    for source in std::iter::successors(error.source(), |&error| error.source()) {
        let text = source.to_string();
        // Many libraries already repeat their source in their own message.
        if !line.contains(&text) {
            line = format!("{line}: {text}");
        }
    }
    line
}
