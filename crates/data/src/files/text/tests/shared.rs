//! Files from other writers.

use arrow::array::AsArray;
use arrow::datatypes::{DataType, Int64Type};

use super::*;
use crate::files::text::csv::{Dialect, Record};

fn shared(name: &str) -> String {
    let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/data/csv");
    std::fs::read_to_string(folder.join(name)).unwrap()
}

fn read(bytes: &[u8]) -> RecordBatch {
    load(&[("t.csv", bytes)], "", None, Sizes::of(bytes.len() as u64), 2).unwrap()
}

/// Writes `text` again with other delimiters and line ends, and with each field through `spell`.
fn resave(text: &str, delimiter: &str, end: &str, spell: fn(&str) -> String) -> String {
    let dialect = Dialect { delimiter: b',', quotes: true, trim: false };
    let (mut at, mut record, mut saved) = (0, Record::default(), String::new());
    while at < text.len() {
        at = record.split(dialect, text, at).unwrap();
        let fields: Vec<_> = record.cells(text).map(|cell| spell(cell.text)).collect();
        saved += &(fields.join(delimiter) + end);
    }
    saved
}

#[test]
#[ignore = "needs ../shared"]
fn each_file_gives_its_figures_however_it_is_saved() {
    let figures = [
        ("weather.csv", (26_115, 15), Some(("wind_dir", 460, 5_124_870))),
        ("planes.csv", (3_322, 9), Some(("speed", 3_299, 5_446))),
        ("airports.csv", (1_458, 8), Some(("alt", 0, 1_460_064))),
        ("airlines.csv", (16, 2), None),
        ("penguins.csv", (344, 8), Some(("body_mass_g", 2, 1_437_000))),
        ("penguins-raw.csv", (344, 17), Some(("Body Mass (g)", 2, 1_437_000))),
    ];
    for (name, shape, column) in figures {
        let text = shared(name);
        let rows = read(text.as_bytes());
        assert_eq!((rows.num_rows(), rows.num_columns()), shape, "{name}");
        if let Some((column, nulls, sum)) = column {
            let values = rows[column].as_primitive::<Int64Type>();
            assert_eq!(
                (rows[column].null_count(), arrow::compute::sum(values)),
                (nulls, Some(sum))
            );
        }
        for (column, data_type) in [("faa", DataType::Utf8), ("precip", DataType::Float64)] {
            assert!(
                rows.column_by_name(column).is_none_or(|found| *found.data_type() == data_type)
            );
        }
        let quote: fn(&str) -> String = |field| format!("\"{}\"", field.replace('"', "\"\""));
        let comma: fn(&str) -> String = |field| {
            if field.parse::<f64>().is_ok() { field.replace('.', ",") } else { field.into() }
        };
        let resaved = [
            resave(&text, ";", "\r\n", comma),
            resave(&text, "\t", "\r", str::to_owned),
            resave(&text, "|", "|\n\n", str::to_owned),
            resave(&text, ", ", "\n", quote),
            format!("sep=;\n{}", resave(&text, ";", "\n;\n", str::to_owned)),
            format!("A title\n\n{}", text.trim_end()),
            format!("A title\n{text}"),
            format!("A title{}\n{text}", ",".repeat(shape.1 - 1)),
            format!("A title, 2024\n\n{text}"),
        ];
        for (way, bytes) in
            resaved.map(String::into_bytes).into_iter().chain(stored_forms(&text)).enumerate()
        {
            assert!(read(&bytes) == rows, "{name}, way {way}");
        }
    }
}
