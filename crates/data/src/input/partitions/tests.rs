use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, Date32Array, Int8Array, RecordBatch, RecordBatchOptions, StringArray,
};
use arrow::compute::cast;
use arrow::datatypes::DataType::{self, *};
use arrow::datatypes::{Field, Schema};

use super::{Partition, partition_schema};
use crate::{Listing, Location};

fn folders(path: &str) -> Partition {
    Partition::of("", &format!("{path}/a.parquet"))
}

fn shown(partition: &Partition) -> String {
    let pairs = partition
        .0
        .iter()
        .map(|(key, value)| format!("{key}:{}", value.as_deref().unwrap_or("null")));
    pairs.collect::<Vec<_>>().join(" ")
}

#[test]
fn folders_below_the_input_and_at_its_end_count() {
    for (root, file, expected) in [
        ("data", "data/year=2013/plain/month=01/a", "year:2013 month:01"),
        ("lr=0.1/data", "lr=0.1/data/year=2013/a", "year:2013"),
        ("lr=0.1/data/year=2013", "lr=0.1/data/year=2013/month=1/a", "year:2013 month:1"),
        ("lr=0.1/data/a=1/b=2/c", "lr=0.1/data/a=1/b=2/c", "a:1 b:2"),
        ("lr=0.1/data/a", "lr=0.1/data/a", ""),
        ("a=1", "a=1/b=2.parquet", "a:1"),
        ("", "a=1/b=2/a=3/=4/f", "b:2 a:3"),
        ("", "a%20b=x%2Fy%3D+%C3%A9/c=100%/d=%FF/e=f=g/h=/f", "a b:x/y=+é c:100% d:%FF e:f=g h:"),
        ("", "a=__HIVE_DEFAULT_PARTITION__/f", "a:null"),
    ] {
        assert_eq!(shown(&Partition::of(root, file)), expected, "{file} in {root}");
    }
}

#[test]
fn a_type_fits_all_values() {
    for (paths, data_type, is_nullable) in [
        ("k=1 k=-20 k=0", Int64, false),
        ("k=1 k=007", Utf8, false),
        ("k=1 k=+2", Utf8, false),
        ("k=12345678901234567890", Utf8, false),
        ("k=0.1", Utf8, false),
        ("state=01 state=12", Utf8, false),
        ("month=01 month=12", Int64, false),
        ("event_Hour=00", Int64, false),
        ("k=2013-01-31 k=2024-02-29", Date32, false),
        ("k=2013-02-30", Utf8, false),
        ("k=true k=False", Boolean, false),
        ("k=true k=1", Utf8, false),
        ("k=1 plain", Int64, true),
        ("k=1 k=__HIVE_DEFAULT_PARTITION__", Int64, true),
        ("k=__HIVE_DEFAULT_PARTITION__", Utf8, true),
    ] {
        let partitions: Vec<_> = paths.split(' ').map(folders).collect();
        let schema = partition_schema(&partitions);
        let field = schema.field(0);
        assert_eq!((field.data_type(), field.is_nullable()), (&data_type, is_nullable), "{paths}");
        for partition in partitions {
            assert_eq!(partition.add_to(no_columns(2), &schema).unwrap().num_rows(), 2);
        }
    }
}

fn no_columns(rows: usize) -> RecordBatch {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    RecordBatch::try_new_with_options(Arc::new(Schema::empty()), vec![], &options).unwrap()
}

fn column(folder: &str, data_type: &DataType) -> crate::Result<ArrayRef> {
    let wanted = Schema::new(vec![Field::new("k", data_type.clone(), false)]);
    Ok(folders(folder).add_to(no_columns(2), &wanted)?.column(0).clone())
}

#[test]
fn a_value_takes_the_wanted_type_or_is_an_error() {
    let text = StringArray::from(vec!["01"; 2]);
    let coded = cast(&text, &Dictionary(Box::new(Int8), Box::new(Utf8))).unwrap();
    let cases: [(&str, &dyn Array); 4] = [
        ("k=01", &Int8Array::from(vec![1; 2])),
        ("k=01", &text),
        ("k=01", &coded),
        ("k=1970-01-03", &Date32Array::from(vec![2; 2])),
    ];
    for (folder, expected) in cases {
        assert_eq!(column(folder, expected.data_type()).unwrap().as_ref(), expected);
    }
    for folder in ["k=300", "k=1.5", "k=x", "k=__HIVE_DEFAULT_PARTITION__"] {
        assert!(column(folder, &Int8).unwrap_err().to_string().contains("column `k`"));
    }
}

#[test]
fn the_files_own_column_wins_and_unwanted_keys_stay_out() {
    let block = RecordBatch::try_from_iter([("k", Arc::new(Int8Array::from(vec![7])) as ArrayRef)])
        .unwrap();
    assert_eq!(folders("k=1/other=2").add_to(block.clone(), &block.schema()).unwrap(), block);
}

#[tokio::test]
async fn a_listing_has_a_partition_for_each_file() {
    let base = tempfile::tempdir().unwrap();
    for year in [2013, 2014] {
        let folder = base.path().join(format!("lr=0.1/data/year={year}"));
        std::fs::create_dir_all(&folder).unwrap();
        std::fs::write(folder.join("a.parquet"), "").unwrap();
    }
    let inputs = ["", "year=2014/a.parquet", "year=2013/*.parquet", "*/a.parquet"]
        .map(|input| Location::parse(&format!("lr=0.1/data/{input}"), base.path()).unwrap());
    let listing = Listing::of(&inputs).await.unwrap();
    let found: Vec<_> = listing.partitions().iter().map(shown).collect();
    assert_eq!(found, [2013, 2014, 2014, 2013, 2013, 2014].map(|year| format!("year:{year}")));
}
