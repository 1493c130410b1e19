//! `neap run`, with a count and with a job file.

use std::fs;

use arrow::{array::AsArray, datatypes::Float64Type};

use crate::{
    project::{Project, checkout},
    tables::read_output,
};

#[test]
fn counted_tasks_see_who_they_are_and_publish_what_they_leave() {
    let project = Project::new();
    let script = r#"mkdir "$NEAP_OUTPUT/a b"
        echo $NEAP_JOB $NEAP_STAGE $NEAP_INDEX $NEAP_ATTEMPT > "$NEAP_OUTPUT/a b/$NEAP_INDEX#1"
        test $NEAP_INDEX != 1 || test $NEAP_ATTEMPT = 2"#;
    project.neap("run --count 3 --out out", script).ends(0, "succeeded");
    assert_eq!(project.visible("out"), ["_SUCCESS", "a b"]);
    let files = ["0#1", "1#1", "2#1"].map(|name| project.read(&format!("out/a b/{name}")));
    assert_eq!(files, ["1 run 0 1\n", "1 run 1 2\n", "1 run 2 1\n"]);
    project.assert_nothing_runs();
}

#[test]
fn a_finished_job_with_no_output_runs_anew() {
    let project = Project::new();
    for job in ["1", "2"] {
        assert_eq!(project.neap("run --count 2 --json", "echo x >> ran").ok().json()["job"], job);
    }
    assert_eq!(project.lines("ran").len(), 4);
}

#[test]
fn workers_may_exceed_the_cores() {
    let project = Project::new();
    let meet = "echo x >> here; until [ $(wc -l < here) -ge 9 ]; do sleep 0.05; done";
    project.neap("run --count 9 --workers 0..9", meet).ok();
    project.assert_nothing_runs();
}

#[test]
fn no_more_tasks_run_at_once_than_there_are_workers() {
    let project = Project::new();
    project.neap("run --count 20 --workers 0..1 --retries 0", "mkdir alone && rmdir alone").ok();
}

#[test]
fn a_task_past_its_time_out_is_ended_with_its_whole_tree() {
    let project = Project::new();
    let script = "(setsid sleep 600 &); sleep 600";
    project.neap("run --timeout 300ms --retries 0", script).ends(1, "time-out of 300ms");
    project.assert_nothing_runs();
}

#[test]
fn the_quick_start_runs_twice() {
    let (project, example) = (Project::new(), checkout().join("examples/quickstart"));
    project.write("example/job.toml", fs::read(example.join("job.toml")).unwrap());
    std::os::unix::fs::symlink(example.join("readings"), project.path("example/readings")).unwrap();
    for _ in 0..2 {
        let finished = project.neap("run example/job.toml", "").ends(0, "workers: 0 (");
        assert!(finished.stderr.contains("example/out/frost"));
    }
    let converted = read_output(&project, "example/out/converted");
    assert_eq!(converted.num_rows(), 4 * 365 * 24);
    let celsius = converted["celsius"].as_primitive::<Float64Type>().values();
    let frosts = celsius.iter().filter(|&&celsius| celsius * 1.8 + 32.0 < 10.0).count();
    assert!(frosts > 0);
    assert_eq!(read_output(&project, "example/out/frost").num_rows(), frosts);
}

#[test]
fn a_failed_stage_skips_only_those_after_it() {
    let project = Project::new();
    let job = r#"
        [[stage]]
        name = "bad"
        command = ["test", "-e", "fixed"]
        retries = 0
        [[stage]]
        name = "later"
        after = ["bad"]
        command = ["sh", "-c", "echo later >> ran"]
        [[stage]]
        name = "apart"
        command = ["sh", "-c", "echo apart >> ran"]
    "#;
    project.write("job.toml", format!("\u{feff}{}", job.replace('\n', "\r\n")));
    let status = project.neap("run job.toml --json", "").ends(1, "stage `bad` failed").json();
    assert_eq!(
        [0, 1, 2].map(|it| &status["stages"][it]["state"]),
        ["failed", "skipped", "succeeded"]
    );
    project.write("fixed", "");
    project.neap("run job.toml", "").ends(0, "resumed");
    assert_eq!(project.lines("ran"), ["apart", "later"]);
}
