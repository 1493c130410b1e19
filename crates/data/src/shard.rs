//! [`Shard`]: a run of rows that one task reads, and where to cut a data set into them.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::catalog::File;
use crate::input::Stores;
use crate::{Object, Result};

/// Consecutive rows of a data set. It names its files and their versions, so another process can read it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shard {
    pub(crate) pieces: Vec<Piece>,
}

/// The rows that a shard takes from one file.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Piece {
    #[serde(flatten)]
    pub(crate) object: Object,
    /// Counted from the start of the file. `None` is all of them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) rows: Option<Range<u64>>,
}

impl Piece {
    pub(crate) fn of(file: &File, rows: Range<u64>) -> Self {
        Self { object: file.source.object.clone(), rows: Some(rows) }
    }

    pub(crate) fn file(&self, stores: &Stores) -> Result<File> {
        let mut file = File::new(stores.source(&self.object)?);
        file.cut = self.rows.clone();
        Ok(file)
    }
}

impl Shard {
    /// All rows of one file, however many they turn out to be.
    pub fn whole(object: Object) -> Self {
        Self { pieces: vec![Piece { object, rows: None }] }
    }

    /// How many rows it has. That of [`Shard::whole`] is not known, and reads as 0.
    pub fn rows(&self) -> u64 {
        self.pieces
            .iter()
            .filter_map(|piece| piece.rows.as_ref())
            .map(|rows| rows.end.saturating_sub(rows.start))
            .sum()
    }

    /// The files it takes rows from, in order.
    pub fn objects(&self) -> impl Iterator<Item = &Object> {
        self.pieces.iter().map(|piece| &piece.object)
    }
}

/// The row counts of about `count` shards, given those of the row groups, none of which is empty.
pub(crate) fn shard_sizes(groups: &[u64], count: usize) -> Vec<u64> {
    let mut rows_left: u64 = groups.iter().sum();
    let count = (count as u64).min(rows_left).max(1);
    if count > groups.len() as u64 {
        return (0..count)
            .map(|index| rows_left / count + u64::from(index < rows_left % count))
            .collect();
    }
    let mut groups = groups.iter().peekable();
    let mut sizes = Vec::new();
    for shards_left in (1..=count).rev() {
        let fair = rows_left.div_ceil(shards_left);
        let mut size = 0;
        // Every later shard needs a group, and a group is taken if that brings this shard nearer to fair.
        while groups.len() as u64 >= shards_left
            && let Some(rows) = groups.next_if(|&&rows| size == 0 || size + rows / 2 < fair)
        {
            size += rows;
        }
        rows_left -= size;
        sizes.push(size);
    }
    sizes
}
