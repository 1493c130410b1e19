//! `neap data`, and jobs on inputs other than Parquet.

use std::fmt::Write;

use arrow::{
    array::{AsArray, RecordBatch},
    compute::concat_batches,
    datatypes::Int64Type,
    ipc::reader::StreamReader,
};
use serde_json::json;

use crate::{
    project::Project,
    tables::{ROWS, project_with_input, read_output, sample},
};

fn ids_of(batch: &RecordBatch) -> Vec<i64> {
    batch["id"].as_primitive::<Int64Type>().values().to_vec()
}

/// The ids of each batch of `neap data cat in FLAGS`.
fn cat(project: &Project, flags: &str) -> Vec<Vec<i64>> {
    let stream = project.neap(&format!("data cat in {flags}"), "").ok().stdout;
    StreamReader::try_new(&stream[..], None).unwrap().map(|it| ids_of(&it.unwrap())).collect()
}

fn has_each_row_once(batches: &[Vec<i64>]) -> bool {
    let mut ids = batches.concat();
    ids.sort_unstable();
    ids.into_iter().eq(0..ROWS as i64)
}

#[test]
fn data_info_counts_rows_and_lists_columns() {
    let info = project_with_input().neap("data info in --json", "").ok().json();
    assert_eq!((&info["rows"], &info["files"]), (&json!(ROWS), &json!(3)));
    assert_eq!(info["columns"][2], json!({ "name": "score", "type": "Float32" }));
}

#[test]
fn data_cat_gives_exact_batches() {
    let project = project_with_input();
    let stream = project.neap("data cat in --batch-size 333", "").ok().stdout;
    let batches: Vec<_> =
        StreamReader::try_new(&stream[..], None).unwrap().map(Result::unwrap).collect();
    assert_eq!(batches.iter().map(|it| it.num_rows()).collect::<Vec<_>>(), [333, 333, 333, 201]);
    assert_eq!(concat_batches(&batches[0].schema(), &batches).unwrap(), sample());

    let csv = project.neap("data cat in/*.parquet --format csv --columns score,id", "").ok();
    assert!(csv.text().starts_with("score,id\n,0\n0.25,1\n"), "{}", &csv.text()[..40]);
}

const SHUFFLE: &str = "--batch-size 64 --shuffle-rows 200 --seed 3";

#[test]
fn a_shuffle_follows_its_seed_and_epoch_alone() {
    let project = project_with_input();
    let batches = cat(&project, SHUFFLE);
    assert!(has_each_row_once(&batches) && !batches.concat().is_sorted());
    for same in ["--threads 1", "--memory 1MiB", "--epoch 0", "--schema-from in/1.parquet"] {
        assert_eq!(cat(&project, &format!("{SHUFFLE} {same}")), batches, "{same}");
    }
    assert_ne!(cat(&project, &format!("{SHUFFLE} --epoch 1")), batches);
    assert_eq!(cat(&project, &format!("{SHUFFLE} --drop-last")), batches[..ROWS / 64]);
}

#[test]
fn a_saved_state_goes_on_alone_or_on_several_ranks() {
    let project = project_with_input();
    let first = cat(&project, &format!("{SHUFFLE} --max-batches 5 --save state"));
    let rest = |flags: &str| cat(&project, &format!("{SHUFFLE} --resume state {flags}"));
    assert_eq!([first.clone(), rest("")].concat(), cat(&project, SHUFFLE));
    let ranks = (0..3).flat_map(|rank| rest(&format!("--rank {rank} --world-size 3")));
    assert!(has_each_row_once(&[first, ranks.collect()].concat()));

    rest("--save state");
    assert_eq!(rest(""), cat(&project, &format!("{SHUFFLE} --epoch 1")));
    project.neap("data cat in --batch-size 5 --resume state", "").ends(2, "batch size 64");
}

#[test]
fn wrong_loader_options_are_refused() {
    let project = project_with_input();
    for (flags, phrase) in [
        ("--rank 2 --world-size 2", "no rank 2"),
        ("--world-size 2", "needs --rank"),
        ("--batch-size 0", "at least 1"),
        ("--even pad", "needs a batch size"),
        ("--shuffle-rows 1000 --memory 1KiB", "raise the limit"),
        ("--text delimitr=x", "delimiter"),
        ("--resume in/0.parquet", "not a loader's state"),
        ("--save absent/state", "cannot save"),
    ] {
        assert_eq!(project.neap(&format!("data cat in {flags}"), "").ends(2, phrase).text(), "");
    }
}

#[test]
fn bench_counts_what_it_read() {
    let flags = format!("data bench in {SHUFFLE} --rank 0 --world-size 2 --format csv --json");
    let figures = project_with_input().neap(&flags, "").ok().json();
    assert_eq!((&figures["rows"], &figures["batches"]), (&json!(600), &json!(10)));
    for time in ["waiting", "formatting", "fetching", "decoding", "batching"] {
        assert!(figures["times"][time].as_f64().unwrap() > 0.0, "{time}");
    }
}

#[test]
fn one_text_file_is_cut_into_shards_that_agree_on_its_types() {
    let project = Project::new();
    let (mut csv, mut jsonl) = ("id;note;day;late\r\n".to_owned(), String::new());
    for id in 0..20_000 {
        let late = if id == 19_999 { "0,5" } else { "1" };
        write!(csv, "{id};\"two\nlines\";03/04/2024;{late}\r\n").unwrap();
        let late = late.replace(',', ".");
        writeln!(jsonl, r#"{{"id": {id}, "note": "two\nlines", "late": {late}}}"#).unwrap();
    }
    project.write("year=2024/a.csv", csv);
    project.write("year=2024/a.jsonl", jsonl);
    for format in ["csv", "jsonl"] {
        let words = format!("map year=2024/a.{format} --out {format} --shards 5 --text dates=dmy");
        project.neap(&words, "cat").ok();
        assert_eq!(project.visible(format).len(), 6);
        let rows = read_output(&project, format);
        assert!(ids_of(&rows).into_iter().eq(0..20_000));
        assert!(rows["note"].as_string::<i32>().iter().all(|note| note == Some("two\nlines")));
        let kind = |name: &str| rows.column_by_name(name).map(|it| it.data_type().to_string());
        assert_eq!(kind("late").unwrap(), "Float64");
        assert!(rows["year"].as_primitive::<Int64Type>().iter().all(|year| year == Some(2024)));
        assert_eq!(kind("day").as_deref(), (format == "csv").then_some("Date32"));
    }
}

#[test]
fn a_bad_row_stops_a_job_before_it_starts() {
    let project = Project::new();
    project.write("a.csv", "id,name\n1,a\n2,b,c\n");
    let failed = project.neap("map a.csv --out out", "cat");
    assert!(failed.code != 0 && failed.stderr.contains("a.csv: line 3"), "{}", failed.stderr);
    assert_eq!(project.visible("out"), [""; 0]);
}
