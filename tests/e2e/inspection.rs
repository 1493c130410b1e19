//! `status` and `logs`, with no controller running.

use serde_json::json;

use crate::project::Project;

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
