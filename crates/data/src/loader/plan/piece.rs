//! [`Piece`]: some rows of one group of one file, and cutting lists of them by row counts.

use std::collections::VecDeque;
use std::ops::Range;

use arrow::buffer::BooleanBuffer;

#[derive(Debug, Clone, PartialEq)]
pub(in crate::loader) struct Piece {
    pub(in crate::loader) file: usize,
    pub(in crate::loader) group: usize,
    pub(in crate::loader) rows: Range<u64>,
    /// Which of `rows` it has, if not all: what was left of a window when the world size changed.
    pub(in crate::loader) kept: Option<BooleanBuffer>,
    /// Whether it only repeats a row of another piece, to even out the ranks.
    pub(super) is_filler: bool,
}

impl Piece {
    pub(super) fn new(file: usize, group: usize, rows: Range<u64>) -> Self {
        Self { file, group, rows, kept: None, is_filler: false }
    }

    pub(in crate::loader) fn len(&self) -> u64 {
        self.kept.as_ref().map_or(self.rows.end - self.rows.start, |it| it.count_set_bits() as u64)
    }

    /// Takes the first `count` rows off, which must leave some.
    pub(super) fn split_front(&mut self, count: u64) -> Self {
        let covered = match &self.kept {
            Some(kept) => kept.set_indices().nth(count as usize).unwrap_or(kept.len()),
            None => count as usize,
        };
        let mut front = self.clone();
        self.rows.start += covered as u64;
        front.rows.end = self.rows.start;
        front.kept = self.kept.as_ref().map(|kept| kept.slice(0, covered));
        self.kept = self.kept.as_ref().map(|kept| kept.slice(covered, kept.len() - covered));
        front
    }

    /// Keeps those of its rows for which `verdicts` gives true.
    pub(super) fn narrow(&mut self, verdicts: &mut impl Iterator<Item = bool>) {
        let has = |row: usize| self.kept.as_ref().is_none_or(|kept| kept.value(row));
        let covered = (self.rows.end - self.rows.start) as usize;
        self.kept =
            Some((0..covered).map(|row| has(row) && verdicts.next() == Some(true)).collect());
    }
}

pub(super) fn row_count<'a>(pieces: impl IntoIterator<Item = &'a Piece>) -> u64 {
    pieces.into_iter().map(Piece::len).sum()
}

/// Takes up to `count` rows off the front.
pub(super) fn take_rows(pieces: &mut VecDeque<Piece>, mut count: u64) -> Vec<Piece> {
    let mut taken = Vec::new();
    while count > 0
        && let Some(first) = pieces.front_mut()
    {
        let rows = first.len();
        taken.extend(if rows > count {
            Some(first.split_front(count))
        } else {
            pieces.pop_front()
        });
        count -= rows.min(count);
    }
    taken
}
