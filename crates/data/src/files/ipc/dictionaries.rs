//! [`Dictionaries`]: the values of the wanted columns' dictionaries at one point of a file.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use arrow::array::{Array, ArrayData, ArrayRef, make_array};
use arrow::compute::concat;
use arrow::datatypes::{DataType, Field};

use super::buffers::Buffers;
use super::decode::{Decoder, Stop};
use super::index::{Dictionary, find_dictionaries};
use super::{IpcFile, damaged, too_large};
use crate::Result;
use crate::files::read::Fetch;

pub(super) struct Dictionaries {
    types: BTreeMap<i64, DataType>,
    /// Whether the values of one use another, and so depend on its earlier states.
    are_nested: bool,
    /// How many of the file's dictionary messages are accounted for.
    reached: usize,
    pub(super) values: BTreeMap<i64, ArrayData>,
}

impl Dictionaries {
    pub(super) fn new(file: &IpcFile, columns: &[usize]) -> Self {
        let (mut types, mut inner) = (BTreeMap::new(), BTreeMap::new());
        columns.iter().for_each(|&column| find_dictionaries(file.schema.field(column), &mut types));
        types.values().for_each(|values| find_dictionaries(&field_of(values), &mut inner));
        Self { types, are_nested: !inner.is_empty(), reached: 0, values: BTreeMap::new() }
    }

    /// Those of these messages that matter once all of them have been applied.
    pub(super) fn needed<'a>(
        &self,
        file: &'a IpcFile,
        messages: Range<usize>,
    ) -> Vec<&'a Dictionary> {
        if self.types.is_empty() {
            return Vec::new();
        }
        let mut replaced = BTreeSet::new();
        let mut needed = Vec::new();
        for message in file.dictionaries[messages].iter().rev() {
            if self.types.contains_key(&message.id) && !replaced.contains(&message.id) {
                needed.push(message);
                if !message.is_delta && !self.are_nested {
                    replaced.insert(message.id);
                }
            }
        }
        needed.reverse();
        needed
    }

    pub(super) fn would_change(&self, file: &IpcFile, messages: usize) -> bool {
        !self.needed(file, self.reached..messages).is_empty()
    }

    /// Applies the file's dictionary messages until `messages` of them are behind.
    pub(super) fn advance(
        &mut self,
        file: &IpcFile,
        messages: usize,
        fetch: &Fetch,
        memory: u64,
    ) -> Result<()> {
        let mut deltas: BTreeMap<i64, Vec<ArrayRef>> = BTreeMap::new();
        let mut delta_bytes = 0;
        for message in self.needed(file, self.reached..messages) {
            if !message.is_delta {
                self.values.remove(&message.id);
            }
            let left = memory.saturating_sub((self.held_bytes() + delta_bytes) as u64);
            let values = self
                .decode(message, fetch, left)
                .map_err(|error| error.at(format!("its dictionary at byte {}", message.start)))?;
            if !message.is_delta {
                self.values.insert(message.id, values);
            } else if !self.values.contains_key(&message.id) {
                return Err(damaged(format!(
                    "the dictionary at byte {} adds to none",
                    message.start
                )));
            } else {
                delta_bytes += values.get_buffer_memory_size();
                deltas.entry(message.id).or_default().push(make_array(values));
                if self.are_nested {
                    self.append(std::mem::take(&mut deltas))?;
                    delta_bytes = 0;
                }
            }
        }
        self.reached = messages;
        self.append(deltas)
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.values.values().map(ArrayData::get_buffer_memory_size).sum()
    }

    fn decode(&self, message: &Dictionary, fetch: &Fetch, memory: u64) -> Result<ArrayData> {
        let header = &message.header;
        let buffers = Buffers::load(&header.buffers(&[0]), header.codec, fetch.as_ref(), memory)?;
        let mut decoder =
            Decoder { buffers: &buffers, dictionaries: &self.values, limit: memory, spent: 0 };
        match decoder.array(&field_of(&self.types[&message.id]), &header.columns[0], 0..header.rows)
        {
            Ok(values) => Ok(values),
            Err(Stop::TooLarge(needed)) => Err(too_large("reading it", needed, memory)),
            Err(Stop::Failed(error)) => Err(error),
        }
    }

    /// All at once, since appending one by one would copy the early values again and again.
    fn append(&mut self, deltas: BTreeMap<i64, Vec<ArrayRef>>) -> Result<()> {
        for (id, deltas) in deltas {
            let earlier = self.values.remove(&id).map(make_array);
            let parts: Vec<&dyn Array> = earlier.iter().chain(&deltas).map(AsRef::as_ref).collect();
            self.values.insert(id, concat(&parts).map_err(damaged)?.into_data());
        }
        Ok(())
    }
}

fn field_of(values: &DataType) -> Field {
    Field::new("values", values.clone(), true)
}
