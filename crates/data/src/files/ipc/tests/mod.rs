mod support;

use std::sync::Arc;

use arrow::array::{ArrayRef, DictionaryArray, Int8Array, Int64Array, RecordBatch, StringArray};
use arrow::compute::{cast, take};
use arrow::datatypes::{DataType, Schema};
use arrow::ipc::convert::IpcSchemaEncoder;
use arrow::ipc::writer::{DictionaryHandling, IpcWriteOptions};
use arrow::ipc::{Endianness, MetadataVersion, SchemaBuilder, root_as_schema};
use fastrand::Rng;

use self::support::*;
use super::index::Index;
use super::is_ipc_start;
use crate::files::read::{BLOCK_BYTES, Read};

const FORMS: [Form; 2] = [Form::File, Form::Stream];

fn numbers(rows: usize) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(0..rows as i64))
}

fn texts(rows: usize) -> ArrayRef {
    Arc::new(StringArray::from_iter_values((0..rows).map(|row| format!("{row:040}"))))
}

fn message(bytes: &[u8], memory: usize) -> String {
    let read = open(bytes).and_then(|opened| opened.read_all(opened.file.schema(), memory));
    read.unwrap_err().to_string()
}

#[test]
fn any_rows_and_columns_equal_those_written() {
    let mut rng = Rng::with_seed(1);
    for (form, codec) in FORMS.into_iter().flat_map(|form| CODECS.map(|codec| (form, codec))) {
        for batch_rows in [3, 150, 600] {
            let source = every_layout(&mut rng, 600);
            let (mut batches, mut start) = (Vec::new(), 0);
            while start < 600 {
                let rows = rng.usize(batch_rows / 4..=batch_rows * 2).min(600 - start);
                batches.push(source.slice(start, rows));
                start += rows;
            }
            let bytes = write(&batches, form, options(codec));
            assert!(is_ipc_start(&bytes[..8]));
            let opened = open(&bytes).unwrap();
            assert_same(
                &opened.read_all(&source.schema(), MEMORY).unwrap(),
                std::slice::from_ref(&source),
            );
            let groups = opened.file.group_rows();
            for _ in 0..20 {
                let group = rng.usize(..groups.len());
                let start = rng.u64(..groups[group]);
                let rows = start..rng.u64(start + 1..=groups[group]);
                let columns: Vec<_> =
                    (0..source.num_columns()).filter(|_| rng.u8(..5) == 0).collect();
                let first = groups[..group].iter().sum::<u64>() + start;
                let expected = source
                    .project(&columns)
                    .unwrap()
                    .slice(first as usize, (rows.end - start) as usize);
                let read = Read { group, rows, schema: expected.schema(), memory: MEMORY };
                assert_same(&opened.read(&read).unwrap(), &[expected]);
            }
        }
    }
}

#[test]
fn every_common_layout_is_streamed_within_little_memory() {
    let source = every_layout(&mut Rng::with_seed(2), 3000);
    let opened = open(&write(std::slice::from_ref(&source), Form::File, options(None))).unwrap();
    let expected = source.project(&(0..source.num_columns() - 3).collect::<Vec<_>>()).unwrap();
    assert_same(&opened.read_all(&expected.schema(), 20_000).unwrap(), &[expected]);
    let error = opened.read_all(&source.schema(), 20_000).unwrap_err();
    assert!(error.to_string().contains("raise the memory limit"), "{error}");
}

#[test]
fn a_read_fetches_about_its_own_bytes() {
    let text = texts(100_000);
    let view = cast(&text, &DataType::Utf8View).unwrap();
    let source = table([("id", numbers(100_000)), ("text", text), ("view", view)]);
    for form in FORMS {
        let opened = open(&write(std::slice::from_ref(&source), form, options(None))).unwrap();
        for (column, row_bytes) in [(0, 8), (1, 44), (2, 56)] {
            let expected = source.project(&[column]).unwrap().slice(30_001, 20_000);
            let read =
                Read { group: 0, rows: 30_001..50_001, schema: expected.schema(), memory: 1 << 20 };
            let blocks = opened.read(&read).unwrap();
            assert!(
                blocks
                    .iter()
                    .all(|block| block.get_array_memory_size() as u64 <= BLOCK_BYTES + 1024)
            );
            assert_same(&blocks, &[expected]);
            assert_eq!(opened.fetched_bytes() / 20_000, row_bytes);
            let spans = opened.file.spans(&read);
            assert_eq!(spans.iter().map(super::length).sum::<u64>() / 20_000, row_bytes);
            for range in opened.fetched.lock().unwrap().iter() {
                assert!(
                    spans.iter().any(|span| span.start <= range.start && range.end <= span.end)
                );
            }
            assert_eq!(opened.file.decoded_bytes()[column] / 100_000, row_bytes);
        }
    }
}

#[test]
fn a_compressed_batch_fetches_only_its_chosen_columns_and_must_fit() {
    let source = table([("id", numbers(50_000)), ("text", texts(50_000))]);
    for codec in &CODECS[1..] {
        let bytes = write(std::slice::from_ref(&source), Form::File, options(*codec));
        let opened = open(&bytes).unwrap();
        let fetched = [0, 1].map(|column| {
            opened.read_all(&source.project(&[column]).unwrap().schema(), MEMORY).unwrap();
            opened.fetched_bytes()
        });
        assert!(fetched[0] + fetched[1] < bytes.len() as u64);
        let error = message(&bytes, 1 << 20);
        assert!(
            error.starts_with("record batch 0 at byte") && error.contains("raise the memory limit")
        );
        let needed = |error: &str| error.split(" at once").next().map(str::to_owned);
        assert_eq!(needed(&message(&bytes, 1000)), needed(&error));
    }
}

#[test]
fn long_rows_among_short_ones_make_smaller_blocks() {
    let text = (0..20_000).map(|row| "x".repeat(if row < 40 { 200_000 } else { 1 }));
    let source = [table([("text", Arc::new(StringArray::from_iter_values(text)))])];
    let bytes = write(&source, Form::Stream, options(None));
    let blocks = open(&bytes).unwrap().read_all(&source[0].schema(), MEMORY).unwrap();
    assert!(
        blocks.len() < 50 && blocks.iter().all(|block| block.get_array_memory_size() < 3 << 20)
    );
    assert_same(&blocks, &source);
    assert!(message(&bytes, 100_000).contains("its row 0 needs"));
}

#[test]
fn shuffled_views_bring_only_their_own_values() {
    let mut order: Vec<i64> = (0..10_000).map(|row| row / 2).collect();
    Rng::with_seed(3).shuffle(&mut order);
    let views = cast(&texts(5000), &DataType::Utf8View).unwrap();
    let source = table([("view", take(&views, &Int64Array::from(order), None).unwrap())]);
    let opened = open(&write(std::slice::from_ref(&source), Form::File, options(None))).unwrap();
    let blocks = opened
        .read(&Read { group: 0, rows: 500..600, schema: source.schema(), memory: MEMORY })
        .unwrap();
    assert!(blocks[0].get_array_memory_size() < 7000);
    assert_same(&blocks, &[source.slice(500, 100)]);
}

#[test]
fn tiny_batches_share_groups_and_blocks() {
    let source = table([("id", numbers(10_000))]);
    let batches: Vec<_> = (0..10_000).map(|row| source.slice(row, 1)).collect();
    for form in FORMS {
        let opened = open(&write(&batches, form, options(None))).unwrap();
        assert_eq!(opened.file.group_rows().len(), 2);
        assert!(opened.file.memory_size() < 100 * 10_000);
        let blocks = opened.read_all(&source.schema(), MEMORY).unwrap();
        assert_eq!(blocks.len(), 2);
        assert_same(&blocks, std::slice::from_ref(&source));
    }
}

#[test]
fn dictionaries_grow_and_are_replaced() {
    let batch = |values: &[&str]| {
        let keys = Int8Array::from(vec![0, values.len() as i8 - 1]);
        table([(
            "word",
            Arc::new(DictionaryArray::new(keys, Arc::new(StringArray::from(values.to_vec())))),
        )])
    };
    let words: [&[&str]; 6] = [&["a"], &["a", "b"], &["a", "b", "c"], &["x"], &["x"], &["x", "y"]];
    let batches = words.map(batch);
    for (form, count) in [(Form::File, 3), (Form::Stream, 6)] {
        let options = options(None).with_dictionary_handling(DictionaryHandling::Delta);
        let opened = open(&write(&batches[..count], form, options)).unwrap();
        assert!(opened.file.dictionaries.iter().any(|dictionary| dictionary.is_delta));
        for first in 0..count {
            let rows = 2 * first as u64..2 * count as u64;
            let read = Read { group: 0, rows, schema: batches[0].schema(), memory: MEMORY };
            assert_same(&opened.read(&read).unwrap(), &batches[first..count]);
        }
    }
}

#[test]
fn old_files_and_empty_ones_are_read() {
    let source = [table([("id", numbers(9)), ("text", texts(9))])];
    let old = IpcWriteOptions::try_new(8, true, MetadataVersion::V4).unwrap();
    let opened = open(&write(&source, Form::File, old)).unwrap();
    assert_same(&opened.read_all(&source[0].schema(), MEMORY).unwrap(), &source);
    for form in FORMS {
        let opened = open(&write(&[source[0].slice(0, 0)], form, options(None))).unwrap();
        assert_eq!((opened.file.schema(), opened.file.group_rows()), (&source[0].schema(), vec![]));
    }
}

#[test]
fn the_digest_tells_other_values_apart() {
    for form in FORMS {
        let digest = |start| {
            let batch = table([("id", numbers(20).slice(start, 10))]);
            open(&write(&[batch], form, options(None))).unwrap().file.digest()
        };
        assert_eq!(digest(0), digest(0));
        assert_ne!(digest(0), digest(1));
    }
}

#[test]
fn wrong_files_say_what_is_wrong() {
    let stream = |batch| write(&[batch], Form::Stream, options(None));
    let good = stream(table([("text", texts(1))]));
    let mut not_utf8 = good.clone();
    not_utf8[good.len() - 20] = 0xff;
    for (bytes, expected) in [
        (b"FEA1\0\0\0\0".to_vec(), "Feather version 1"),
        (stream(table([("a", numbers(1)), ("a", numbers(1))])), "two columns are named `a`"),
        (good[..good.len() - 8].to_vec(), "without an end mark"),
        (good.repeat(2), "goes on after"),
        (not_utf8, "column `text`: the Arrow data is damaged"),
        (b"ARROW1\0\0\xff\xff\xff\x7fARROW1".to_vec(), "its footer claims"),
    ] {
        let error = message(&bytes, MEMORY);
        assert!(error.contains(expected), "{error}");
    }
    assert!(!is_ipc_start(b"ARROW1,b") && !is_ipc_start(b"FEA1,FEA") && !is_ipc_start(b""));
}

#[test]
fn big_endian_data_is_refused() {
    let mut builder = IpcSchemaEncoder::new().schema_to_fb(&Schema::empty());
    builder.reset();
    let mut schema = SchemaBuilder::new(&mut builder);
    schema.add_endianness(Endianness::Big);
    let schema = schema.finish();
    builder.finish(schema, None);
    let error = Index::new(root_as_schema(builder.finished_data()).ok()).err().unwrap();
    assert!(error.is_refusal() && error.to_string().contains("big-endian"));
}

#[test]
fn a_truncated_file_is_always_an_error() {
    let batch = table([("id", numbers(5)), ("text", texts(5))]);
    for form in FORMS {
        let bytes = write(&[batch.clone(), batch.clone()], form, options(None));
        for end in 0..bytes.len() {
            let error = message(&bytes[..end], MEMORY);
            assert!(error.contains("truncated"), "{form:?} cut at {end}: {error}");
        }
    }
}

/// Damage to values cannot be noticed, since the format has no checksums.
#[test]
fn damage_gives_an_error_or_all_rows_as_valid_arrays() {
    let check = |bytes: &[u8], rows: usize| match open(bytes)
        .and_then(|opened| opened.read_all(opened.file.schema(), MEMORY))
    {
        Ok(blocks) => {
            assert_eq!(blocks.iter().map(RecordBatch::num_rows).sum::<usize>(), rows);
            let columns = blocks.iter().flat_map(RecordBatch::columns);
            columns.for_each(|column| column.to_data().validate_full().unwrap());
        }
        Err(error) => {
            assert!(!error.to_string().contains("of a kind that is not"), "a panic: {error}")
        }
    };
    let mut rng = Rng::with_seed(4);
    let source = every_layout(&mut rng, 40);
    let plain = table([("id", numbers(4))]);
    for form in FORMS {
        for codec in CODECS {
            let good = write(&[source.slice(0, 25), source.slice(25, 15)], form, options(codec));
            for _ in 0..40 {
                let mut bytes = good.clone();
                let (at, count) = (rng.usize(..good.len() - 8), rng.usize(1..=8));
                bytes[at..at + count].fill([0, 1, 0x7f, 0xff, rng.u8(..)][rng.usize(..5)]);
                check(&bytes, 40);
            }
        }
        let good = write(&[plain.clone(), plain.clone()], form, options(None));
        for (at, value) in (0..good.len()).flat_map(|at| [(at, 0), (at, 1), (at, 0xff)]) {
            let mut bytes = good.clone();
            bytes[at] = value;
            check(&bytes, 8);
        }
    }
}
