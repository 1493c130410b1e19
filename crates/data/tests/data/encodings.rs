//! The loader has its own Parquet pages and its own reader of numbers, so it is checked on what
//! the `parquet` crate writes with any settings.

use std::sync::Arc;

use fastrand::Rng;
use neap_data::Loader;
use neap_data::arrow::array::*;
use neap_data::arrow::buffer::{NullBuffer, OffsetBuffer};
use neap_data::arrow::compute::cast;
use neap_data::arrow::datatypes::{DataType, Field, Int64Type, Schema, TimeUnit};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::{Compression, Encoding};
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterVersion};

use crate::samples::dictionary;
use crate::support::*;

/// None, one that comes late, or many.
fn random_nulls(random: &mut Rng, rows: usize) -> Option<NullBuffer> {
    match random.u8(..6) {
        0 => Some((0..rows).map(|row| row != rows * 3 / 4).collect()),
        1 => Some((0..rows).map(|_| random.bool()).collect()),
        _ => None,
    }
}

fn random_values(random: &mut Rng, rows: usize) -> ArrayRef {
    use DataType::*;
    let (distinct, run) = (1_i64 << random.u32(..31), random.choice([1, 1, 20]).unwrap());
    let values = std::iter::repeat_with(|| random.i64(..distinct));
    let values: Vec<_> =
        values.flat_map(|value| std::iter::repeat_n(value, run)).take(rows).collect();
    let values = Int64Array::new(values.into(), random_nulls(random, rows));
    let kinds = [
        Int32,
        UInt32,
        Int64,
        UInt64,
        Float32,
        Float64,
        Timestamp(TimeUnit::Microsecond, None),
        Utf8,
    ];
    cast(&values, &random.choice(kinds).unwrap()).unwrap()
}

fn random_column(random: &mut Rng, rows: usize) -> ArrayRef {
    let item =
        |values: &ArrayRef| Arc::new(Field::new_list_field(values.data_type().clone(), true));
    match random.u8(..4) {
        0 => {
            let size = random.usize(1..12);
            let values = random_values(random, rows * size);
            Arc::new(FixedSizeListArray::new(
                item(&values),
                size as i32,
                values,
                random_nulls(random, rows),
            ))
        }
        1 => {
            let least = random.usize(..3);
            let lengths: Vec<_> = (0..rows).map(|_| random.usize(least..9)).collect();
            let values = random_values(random, lengths.iter().sum());
            Arc::new(ListArray::new(
                item(&values),
                OffsetBuffer::from_lengths(lengths),
                values,
                None,
            ))
        }
        _ => random_values(random, rows),
    }
}

fn random_file(random: &mut Rng, rows: &RecordBatch) -> Vec<u8> {
    let codecs =
        [Compression::UNCOMPRESSED, Compression::SNAPPY, Compression::SNAPPY, Compression::LZ4_RAW];
    let mut settings = WriterProperties::builder()
        .set_compression(random.choice(codecs).unwrap())
        .set_writer_version(
            random.choice([WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0]).unwrap(),
        )
        .set_statistics_enabled(
            random.choice([EnabledStatistics::None, EnabledStatistics::Page]).unwrap(),
        )
        .set_dictionary_enabled(random.bool())
        .set_dictionary_page_size_limit(random.choice([100, 4000, 1 << 20]).unwrap())
        .set_write_batch_size(random.choice([7, 1024]).unwrap())
        .set_data_page_row_count_limit(random.choice([13, 500, 1 << 20]).unwrap())
        .set_max_row_group_row_count(Some(random.choice([700, 1 << 20]).unwrap()));
    if random.bool() {
        settings = settings.set_encoding(Encoding::PLAIN);
    }
    let mut writer =
        ArrowWriter::try_new(Vec::new(), rows.schema(), Some(settings.build())).unwrap();
    writer.write(rows).unwrap();
    writer.into_inner().unwrap()
}

fn random_table(random: &mut Rng, rows: usize) -> RecordBatch {
    let columns =
        (0..random.usize(1..4)).map(|index| (format!("c{index}"), random_column(random, rows)));
    RecordBatch::try_from_iter(columns).unwrap()
}

#[test]
fn any_rows_of_any_encoding_read_as_they_were_written() {
    for seed in 0..200 {
        let random = &mut Rng::with_seed(seed);
        let count = if seed % 25 == 0 { 70_000 } else { random.usize(1..2000) };
        let (rows, folder) = (random_table(random, count), tempfile::tempdir().unwrap());
        put(folder.path(), "a", random_file(random, &rows));
        let (dataset, mut start) = (open(folder.path(), "a").unwrap(), 0);
        for shard in dataset.shards(random.usize(1..8)) {
            for batch in drain(Loader::builder().read_shard(&shard, dataset.schema())).unwrap() {
                assert!(
                    batch.columns() == rows.slice(start, batch.num_rows()).columns(),
                    "seed {seed}"
                );
                start += batch.num_rows();
            }
        }
        assert_eq!(start, count, "seed {seed}");
    }
}

#[test]
fn damage_to_any_encoding_is_an_error_that_names_the_file_or_leaves_the_count() {
    let mut errors = 0;
    for seed in 0..600 {
        let random = &mut Rng::with_seed(seed);
        let (rows, folder) = (random_table(random, 100), tempfile::tempdir().unwrap());
        let mut bytes = random_file(random, &rows);
        let position = random.usize(..bytes.len() / 2);
        // As a variable-length integer, this is about two thousand million.
        let damage =
            if random.bool() { vec![0xfe, 0xff, 0xff, 0xff, 0x0f] } else { vec![random.u8(..)] };
        bytes[position..][..damage.len()].copy_from_slice(&damage);
        put(folder.path(), "a.parquet", bytes);
        let builder = Loader::builder().shuffle_rows(random.choice([0, 50]).unwrap());
        match open(folder.path(), ".").and_then(|dataset| drain(builder.read(&dataset))) {
            Ok(back) => assert_eq!(back.iter().map(RecordBatch::num_rows).sum::<usize>(), 100),
            Err(error) => {
                assert!(error.to_string().contains("a.parquet"), "seed {seed}: {error}");
                errors += 1;
            }
        }
    }
    assert!(errors > 100, "{errors}");
}

#[test]
fn long_rows_among_short_ones_make_smaller_blocks() {
    const LONG: usize = 100_000;
    let lengths = || (0..20_300).map(|row| if (20_000..20_200).contains(&row) { LONG } else { 1 });
    let numbers = |is_null: bool| {
        let lists =
            lengths().map(move |length| Some(vec![(!is_null).then_some(7); length.div_ceil(8)]));
        Arc::new(ListArray::from_iter_primitive::<Int64Type, _, _>(lists)) as ArrayRef
    };
    let texts: ArrayRef =
        Arc::new(StringArray::from_iter_values(lengths().map(|it| "x".repeat(it))));
    for (column, has_dictionary) in
        [(numbers(false), true), (numbers(true), false), (texts.clone(), true), (texts, false)]
    {
        let rows = table([("id", id_table(0..20_300)["id"].clone()), ("x", column)]);
        let settings = WriterProperties::builder()
            .set_dictionary_enabled(has_dictionary)
            .set_write_batch_size(100)
            .set_data_page_row_count_limit(100);
        let mut writer =
            ArrowWriter::try_new(Vec::new(), rows.schema(), Some(settings.build())).unwrap();
        writer.write(&rows).unwrap();
        let folder = tempfile::tempdir().unwrap();
        put(folder.path(), "a", writer.into_inner().unwrap());
        let mut start = 0;
        for block in drain(Loader::builder().read(&open(folder.path(), "a").unwrap())).unwrap() {
            assert!(block.get_array_memory_size() < 5 << 20, "{}", rows.schema());
            assert!(block.columns() == rows.slice(start, block.num_rows()).columns());
            start += block.num_rows();
        }
        assert_eq!(start, rows.num_rows());
    }
}

#[test]
fn a_dictionary_that_the_decoder_cannot_make_comes_as_plain_values() {
    let numbers = Int64Array::from(vec![1, 0, 1]);
    for kind in [DataType::Boolean, DataType::Decimal128(30, 2)] {
        // As pyarrow does, the file holds plain values and says that they were a dictionary.
        let rows = table([("x", cast(&numbers, &kind).unwrap())]);
        let claimed = Schema::new(vec![Field::new("x", dictionary(DataType::Int32, kind), true)]);
        let mut settings = WriterProperties::default();
        parquet::arrow::add_encoded_arrow_schema_to_metadata(&claimed, &mut settings);
        let options =
            ArrowWriterOptions::new().with_properties(settings).with_skip_arrow_metadata(true);
        let mut writer =
            ArrowWriter::try_new_with_options(Vec::new(), rows.schema(), options).unwrap();
        writer.write(&rows).unwrap();
        let folder = tempfile::tempdir().unwrap();
        put(folder.path(), "a", writer.into_inner().unwrap());
        assert_eq!(read_all(folder.path(), "a").unwrap(), rows);
    }
}
