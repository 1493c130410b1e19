//! Every file is read in one pass and again in tiny groups, and the two must agree.

mod cases;
mod random;
mod shared;

use std::io::Write;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::{Schema, SchemaRef};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use bytes::Bytes;
use futures::executor::block_on;
use object_store::memory::InMemory;
use object_store::{ObjectStoreExt, path::Path};

use super::scan::{Sizes, scan_in};
use super::*;
use crate::Result;
use crate::cores::Cores;
use crate::files::read::{Fetch, Read};
use crate::input::{Object, Source, Stores};
use crate::schema::conform;

const ONE_PASS: Sizes = Sizes { head: 1 << 30, request: 1 << 30, group: 1 << 30 };

/// A name and the bytes.
type File<'a> = (&'a str, &'a [u8]);

fn source((name, bytes): File<'_>) -> Source {
    let (store, path) = (Arc::new(InMemory::new()), Path::from(name));
    let version = block_on(store.put(&path, bytes.to_vec().into())).unwrap().e_tag.unwrap();
    let mut stores = Stores::default();
    stores.add("memory://", store).unwrap();
    let version = version.trim_matches('"').to_owned();
    stores
        .source(&Object { url: format!("memory://{name}"), size: bytes.len() as u64, version })
        .unwrap()
}

fn fetch(bytes: &[u8]) -> Fetch {
    let bytes = Bytes::copy_from_slice(bytes);
    Arc::new(move |range| Ok(bytes.slice(range.start as usize..range.end as usize)))
}

/// `settings` is like `header=false dates=dmy`.
fn options(settings: &str) -> TextOptions {
    let mut pairs = settings.split_whitespace().map(|pair| pair.split_once('=').unwrap());
    pairs
        .try_fold(TextOptions::default(), |options, (key, value)| options.with(key, value))
        .unwrap()
}

/// Reads each group as a shard that has been through a journal, and in two halves.
fn load(
    files: &[File<'_>],
    settings: &str,
    given: Option<&Schema>,
    sizes: Sizes,
    threads: usize,
) -> Result<RecordBatch> {
    let (cores, options) = (Cores::new(threads, 1 << 16), options(settings));
    let sources: Vec<Source> = files.iter().copied().map(source).collect();
    let scans =
        sources.iter().map(|source| scan_in(sizes, source, &options, given.is_none(), &cores));
    let (mut columns, mut scanned) = (TextColumns::default(), Vec::new());
    for (scan, (_, bytes)) in block_on(futures::future::join_all(scans)).into_iter().zip(files) {
        let scan = scan?;
        assert_eq!(scan.digest, crc32fast::hash(bytes));
        columns.merge(scan.columns)?;
        scanned.push((scan.file, fetch(bytes)));
    }
    let schema: SchemaRef =
        given.map_or_else(|| columns.finish(), |given| Ok(Arc::new(given.clone())))?;
    let mut batches = Vec::new();
    for (file, fetch) in scanned {
        for (group, count) in file.group_rows().into_iter().enumerate() {
            let journalled = serde_json::to_string(&file.only(group..group + 1)).unwrap();
            let shard: TextFile = serde_json::from_str(&journalled).unwrap();
            for rows in [0..count / 2, count / 2..count].into_iter().filter(|rows| !rows.is_empty())
            {
                let read = Read { group: 0, rows, schema: schema.clone(), memory: 1 << 20 };
                let mut blocks = shard.blocks(&read, fetch.clone())?;
                while let Some(block) = blocks.next()? {
                    batches.push(conform(&block, &schema)?);
                }
            }
        }
    }
    Ok(concat_batches(&schema, &batches).unwrap())
}

/// Like `a Int64: 1, ~ | b Utf8: x, y`, where `~` is null.
fn describe(outcome: Result<RecordBatch>) -> String {
    let batch = match outcome {
        Ok(batch) => batch,
        Err(error) => return format!("error: {error}"),
    };
    let columns = batch.schema_ref().fields().iter().zip(batch.columns()).map(|(field, column)| {
        let formatter =
            ArrayFormatter::try_new(column, &FormatOptions::new().with_null("~")).unwrap();
        let values: Vec<String> =
            (0..column.len()).map(|row| formatter.value(row).to_string()).collect();
        format!("{} {}: {}", field.name(), field.data_type(), values.join(", "))
    });
    columns.collect::<Vec<_>>().join(" | ")
}

/// `expected` is what [`describe`] gives, or for an error some parts of that with `*` between them.
#[track_caller]
fn check(files: &[File<'_>], settings: &str, given: Option<&Schema>, expected: &str) {
    let length: u64 = files.iter().map(|(_, bytes)| bytes.len() as u64).sum();
    let tiny = |head, request: u64, group: u64| Sizes {
        head,
        request: request + length / 50,
        group: group + length / 30,
    };
    for (sizes, threads) in [(ONE_PASS, 1), (tiny(18, 1, 1), 3), (tiny(19, 7, 23), 2)] {
        let found = describe(load(files, settings, given, sizes, threads));
        let is_right = match expected.starts_with("error: ") {
            true => expected.split('*').all(|part| found.contains(part)),
            false => found == expected,
        };
        let start = files[0].1[..files[0].1.len().min(2000)].escape_ascii();
        assert!(is_right, "{start}\nwith {sizes:?}\n   found {found}\nexpected {expected}");
    }
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn zstd(bytes: &[u8]) -> Vec<u8> {
    zstd::encode_all(bytes, 1).unwrap()
}

/// `text` in every encoding and packing. It must hold only what Windows-1252 can.
fn stored_forms(text: &str) -> Vec<Vec<u8>> {
    let marked = format!("\u{feff}{text}");
    let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| {
        text.encode_utf16().flat_map(bytes).collect::<Vec<u8>>()
    };
    let (front, back) = text.as_bytes().split_at(text.len() / 2);
    vec![
        text.into(),
        marked.clone().into(),
        utf16(&marked, u16::to_le_bytes),
        utf16(&marked, u16::to_be_bytes),
        utf16(text, u16::to_le_bytes),
        utf16(text, u16::to_be_bytes),
        encoding_rs::WINDOWS_1252.encode(text).0.into(),
        gzip(&utf16(&marked, u16::to_le_bytes)),
        [gzip(front), gzip(back)].concat(),
        [zstd(front), zstd(back)].concat(),
    ]
}
