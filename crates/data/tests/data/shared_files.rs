//! Files from other writers.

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

        for format in [Format::Arrow, Format::Csv, Format::Jsonl] {
            if format.check(rows.schema_ref()).is_ok() && rows.num_rows() > 0 {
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
