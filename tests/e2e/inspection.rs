//! `status`, `logs` and `data`, with no controller running.

use arrow::{compute::concat_batches, ipc::reader::StreamReader};
use serde_json::json;

use crate::{
    project::Project,
    tables::{ROWS, project_with_input, sample},
};

#[test]
fn looking_at_a_missing_state_creates_nothing() {
    let project = Project::new();
    assert_eq!(project.neap("status --json", "").ok().json(), json!({ "jobs": [] }));
    project.neap("logs 1", "").ends(2, "has no job");
    assert_eq!(project.visible("."), [""; 0]);
}

#[test]
fn status_and_logs_tell_of_a_failed_job() {
    let project = Project::new();
    let script = "echo out $NEAP_INDEX; echo err $NEAP_ATTEMPT >&2; test $NEAP_INDEX = 0";
    project
        .neap("run --count 2 --retries 1 --workers 1 --name sweep", script)
        .ends(1, "neap logs 1");
    let status = project.neap("status sweep --json", "").ok().json();
    assert_eq!((&status["job"], &status["state"]), (&json!("1"), &json!("failed")));
    assert_eq!(status["tasks"], json!({ "total": 2, "succeeded": 1, "failed": 1, "running": 0 }));
    assert!(project.neap("status", "").ok().text().contains("1/2, 1 failed"));

    let failed = "neap: the command exited with status 1";
    let attempt = |n| format!("==> run, task 1, attempt {n} <==\nout 1\nerr {n}\n{failed}\n");
    assert_eq!(project.neap("logs 1 --task 1", "").ok().text(), attempt(1) + &attempt(2));
    assert_eq!(project.neap("logs 1 --json", "").ok().json()["logs"][0]["text"], "out 0\nerr 1\n");
}

#[test]
fn a_flood_is_cut_from_the_middle_of_a_log() {
    let project = Project::new();
    project.neap("run", "echo first; yes | head -c 20000000; echo last").ok();
    let logs = project.neap("logs 1", "").ok();
    assert!(logs.stdout.len() < 9 << 20 && logs.text().contains("bytes are left out"));
    assert!(logs.text().contains("<==\nfirst\n") && logs.text().ends_with("y\nlast\n"));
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
