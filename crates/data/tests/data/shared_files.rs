//! Files from other writers.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use neap_data::arrow::array::{AsArray, RecordBatch};
use neap_data::arrow::compute::{cast, sum};
use neap_data::arrow::datatypes::{DataType, Int64Type};
use neap_data::{Format, Loader};

use crate::support::*;

fn shared_data() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/data")
}

#[test]
#[ignore = "needs ../shared"]
fn every_parquet_file_gives_its_rows_and_survives_cat() {
    let folder = shared_data().join("parquet");
    let expected = std::fs::read_to_string(folder.join("_expected.tsv")).unwrap();
    assert_eq!(expected.lines().skip(1).count(), 47);
    for line in expected.lines().skip(1) {
        let name = line.split('\t').next().unwrap();
        let rows = read_all(&folder, name).unwrap();
        assert_eq!(format!("{name}\t{}\t{}", rows.num_rows(), rows.num_columns()), line);

        let dataset = open(&folder, name).unwrap();
        let mut start = 0;
        for shard in dataset.shards(3) {
            for batch in
                drain(Loader::builder().memory(1).read_shard(&shard, dataset.schema())).unwrap()
            {
                assert_eq!(batch, rows.slice(start, batch.num_rows()), "{name}");
                start += batch.num_rows();
            }
        }
        assert_eq!(start, rows.num_rows(), "{name}");

        let lines = |batches: &[RecordBatch]| {
            let mut lines = Vec::new();
            for batch in batches {
                let columns: Vec<_> = batch.columns().iter().map(values).collect();
                let line =
                    |row: usize| columns.iter().map(|it| it[row].clone()).collect::<Vec<_>>();
                lines.extend((0..batch.num_rows()).map(line));
            }
            lines.sort();
            lines
        };
        let shuffled = drain(Loader::builder().batch_size(33).shuffle_rows(500).read(&dataset));
        assert!(lines(&shuffled.unwrap()) == lines(std::slice::from_ref(&rows)), "{name}");

        for format in [Format::Arrow, Format::Csv, Format::Jsonl] {
            // This one has a year beyond those that text can be written for.
            let has_text = name != "int96_from_spark.parquet";
            if format.check(rows.schema_ref()).is_ok()
                && rows.num_rows() > 0
                && (has_text || format == Format::Arrow)
            {
                let back =
                    save(format, &encode(format, std::slice::from_ref(&rows)), rows.schema_ref());
                let back = back.unwrap_or_else(|error| panic!("{name} as {format}: {error}"));
                assert_eq!(back.schema(), rows.schema(), "{name} as {format}");
                assert!(describe(&back) == describe(&rows), "{name} as {format}");
            }
        }
    }
}

#[test]
#[ignore = "needs ../shared"]
fn flights_survive_cat_in_every_format() {
    let flights: RecordBatch = read_all(&shared_data(), "flights").unwrap();
    assert_eq!(flights.num_rows(), 336_776);
    assert_eq!(
        sum(cast(&flights["distance"], &DataType::Int64).unwrap().as_primitive::<Int64Type>()),
        Some(350_217_607)
    );
    for format in [Format::Arrow, Format::Csv, Format::Jsonl] {
        let back =
            save(format, &encode(format, std::slice::from_ref(&flights)), flights.schema_ref())
                .unwrap();
        assert!(back == flights, "{format}");
    }
}

#[test]
#[ignore = "needs ../shared"]
fn shuffled_flights_mix_the_months_throughout() {
    let dataset = open(&shared_data(), "flights").unwrap();
    let builder = Loader::builder().batch_size(256).shuffle_rows(20_000).seed(1);
    let batches = drain(builder.read(&dataset)).unwrap();
    assert_eq!(batches.iter().map(RecordBatch::num_rows).sum::<usize>(), 336_776);
    let months =
        |batch: &RecordBatch| values(&batch["month"]).into_iter().collect::<HashSet<_>>().len();
    for stretch in batches.chunks(20) {
        assert!(stretch.iter().map(months).sum::<usize>() >= 8 * stretch.len());
    }
}
