//! `neap map` on good input.

use arrow::{
    array::{Array, AsArray},
    datatypes::{DataType, Float64Type, Int64Type},
};
use serde_json::{Value, json};

use crate::tables::{ROWS, project_with_input, read_output, sample, write};

#[test]
fn cat_gives_the_input_back_in_every_format() {
    let project = project_with_input();
    for format in ["arrow", "csv", "jsonl"] {
        let line = format!("map in --out {format} --format {format} --shards 5 --json -- cat");
        let status = project.neap(&line, "").ok().json();
        assert_eq!(status["state"], "succeeded");
        assert_eq!(
            status["tasks"],
            json!({ "total": 5, "succeeded": 5, "failed": 0, "running": 0 })
        );
        assert_eq!(read_output(&project, format), sample());
        project.assert_nothing_runs();
    }
}

#[test]
fn the_manifest_names_each_part_with_its_rows_and_inputs() {
    let project = project_with_input();
    project.neap("map in --out out --shards 3 -- cat", "").ok();
    let manifest: Value = serde_json::from_str(&project.read("out/_SUCCESS")).unwrap();
    assert_eq!(manifest["rows"], ROWS);
    for index in 0..3 {
        let part = &manifest["parts"][index];
        assert_eq!(part["name"], format!("part-0000{index}.parquet"));
        assert_eq!(part["rows"], 400);
        assert!(
            part["inputs"][0]["url"].as_str().unwrap().ends_with(&format!("/in/{index}.parquet"))
        );
        assert_ne!(part["inputs"][0]["version"].as_str().unwrap(), "");
    }
}

#[test]
fn the_shards_follow_the_workers() {
    let project = project_with_input();
    let status = project.neap("map in --out out --workers 0..3 --json -- cat", "").ok().json();
    assert_eq!(status["tasks"]["total"], 3);
}

#[test]
fn parts_of_narrower_types_are_rewritten_without_running_again() {
    let project = project_with_input();
    let script = r#"echo $NEAP_INDEX >> ran; exec "$NEAP" add-column int32,int64,int32"#;
    project.neap("map in --out out --shards 3", script).ok();
    let output = read_output(&project, "out");
    let expected: Vec<_> = (0..ROWS as i64).map(|id| id * 2).collect();
    assert_eq!(output["extra"].as_primitive::<Int64Type>().values(), &expected[..]);
    assert_eq!(project.lines("ran"), ["0", "1", "2"]);
}

#[test]
fn empty_and_all_null_answers_take_the_schema_of_the_rest() {
    let project = project_with_input();
    let script = r"case $NEAP_INDEX in 0) ;; 1) printf 'id,x\n1,\n';; 2) printf 'id,x\n2,5\n';;
        *) printf 'id,x\n3,0.5\n';; esac";
    project.neap("map in --out out --format csv --shards 4", script).ok();
    let output = read_output(&project, "out");
    assert_eq!(output["id"].as_primitive::<Int64Type>().values(), &[1, 2, 3]);
    let x: Vec<_> = output["x"].as_primitive::<Float64Type>().iter().collect();
    assert_eq!(x, [None, Some(5.0), Some(0.5)]);
}

#[test]
fn a_command_may_stop_reading_or_leave_a_child_behind() {
    let project = project_with_input();
    let script = "sleep 600 & head -n 2";
    project.neap("map in --out out --format csv --columns id --shards 3", script).ok();
    let output = read_output(&project, "out");
    assert_eq!(output["id"].as_primitive::<Int64Type>().values(), &[0, 400, 800]);
    project.assert_nothing_runs();
}

#[test]
fn a_filter_that_matches_nothing_gives_the_inputs_columns() {
    let project = project_with_input();
    project.neap("map in --out out --format jsonl", "grep nowhere || true").ok();
    assert_eq!(read_output(&project, "out"), sample().slice(0, 0));
}

#[test]
fn an_input_with_no_rows_gives_an_output_with_its_columns() {
    let project = project_with_input();
    write(&project.path("none.parquet"), &sample().slice(0, 0));
    project.neap("map none.parquet --out out -- cat", "").ok();
    let output = read_output(&project, "out");
    assert_eq!((output.num_rows(), output["score"].data_type()), (0, &DataType::Float32));
}
