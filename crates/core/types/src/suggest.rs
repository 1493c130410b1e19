//! Guesses what a misspelt name meant.

/// The candidate that `typed` is most likely a slip of, if any is near.
pub fn closest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    let near = (typed.chars().count() / 3).max(1);
    candidates
        .into_iter()
        .map(|name| (strsim::damerau_levenshtein(&typed, &name.to_lowercase()), name))
        .filter(|&(distance, _)| distance <= near)
        .min()
        .map(|(_, name)| name)
}
