//! Random data sets whose ids count up, and random settings to read them with.

use std::fmt::Write;
use std::ops::Range;
use std::sync::Arc;

use fastrand::Rng;
use futures::StreamExt;
use futures::executor::block_on;
use neap_data::arrow::array::{Int64Array, RecordBatch, StringArray};
use neap_data::arrow::ipc::writer::FileWriter;
use neap_data::{Dataset, Even, Loader, LoaderBuilder};
use tempfile::TempDir;

use crate::support::*;

pub(crate) fn named_rows(ids: Range<i64>) -> RecordBatch {
    let names = StringArray::from_iter_values(ids.clone().map(|id| format!("the row of id {id}")));
    table([("id", Arc::new(Int64Array::from_iter_values(ids))), ("name", Arc::new(names))])
}

pub(crate) fn ipc(batches: &[RecordBatch]) -> Vec<u8> {
    let mut writer = FileWriter::try_new(Vec::new(), batches[0].schema_ref()).unwrap();
    batches.iter().for_each(|batch| writer.write(batch).unwrap());
    writer.into_inner().unwrap()
}

/// Blocks of any size, some empty.
pub(crate) fn random_blocks(random: &mut Rng, start: i64, count: usize) -> Vec<RecordBatch> {
    let mut end = start;
    let block = |_| {
        let (start, most) = (end, random.choice([1, 3, 20, 20, 200]).unwrap());
        end += random.i64(0..most);
        named_rows(start..end)
    };
    (0..count).map(block).collect()
}

/// Files of every format. Some sets have more files than a shuffle opens at once.
pub(crate) fn random_files(random: &mut Rng) -> (TempDir, Dataset) {
    let (folder, mut rows) = (tempfile::tempdir().unwrap(), 0);
    let (files, groups_max) = random.choice([(1, 30), (3, 9), (7, 5), (20, 2), (70, 1)]).unwrap();
    put(folder.path(), "empty.parquet", parquet(&[named_rows(0..0)]));
    for file in 0..files {
        let count = random.usize(1..=groups_max);
        let blocks = random_blocks(random, rows, count);
        let ids = rows..rows + ids(&blocks).len() as i64;
        rows = ids.end;
        let lines = |start: &str, line: fn(i64) -> String| {
            ids.clone().fold(start.to_owned(), |mut text, id| {
                writeln!(text, "{}", line(id)).unwrap();
                text
            })
        };
        let (extension, bytes) = match random.u8(..6) {
            0 => ("arrow", ipc(&blocks)),
            1 => ("csv", lines("id,name\n", |id| format!("{id},the row of id {id}")).into()),
            2 => {
                let line = |id| format!(r#"{{"id": {id}, "name": "the row of id {id}"}}"#);
                ("jsonl", lines("", line).into())
            }
            _ => ("parquet", parquet(&blocks)),
        };
        put(folder.path(), &format!("{file:03}.{extension}"), bytes);
    }
    let dataset = open(folder.path(), ".").unwrap();
    assert_eq!(dataset.rows(), rows as u64);
    (folder, dataset)
}

/// The settings that decide the order.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Settings {
    pub(crate) batch_size: usize,
    pub(crate) drop_last: bool,
    pub(crate) shuffle_rows: usize,
    pub(crate) seed: u64,
    pub(crate) even: Even,
}

impl Settings {
    pub(crate) fn random(random: &mut Rng) -> Self {
        Self {
            batch_size: random.choice([1, 3, 7, 16, 64, 5000]).unwrap(),
            drop_last: random.u8(..4) == 0,
            shuffle_rows: random.choice([0, 0, 1, 10, 50, 300, 100_000]).unwrap(),
            seed: random.u64(..),
            even: random.choice([Even::Off, Even::Off, Even::Drop, Even::Pad]).unwrap(),
        }
    }

    /// The threads and the memory differ each time, and must not matter.
    pub(crate) fn builder(self, random: &mut Rng, rank: usize, world: usize) -> LoaderBuilder {
        let least = if self.shuffle_rows > 0 { 1 << 20 } else { 1 };
        Loader::builder()
            .batch_size(self.batch_size)
            .drop_last(self.drop_last)
            .shuffle_rows(self.shuffle_rows)
            .seed(self.seed)
            .even(self.even)
            .rank(rank, world)
            .threads(random.usize(1..6))
            .memory(random.choice([least, 1 << 30]).unwrap())
    }
}

/// The ids of each of the next batches, after checking that every row is whole.
pub(crate) fn take(loader: &mut Loader, batches: usize) -> Vec<Vec<i64>> {
    let batch_ids = |batch: neap_data::Result<RecordBatch>| {
        let batch = batch.unwrap();
        let ids = ids(std::slice::from_ref(&batch));
        let names = ids.iter().map(|id| format!("the row of id {id}"));
        assert!(names.eq(values(&batch["name"])));
        ids
    };
    block_on(loader.take(batches).map(batch_ids).collect())
}

pub(crate) fn rest(loader: &mut Loader) -> Vec<Vec<i64>> {
    take(loader, usize::MAX)
}

pub(crate) fn sorted(ids: impl IntoIterator<Item = i64>) -> Vec<i64> {
    let mut ids: Vec<_> = ids.into_iter().collect();
    ids.sort_unstable();
    ids
}
