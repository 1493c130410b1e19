//! [`Section`]: the pieces of some files, in lanes that a shuffle reads side by side.

use std::collections::VecDeque;

use super::piece::{Piece, row_count, take_rows};

/// How many pieces are read at once. Fewer would mix less, and each holds pages in memory.
pub(in crate::loader) const LANES: usize = 16;
/// A shuffle can start once this many files have been opened.
const FILES_MAX: usize = 4 * LANES;

/// A number of rows for each lane.
pub(in crate::loader) type Draw = [u64; LANES];

/// Every lane advances in proportion to its length, so all of them last to the section's end.
#[derive(Debug, Clone)]
pub(in crate::loader) struct Section {
    /// What is left after `start`.
    pub(in crate::loader) lanes: [VecDeque<Piece>; LANES],
    lane_rows: Draw,
    /// How many rows were read before a resume.
    pub(in crate::loader) start: u64,
}

/// Cuts a list of files into as few runs as can be, of about one length.
pub(super) fn file_runs<T>(files: &[T]) -> impl Iterator<Item = &[T]> {
    let runs = files.len().div_ceil(FILES_MAX);
    (0..runs).map(move |run| &files[files.len() * run / runs..files.len() * (run + 1) / runs])
}

impl Section {
    /// Neighbours go to one lane, so that the lanes are in different files at any time.
    pub(super) fn new(pieces: Vec<Piece>) -> Self {
        let (total, is_few) = (u128::from(row_count(&pieces)), pieces.len() <= LANES);
        let mut section = Self { lanes: Default::default(), lane_rows: [0; LANES], start: 0 };
        let mut before = 0;
        for (index, piece) in pieces.into_iter().enumerate() {
            let rows = piece.len();
            let by_middle = u128::from(before + rows / 2) * LANES as u128 / total;
            let lane = if is_few { index } else { by_middle as usize };
            section.lane_rows[lane] += rows;
            section.lanes[lane].push_back(piece);
            before += rows;
        }
        section
    }

    pub(in crate::loader) fn rows(&self) -> u64 {
        self.lane_rows.iter().sum()
    }

    /// How many of the first `count` rows each lane gives. No lane's number falls as `count` grows.
    pub(in crate::loader) fn draw(&self, mut count: u64) -> Draw {
        let mut total = self.rows();
        self.lane_rows.map(|rows| {
            let share = (u128::from(count) * u128::from(rows) / u128::from(total.max(1))) as u64;
            (count, total) = (count - share, total - rows);
            share
        })
    }

    /// Takes up to `count` rows off the front, by lane.
    pub(super) fn take(&mut self, count: u64) -> [Vec<Piece>; LANES] {
        let before = self.draw(self.start);
        self.start = self.start.saturating_add(count).min(self.rows());
        let after = self.draw(self.start);
        std::array::from_fn(|lane| take_rows(&mut self.lanes[lane], after[lane] - before[lane]))
    }
}

/// Takes up to `count` rows off the front of consecutive sections, by lane.
pub(super) fn take_across(sections: &mut VecDeque<Section>, mut count: u64) -> [Vec<Piece>; LANES] {
    let mut taken: [Vec<Piece>; LANES] = Default::default();
    while count > 0
        && let Some(section) = sections.front_mut()
    {
        let left = section.rows() - section.start;
        for (lane, pieces) in taken.iter_mut().zip(section.take(count)) {
            lane.extend(pieces);
        }
        if left <= count {
            sections.pop_front();
        }
        count -= left.min(count);
    }
    taken
}
