//! [`TextFile`]: what a scan has learnt, which is all that reading any group takes.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::blocks::TextBlocks;
use super::csv::Table;
use super::json;
use super::unpack::Packing;
use crate::Result;
use crate::files::read::{Blocks, Fetch, Read, Span};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct TextFile {
    pub(super) packing: Packing,
    pub(super) encoding: String,
    pub(super) layout: Layout,
    /// Bytes of text before the first row, where the one group is the whole file.
    pub(super) preamble: usize,
    /// None is empty.
    pub(super) groups: Vec<Group>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Layout {
    Table(Table),
    /// JSON objects, one after another.
    Objects,
    /// JSON objects in an array.
    Array,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Group {
    pub(super) bytes: Range<u64>,
    pub(super) first_line: u64,
    pub(super) rows: u64,
    pub(super) decoded_bytes: u64,
}

impl Layout {
    /// The last place where `bytes`, which start at a row, can be cut. It is never their start.
    pub(super) fn last_border(&self, bytes: &[u8]) -> Option<usize> {
        match self {
            Self::Table(table) => table.dialect.last_border(bytes),
            Self::Objects => json::last_border(bytes, false),
            Self::Array => json::last_border(bytes, true),
        }
    }
}

impl TextFile {
    pub(crate) fn group_rows(&self) -> Vec<u64> {
        self.groups.iter().map(|group| group.rows).collect()
    }

    pub(crate) fn is_json(&self) -> bool {
        !matches!(self.layout, Layout::Table(_))
    }

    /// Just these groups, numbered from 0.
    pub(crate) fn only(&self, groups: Range<usize>) -> Self {
        Self {
            packing: self.packing,
            encoding: self.encoding.clone(),
            layout: self.layout.clone(),
            preamble: self.preamble,
            groups: self.groups.get(groups).unwrap_or_default().to_vec(),
        }
    }

    /// A read starts at the start of its group, whichever rows it wants.
    pub(crate) fn spans(&self, read: &Read) -> Vec<Span> {
        self.groups.get(read.group).map(|group| group.bytes.clone()).into_iter().collect()
    }

    /// Parses straight into the types of `read.schema`. A value that does not fit is an error.
    pub(crate) fn blocks(&self, read: &Read, fetch: Fetch) -> Result<Box<dyn Blocks>> {
        Ok(Box::new(TextBlocks::new(self, read, fetch)?))
    }
}
