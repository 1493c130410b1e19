//! Sharing rows out among ranks.

use std::collections::VecDeque;
use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::piece::{Piece, row_count, take_rows};
use crate::error::quoted;
use crate::{Error, Result};

/// What to do when the rows do not divide among the ranks. Training needs all to take as many steps.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Even {
    /// Every row is read once, so some ranks get one row more than others.
    #[default]
    Off,
    /// The rows that are left over are not read.
    Drop,
    /// Ranks that are one row short get a row that another also reads.
    Pad,
}

/// The ranks that read together.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(in crate::loader) struct World {
    pub(in crate::loader) size: usize,
    pub(in crate::loader) even: Even,
}

impl World {
    /// Which of `total` rows a rank reads, and the row that it repeats if it is padded.
    pub(in crate::loader) fn share(self, total: u64, rank: usize) -> (Range<u64>, Option<u64>) {
        let (each, over) = (total / self.size as u64, total % self.size as u64);
        let longer = if self.even == Even::Drop { 0 } else { over };
        let start = |rank: u64| rank * each + rank.min(longer);
        let rows = start(rank as u64)..start(rank as u64 + 1);
        let is_padded = self.even == Even::Pad && over > 0 && rank as u64 >= over;
        (rows.clone(), is_padded.then(|| rows.end % total))
    }

    pub(in crate::loader) fn rows_of(self, total: u64, rank: usize) -> u64 {
        let (rows, filler) = self.share(total, rank);
        rows.end - rows.start + u64::from(filler.is_some())
    }

    /// Each rank's pieces, and those that none reads.
    pub(super) fn split(self, pieces: Vec<Piece>) -> (Vec<Vec<Piece>>, Vec<Piece>) {
        let total = row_count(&pieces);
        let mut rest = VecDeque::from(pieces);
        let first = rest.front().cloned();
        let shares = (0..self.size).map(|rank| {
            let (rows, filler) = self.share(total, rank);
            let mut share = take_rows(&mut rest, rows.end - rows.start);
            if filler.is_some() {
                let mut next = rest.front().or(first.as_ref()).cloned().into_iter().collect();
                share.extend(
                    take_rows(&mut next, 1).into_iter().map(|row| Piece { is_filler: true, ..row }),
                );
            }
            share
        });
        (shares.collect(), rest.into())
    }

    /// Reorders pieces so that cutting the list gives every rank some of each file.
    pub(super) fn deal(self, pieces: Vec<Piece>) -> Vec<Piece> {
        let mut numbered: Vec<_> = pieces.into_iter().enumerate().collect();
        numbered.sort_by_key(|(index, _)| index % self.size);
        numbered.into_iter().map(|(_, piece)| piece).collect()
    }
}

/// One of the runs of whole batches that a rank's share is cut into.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(in crate::loader) struct Part {
    pub(in crate::loader) index: usize,
    pub(in crate::loader) count: usize,
}

impl Part {
    pub(super) fn of(self, share: Vec<Piece>, step: u64) -> Vec<Piece> {
        let parts = World { size: self.count, even: Even::Off };
        let (batches, _) = parts.share(row_count(&share).div_ceil(step), self.index);
        let mut rest = VecDeque::from(share);
        take_rows(&mut rest, batches.start.saturating_mul(step));
        take_rows(&mut rest, (batches.end - batches.start).saturating_mul(step))
    }
}

impl FromStr for Even {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let known =
            [Self::Off, Self::Drop, Self::Pad].into_iter().find(|it| it.to_string() == text);
        known
            .ok_or_else(|| Error::refused(format!("{} is none of off, drop and pad", quoted(text))))
    }
}

impl fmt::Display for Even {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Off => "off",
            Self::Drop => "drop",
            Self::Pad => "pad",
        })
    }
}
