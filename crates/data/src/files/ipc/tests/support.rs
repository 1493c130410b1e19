//! Sample columns, and files in memory that count what is fetched.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use arrow::array::*;
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Int32Type, SchemaRef, UnionFields};
use arrow::ipc::CompressionType;
use arrow::ipc::writer::{FileWriter, IpcWriteOptions, StreamWriter};
use bytes::Bytes;
use fastrand::Rng;
use futures::executor::block_on;
use object_store::ObjectStoreExt;
use object_store::memory::InMemory;

use crate::files::ipc::IpcFile;
use crate::files::read::{BLOCK_ROWS_MAX, Fetch, Read};
use crate::{Listing, Location, Result};

pub(super) const MEMORY: usize = 64 << 20;
pub(super) const CODECS: [Option<CompressionType>; 3] =
    [None, Some(CompressionType::LZ4_FRAME), Some(CompressionType::ZSTD)];

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Form {
    File,
    Stream,
}

pub(super) fn options(codec: Option<CompressionType>) -> IpcWriteOptions {
    let options = IpcWriteOptions::try_new(8, false, arrow::ipc::MetadataVersion::V5);
    options.unwrap().try_with_compression(codec).unwrap()
}

pub(super) fn write(batches: &[RecordBatch], form: Form, options: IpcWriteOptions) -> Vec<u8> {
    let schema = batches[0].schema();
    if form == Form::File {
        let mut writer = FileWriter::try_new_with_options(Vec::new(), &schema, options).unwrap();
        batches.iter().for_each(|batch| writer.write(batch).unwrap());
        return writer.into_inner().unwrap();
    }
    let mut writer = StreamWriter::try_new_with_options(Vec::new(), &schema, options).unwrap();
    batches.iter().for_each(|batch| writer.write(batch).unwrap());
    writer.into_inner().unwrap()
}

pub(super) struct Opened {
    pub(super) file: Arc<IpcFile>,
    bytes: Bytes,
    pub(super) fetched: Arc<Mutex<Vec<Range<u64>>>>,
}

pub(super) fn open(bytes: &[u8]) -> Result<Opened> {
    let (store, bytes) = (Arc::new(InMemory::new()), Bytes::copy_from_slice(bytes));
    let file = block_on(async {
        store.put(&"a".into(), bytes.clone().into()).await.unwrap();
        let listing = Listing::of(&[Location::in_store("memory://", store, "a".into())]).await?;
        let source = listing.stores.source(&listing.objects()[0])?;
        sendable(IpcFile::open(&source)).await
    })?;
    Ok(Opened { file: Arc::new(file), bytes, fetched: Arc::default() })
}

fn sendable<T: Send>(value: T) -> T {
    value
}

impl Opened {
    pub(super) fn read(&self, read: &Read) -> Result<Vec<RecordBatch>> {
        let (bytes, fetched) = (self.bytes.clone(), self.fetched.clone());
        fetched.lock().unwrap().clear();
        assert!(
            self.file
                .spans(read)
                .iter()
                .all(|span| span.start < span.end && span.end <= bytes.len() as u64)
        );
        let fetch: Fetch = Arc::new(move |range| {
            fetched.lock().unwrap().push(range.clone());
            Ok(bytes.slice(range.start as usize..range.end as usize))
        });
        let mut reader = self.file.clone().blocks(read, fetch)?;
        let mut blocks = Vec::new();
        while let Some(block) = reader.next()? {
            assert!((1..=BLOCK_ROWS_MAX).contains(&(block.num_rows() as u64)));
            blocks.push(block);
        }
        Ok(blocks)
    }

    pub(super) fn read_all(&self, schema: &SchemaRef, memory: usize) -> Result<Vec<RecordBatch>> {
        let mut blocks = Vec::new();
        for (group, rows) in self.file.group_rows().into_iter().enumerate() {
            blocks.extend(self.read(&Read {
                group,
                rows: 0..rows,
                schema: schema.clone(),
                memory,
            })?);
        }
        Ok(blocks)
    }

    /// Counts those of the last read.
    pub(super) fn fetched_bytes(&self) -> u64 {
        self.fetched.lock().unwrap().iter().map(|range| range.end - range.start).sum()
    }
}

/// Compares as text, since Arrow's equality looks at how runs, unions and list views are laid out.
#[track_caller]
pub(super) fn assert_same(found: &[RecordBatch], expected: &[RecordBatch]) {
    let cells = |batches: &[RecordBatch]| {
        let options = arrow::util::display::FormatOptions::new().with_null("null");
        let mut rows = Vec::new();
        for batch in batches {
            assert_eq!(batch.schema_ref().fields(), expected[0].schema_ref().fields());
            let format =
                |column| arrow::util::display::ArrayFormatter::try_new(column, &options).unwrap();
            let columns: Vec<_> =
                batch.columns().iter().map(|column| format(column.as_ref())).collect();
            rows.extend((0..batch.num_rows()).map(|row| {
                columns.iter().map(|column| column.value(row).to_string()).collect::<Vec<_>>()
            }));
        }
        rows
    };
    let (found, expected) = (cells(found), cells(expected));
    assert_eq!(found.len(), expected.len());
    found.iter().zip(&expected).for_each(|(found, expected)| assert_eq!(found, expected));
}

pub(super) fn table<const N: usize>(columns: [(&str, ArrayRef); N]) -> RecordBatch {
    RecordBatch::try_from_iter_with_nullable(columns.map(|(name, column)| (name, column, true)))
        .unwrap()
}

/// A column of each layout. The last three cannot be streamed.
pub(super) fn every_layout(rng: &mut Rng, rows: usize) -> RecordBatch {
    use DataType::*;
    let lengths: Vec<usize> = (0..rows).map(|_| rng.usize(..4)).collect();
    let items = lengths.iter().sum::<usize>();
    let mut nulls = || Some(NullBuffer::from_iter((0..rows).map(|_| rng.u8(..5) > 0)));
    let (list_nulls, struct_nulls) = (nulls(), nulls());
    let mut numbers = |count: usize| -> ArrayRef {
        Arc::new(Int32Array::from_iter((0..count).map(|_| (rng.u8(..6) > 0).then(|| rng.i32(..)))))
    };
    let (ints, triples, item_ints) = (numbers(rows), numbers(3 * rows), numbers(items));
    let mut texts = |count: usize| -> ArrayRef {
        let mut text =
            || (rng.u8(..6) > 0).then(|| "é".repeat(rng.usize(..12)) + &rng.u8(..5).to_string());
        Arc::new(StringArray::from_iter((0..count).map(|_| text())))
    };
    let (text, item_text) = (texts(rows), texts(items));
    let to = |array: &ArrayRef, data_type: DataType| cast(array, &data_type).unwrap();
    let field =
        |name: &str, array: &ArrayRef| Arc::new(Field::new(name, array.data_type().clone(), true));
    let coded = || Dictionary(Box::new(Int8), Box::new(Utf8));
    let offsets = OffsetBuffer::<i32>::from_lengths(lengths);
    let list = |items: &ArrayRef| -> ArrayRef {
        Arc::new(ListArray::new(
            field("item", items),
            offsets.clone(),
            items.clone(),
            list_nulls.clone(),
        ))
    };
    let flags: ArrayRef =
        Arc::new(BooleanArray::from_iter((0..rows).map(|_| (rng.u8(..4) > 0).then(|| rng.bool()))));
    let members = vec![field("flag", &flags), field("text", &text)];
    let pair = vec![flags.clone(), text.clone()];
    let keys: ArrayRef = Arc::new(Int32Array::from_iter_values(0..items as i32));
    let entries = StructArray::from(vec![
        (Arc::new(Field::new("key", Int32, false)), keys),
        (field("value", &item_text), item_text.clone()),
    ]);
    let entry = Arc::new(Field::new("entries", entries.data_type().clone(), false));
    let ids: Vec<i8> = (0..rows).map(|_| rng.i8(0..2)).collect();
    let union = |offsets: Option<Vec<i32>>| -> ArrayRef {
        let fields = UnionFields::try_new([0, 1], members.clone()).unwrap();
        Arc::new(
            UnionArray::try_new(fields, ids.clone().into(), offsets.map(Into::into), pair.clone())
                .unwrap(),
        )
    };
    let bytes = (0..rows).map(|row| (row % 7 > 0).then_some([row as u8; 3]));
    let runs: RunArray<Int32Type> = (0..rows).map(|row| ["a", "b", "c"][row / 5 % 3]).collect();
    table([
        ("int", ints.clone()),
        ("decimal", to(&ints, Decimal128(20, 2))),
        ("flag", flags.clone()),
        ("null", Arc::new(NullArray::new(rows))),
        ("text", text.clone()),
        ("large", to(&text, LargeBinary)),
        ("view", to(&text, Utf8View)),
        (
            "fixed",
            Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(bytes, 3).unwrap()),
        ),
        ("coded", to(&text, coded())),
        ("list", list(&item_text)),
        ("coded_list", list(&to(&item_text, coded()))),
        ("view_list", list(&to(&item_text, BinaryView))),
        ("large_list", to(&list(&item_ints), LargeList(field("item", &item_ints)))),
        (
            "triple",
            Arc::new(FixedSizeListArray::new(
                field("item", &triples),
                3,
                triples,
                list_nulls.clone(),
            )),
        ),
        ("struct", Arc::new(StructArray::new(members.clone().into(), pair.clone(), struct_nulls))),
        (
            "map",
            Arc::new(MapArray::new(entry, offsets.clone(), entries, list_nulls.clone(), false)),
        ),
        ("sparse", union(None)),
        ("dense", union(Some((0..rows as i32).collect()))),
        ("list_view", to(&list(&item_ints), ListView(field("item", &item_ints)))),
        ("runs", Arc::new(runs)),
    ])
}
