//! What a shuffle does to values, how well it mixes, and what its batches keep alive.

use std::collections::HashSet;
use std::convert::Infallible;
use std::sync::Arc;

use futures::stream;
use neap_data::arrow::array::*;
use neap_data::arrow::compute::{cast, take};
use neap_data::arrow::datatypes::{DataType, Field, Int8Type, Int32Type};
use neap_data::{Format, Loader};

use crate::samples::{dictionary, flat_columns, nested_columns};
use crate::support::*;
use crate::tables::{ipc, sorted};

/// Checks that each row comes once, with the value that `expected` has at its id.
fn check_values(batches: &[RecordBatch], expected: &[String], context: &dyn std::fmt::Display) {
    for batch in batches {
        batch["x"].to_data().validate_full().unwrap();
        let wanted = ids(std::slice::from_ref(batch)).into_iter().map(|id| &expected[id as usize]);
        assert!(wanted.eq(&values(&batch["x"])), "{context}");
    }
    assert!(sorted(ids(batches)).into_iter().eq(0..expected.len() as i64), "{context}");
}

fn with_ids(first: i64, column: ArrayRef) -> RecordBatch {
    let ids = Int64Array::from_iter_values(first..first + column.len() as i64);
    table([("id", Arc::new(ids)), ("x", column)])
}

fn rare_columns() -> Vec<ArrayRef> {
    let lists = [Some(vec![Some(1), None]), None, Some(vec![])];
    let lists = ListArray::from_iter_primitive::<Int32Type, _, _>(lists);
    let mut union = UnionBuilder::new_dense();
    union.append::<Int32Type>("a", 1).unwrap();
    union.append::<Int8Type>("b", 2).unwrap();
    let runs: RunArray<Int32Type> = ["a", "a", "b"].into_iter().collect();
    let views = DataType::ListView(Arc::new(Field::new_list_field(DataType::Int32, true)));
    vec![cast(&lists, &views).unwrap(), Arc::new(union.build().unwrap()), Arc::new(runs)]
}

#[test]
fn every_type_keeps_its_values() {
    let random = &mut fastrand::Rng::with_seed(1);
    let stored = [flat_columns(), nested_columns()].concat().into_iter().map(|it| (it, true));
    for (sample, is_for_parquet) in stored.chain(rare_columns().into_iter().map(|it| (it, false))) {
        let picks =
            UInt32Array::from_iter_values((0..90).map(|_| random.u32(..sample.len() as u32)));
        let all = with_ids(0, take(&sample, &picks, None).unwrap());
        let blocks = [all.slice(0, 1), all.slice(1, 50), all.slice(51, 39)];
        let (expected, kind) = (values(&all["x"]), sample.data_type());
        let builder = Loader::builder().batch_size(7).shuffle_rows(random.usize(1..100));

        let brought = stream::iter(blocks.clone().map(Ok::<_, Infallible>));
        check_values(
            &drain(builder.clone().read_stream(brought, all.schema())).unwrap(),
            &expected,
            kind,
        );

        let folder = tempfile::tempdir().unwrap();
        put(folder.path(), "a", if is_for_parquet { parquet(&blocks) } else { ipc(&blocks) });
        let batches = drain(builder.read(&open(folder.path(), "a").unwrap())).unwrap();
        // Keys within a list get wider, since a row can hold any number of them.
        let has_keys_in_list = matches!(kind, DataType::List(item) if matches!(item.data_type(), DataType::Dictionary(..)));
        assert!(has_keys_in_list || batches[0]["x"].data_type() == kind, "{kind}");
        check_values(&batches, &expected, kind);
    }
}

#[test]
fn dictionaries_of_many_files_mix_without_overflowing_their_keys() {
    let small = dictionary(DataType::Int8, DataType::Utf8);
    let nestings: [fn(ArrayRef) -> ArrayRef; 3] = [
        |words| words,
        |words| {
            let item = Arc::new(Field::new_list_field(words.data_type().clone(), true));
            let offsets =
                neap_data::arrow::buffer::OffsetBuffer::from_lengths(vec![1; words.len()]);
            Arc::new(ListArray::new(item, offsets, words, None))
        },
        |words| Arc::new(StructArray::try_from(vec![("word", words)]).unwrap()),
    ];
    for (nest, write) in
        nestings.into_iter().flat_map(|it| [(it, parquet as fn(&_) -> _), (it, ipc)])
    {
        let (folder, mut expected) = (tempfile::tempdir().unwrap(), Vec::new());
        for file in 0..6 {
            let words = StringArray::from_iter_values((0..100).map(|row| format!("{file}/{row}")));
            let rows = with_ids(file * 100, nest(cast(&words, &small).unwrap()));
            expected.extend(values(&rows["x"]));
            put(folder.path(), &file.to_string(), write(&[rows]));
        }
        let dataset = open(folder.path(), ".").unwrap();
        for shuffle_rows in [0, 600] {
            let builder = Loader::builder().batch_size(500).shuffle_rows(shuffle_rows);
            check_values(&drain(builder.read(&dataset)).unwrap(), &expected, &dataset.schema());
        }
    }
}

#[test]
fn a_batch_keeps_alive_and_writes_about_its_own_bytes() {
    let texts = StringArray::from_iter_values((0..5000).map(|row| format!("{row:0100}")));
    let item = |data_type| DataType::List(Arc::new(Field::new_list_field(data_type, true)));
    for kind in [
        DataType::Utf8,
        DataType::Utf8View,
        dictionary(DataType::Int32, DataType::Utf8),
        item(DataType::Utf8View),
        item(dictionary(DataType::Int32, DataType::Utf8)),
    ] {
        let folder = tempfile::tempdir().unwrap();
        put(folder.path(), "a", parquet(&[with_ids(0, cast(&texts, &kind).unwrap())]));
        let dataset = open(folder.path(), "a").unwrap();
        for shuffle_rows in [5000, 0] {
            let builder = Loader::builder().batch_size(50).shuffle_rows(shuffle_rows);
            let batches = drain(builder.read(&dataset)).unwrap();
            let most = batches.iter().map(RecordBatch::get_array_memory_size).max().unwrap();
            assert!(shuffle_rows == 0 || most < 50 * 200, "{kind}: {most} bytes");
            let written = encode(Format::Arrow, &batches).len();
            assert!(written < 5000 * 200, "{kind}, shuffling {shuffle_rows}: {written} bytes");
        }
    }
}

#[test]
fn batches_mix_files_from_the_first_to_the_last() {
    // One group in each file, many groups in each, and more files than are open at once.
    for (files, groups) in [(12_i64, 1_i64), (12, 10), (240, 1)] {
        let (folder, group_rows) = (tempfile::tempdir().unwrap(), 24_000 / files / groups);
        for file in 0..files {
            let group = |group: i64| {
                id_table(
                    (file * groups + group) * group_rows..(file * groups + group + 1) * group_rows,
                )
            };
            put(
                folder.path(),
                &format!("{file:03}"),
                parquet(&(0..groups).map(group).collect::<Vec<_>>()),
            );
        }
        let builder = Loader::builder().batch_size(250).shuffle_rows(1500);
        let batches = drain(builder.read(&open(folder.path(), ".").unwrap())).unwrap();
        for third in batches.chunks(batches.len() / 3) {
            let twelfths =
                |batch| ids(batch).iter().map(|id| id / 2000).collect::<HashSet<_>>().len();
            let total: usize = third.chunks(1).map(twelfths).sum();
            assert!(total >= 8 * third.len(), "{files} files: {total} in {} batches", third.len());
        }
    }
}

#[test]
fn every_row_is_about_as_likely_in_every_place() {
    let folder = tempfile::tempdir().unwrap();
    put(folder.path(), "a", parquet(&[id_table(0..2), id_table(2..5)]));
    let dataset = open(folder.path(), "a").unwrap();
    let mut loader = Loader::builder().shuffle_rows(5).threads(1).read(&dataset).unwrap();
    let mut counts = [[0; 5]; 5];
    for epoch in 0..1000 {
        loader.set_epoch(epoch);
        let batch = futures::executor::block_on(futures::StreamExt::next(&mut loader));
        for (place, id) in ids(&[batch.unwrap().unwrap()]).into_iter().enumerate() {
            counts[place][id as usize] += 1;
        }
    }
    // Four standard deviations around 200.
    assert!(counts.as_flattened().iter().all(|count| (150..250).contains(count)), "{counts:?}");
}

#[test]
fn a_shuffle_that_cannot_fit_is_refused_with_a_size_that_does() {
    let folder = tempfile::tempdir().unwrap();
    put(folder.path(), "a", parquet(&[id_table(0..400_000)]));
    let dataset = open(folder.path(), "a").unwrap();
    let builder = Loader::builder().batch_size(256).shuffle_rows(400_000);
    let message = builder.clone().memory(1 << 20).read(&dataset).unwrap_err().to_string();
    let (_, need) = message.split_once("needs ").unwrap();
    let mebibytes: usize = need.split_once("MiB").unwrap().0.parse().unwrap();
    assert_refused(
        builder.clone().memory((mebibytes - 1) << 20).read(&dataset),
        &["raise the limit"],
    );
    assert_eq!(
        ids(&drain(builder.clone().memory(mebibytes << 20).read(&dataset)).unwrap()).len(),
        400_000
    );

    let unopened =
        builder.memory(1 << 20).read_listing(&list(folder.path(), "a").unwrap(), dataset.schema());
    assert_refused(drain(unopened), &["needs", "raise the limit"]);
}
