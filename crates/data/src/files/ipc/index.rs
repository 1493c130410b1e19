//! [`Index`]: gathers a file's messages, and forms the groups.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, SchemaRef};
use arrow::ipc::convert::try_fb_to_schema;
use arrow::ipc::{self, Endianness};

use super::layout::children;
use super::message::Header;
use super::{IpcFile, damaged, length};
use crate::error::quoted;
use crate::panics::without_panic;
use crate::schema::repeated_name;
use crate::{Error, Result};

/// Small record batches are joined into groups of up to this size.
const GROUP_BYTES: u64 = 1024 * 1024;
/// Below this, fetching a message whole costs less than keeping its header and picking from its body.
const TINY_BODY_BYTES: u64 = 8 * 1024;

#[derive(Debug)]
pub(super) struct Batch {
    /// Counted from 0, empty ones included.
    number: usize,
    pub(super) start: u64,
    pub(super) body: Range<u64>,
    pub(super) rows: u64,
    /// How many of the file's dictionary messages apply to it.
    pub(super) dictionaries: usize,
    /// That of a tiny batch is read again with its body.
    pub(super) header: Option<Box<Header>>,
}

impl Batch {
    pub(super) fn place(&self) -> String {
        format!("record batch {} at byte {}", self.number, self.start)
    }

    pub(super) fn memory_size(&self) -> usize {
        size_of::<Self>() + self.header.as_ref().map_or(0, |header| header.memory_size())
    }
}

#[derive(Debug)]
pub(super) struct Dictionary {
    pub(super) id: i64,
    /// Whether it adds to the values so far, as opposed to replacing them.
    pub(super) is_delta: bool,
    pub(super) start: u64,
    pub(super) header: Header,
}

impl Dictionary {
    pub(super) fn memory_size(&self) -> usize {
        size_of::<Self>() + self.header.memory_size()
    }
}

#[derive(Debug)]
pub(super) struct Group {
    pub(super) batches: Range<usize>,
    pub(super) rows: u64,
    pub(super) column_bytes: Vec<u64>,
}

/// An [`IpcFile`] in the making.
pub(super) struct Index {
    file: IpcFile,
    value_types: BTreeMap<i64, DataType>,
    batches_seen: usize,
    /// The size of the last group.
    group_bytes: u64,
    pub(super) digest: crc32fast::Hasher,
}

impl Index {
    pub(super) fn new(schema: Option<ipc::Schema<'_>>) -> Result<Self> {
        let schema = schema.ok_or_else(|| damaged("it has no schema"))?;
        if schema.endianness() != Endianness::Little {
            return Err(Error::refused(
                "big-endian Arrow data is not supported; convert the file to Parquet first",
            ));
        }
        let schema: SchemaRef = without_panic(|| {
            let schema = try_fb_to_schema(schema);
            schema.map(Arc::new).map_err(|cause| damaged(format!("in its schema: {cause}")))
        })?;
        if let Some(name) = repeated_name(schema.fields().iter().map(|field| field.name().as_str()))
        {
            return Err(Error::failed(format!(
                "two columns are named {}; rename one",
                quoted(name)
            )));
        }
        let mut value_types = BTreeMap::new();
        for field in schema.fields() {
            if !is_possible(field.data_type()) {
                return Err(damaged(format!(
                    "column {} has an impossible type",
                    quoted(field.name())
                )));
            }
            find_dictionaries(field, &mut value_types);
        }
        let (batches, dictionaries, groups) = Default::default();
        let file = IpcFile { schema, batches, dictionaries, groups, digest: 0 };
        Ok(Self { file, value_types, batches_seen: 0, group_bytes: 0, digest: Default::default() })
    }

    /// Takes the messages after the schema, in the order in which they apply.
    pub(super) fn add(
        &mut self,
        message: &ipc::Message<'_>,
        start: u64,
        body: Range<u64>,
    ) -> Result<()> {
        let Some(dictionary) = message.header_as_dictionary_batch() else {
            return self.add_batch(message, start, body);
        };
        let id = dictionary.id();
        let values =
            self.value_types.get(&id).ok_or_else(|| damaged("no column has this dictionary"))?;
        let header = Header::new(message, [values], body)?;
        self.file.dictionaries.push(Dictionary {
            id,
            is_delta: dictionary.isDelta(),
            start,
            header,
        });
        Ok(())
    }

    fn add_batch(
        &mut self,
        message: &ipc::Message<'_>,
        start: u64,
        body: Range<u64>,
    ) -> Result<()> {
        let IpcFile { schema, batches, dictionaries, groups, .. } = &mut self.file;
        let types = || schema.fields().iter().map(|field| field.data_type());
        let header = Header::new(message, types(), body.clone())?;
        let (number, rows) = (self.batches_seen, header.rows);
        self.batches_seen += 1;
        if rows == 0 {
            return Ok(());
        }
        let sizes = header.columns.iter().zip(types());
        let column_bytes: Vec<u64> = sizes
            .map(|(node, data_type)| node.decoded_bytes(data_type, header.codec.is_some()))
            .collect();
        let bytes = column_bytes.iter().copied().fold(0, u64::saturating_add).max(body.end - start);
        self.group_bytes = self.group_bytes.saturating_add(bytes);
        match groups.last_mut() {
            Some(group) if self.group_bytes <= GROUP_BYTES => {
                group.batches.end += 1;
                group.rows += rows;
                group
                    .column_bytes
                    .iter_mut()
                    .zip(column_bytes)
                    .for_each(|(sum, more)| *sum += more);
            }
            _ => {
                groups.push(Group {
                    batches: batches.len()..batches.len() + 1,
                    rows,
                    column_bytes,
                });
                self.group_bytes = bytes;
            }
        }
        let header = (length(&body) >= TINY_BODY_BYTES).then(|| Box::new(header));
        batches.push(Batch { number, start, body, rows, dictionaries: dictionaries.len(), header });
        Ok(())
    }

    pub(super) fn finish(mut self) -> IpcFile {
        self.file.batches.shrink_to_fit();
        IpcFile { digest: self.digest.finalize(), ..self.file }
    }
}

/// Notes the type of the values of each dictionary in a field, by its id.
pub(super) fn find_dictionaries(field: &Field, found: &mut BTreeMap<i64, DataType>) {
    let mut data_type = field.data_type();
    if let (DataType::Dictionary(_, values), Some(id)) = (data_type, dictionary_id(field)) {
        found.insert(id, values.as_ref().clone());
        data_type = values;
    }
    children(data_type).into_iter().for_each(|child| find_dictionaries(child, found));
}

#[expect(deprecated, reason = "Arrow's own reader has no other way to the id either")]
pub(super) fn dictionary_id(field: &Field) -> Option<i64> {
    field.dict_id()
}

/// Arrow reads schemas with types of which it cannot make an array.
fn is_possible(data_type: &DataType) -> bool {
    let is_sound = match data_type {
        DataType::FixedSizeBinary(size) | DataType::FixedSizeList(_, size) => *size >= 0,
        DataType::Dictionary(_, values) => is_possible(values),
        DataType::Map(..) => crate::schema::map_parts(data_type).is_some(),
        DataType::RunEndEncoded(ends, _) => ends.data_type().is_run_ends_type(),
        _ => true,
    };
    is_sound && children(data_type).iter().all(|child| is_possible(child.data_type()))
}
