//! Giving a command again.

use std::fs;

use rustix::process::Signal;

use crate::{
    project::{Project, wait_until},
    tables::{project_with_input, read_output, sample, write},
};

const MAP: &str = "map in --out out --shards 4 --workers 1 --retries 0";
const FAILS_AT_TWO: &str = "echo $NEAP_INDEX >> ran; test $NEAP_INDEX != 2 -o -e fixed && cat";

fn half_done() -> Project {
    let project = project_with_input();
    project.neap(MAP, FAILS_AT_TWO).ends(1, "2 of 4 tasks committed");
    assert_eq!(project.visible("out"), ["part-00000.parquet", "part-00001.parquet"]);
    fs::remove_file(project.path("ran")).unwrap();
    project.write("fixed", "");
    project
}

#[test]
fn a_failed_job_runs_only_what_is_missing_with_its_recorded_shards() {
    let project = half_done();
    project.neap("map ./in/ --out ./out/ --shards 9", FAILS_AT_TWO).ends(0, "job 1 (sh) resumed");
    assert_eq!(project.lines("ran"), ["2", "3"]);
    assert_eq!(read_output(&project, "out"), sample());
}

#[test]
fn a_winner_that_has_gone_missing_runs_again() {
    let project = half_done();
    fs::remove_file(project.path("out/part-00001.parquet")).unwrap();
    project.neap(MAP, FAILS_AT_TWO).ok();
    assert_eq!(project.lines("ran"), ["1", "2", "3"]);
    assert_eq!(read_output(&project, "out"), sample());
}

#[test]
fn removing_the_output_or_overwriting_starts_afresh() {
    let (removed, overwritten) = (half_done(), half_done());
    fs::remove_dir_all(removed.path("out")).unwrap();
    for (project, flag) in [(removed, ""), (overwritten, "--overwrite")] {
        project.neap(&format!("{MAP} {flag}"), FAILS_AT_TWO).ends(0, "job 2 (sh) started");
        assert_eq!(project.lines("ran"), ["0", "1", "2", "3"]);
        assert_eq!(project.neap("status 1 --json", "").ok().json()["state"], "cancelled");
    }
}

#[test]
fn a_change_is_refused_once_work_is_committed() {
    let project = half_done();
    project.neap(MAP, "cat").ends(2, "the command has changed");
    project.neap(&format!("{MAP} --format csv"), FAILS_AT_TWO).ends(2, "the format has changed");
    write(&project.path("in/3.parquet"), &sample());
    project.neap(MAP, FAILS_AT_TWO).ends(2, "the input has changed");
    assert_eq!(project.visible("out").len(), 2);
}

#[test]
fn a_change_is_fine_while_nothing_is_committed() {
    let project = project_with_input();
    project.neap(MAP, "false").ends(1, "status 1");
    project.neap(MAP, "cat").ok();
    assert_eq!(read_output(&project, "out"), sample());
}

#[test]
fn overwriting_removes_only_what_neap_wrote() {
    let project = project_with_input();
    project.write("out/notes.txt", "mine");
    project.neap(MAP, "cat").ends(2, "holds \"notes.txt\"");
    project.neap(&format!("{MAP} --overwrite"), "cat").ok();
    project.neap(MAP, "cat").ends(2, "already holds a finished result");
    project.neap("map in --out out --shards 1 --overwrite --state other", "cat").ok();
    assert_eq!(project.visible("out"), ["_SUCCESS", "notes.txt", "part-00000.parquet"]);

    project.write("out/part-00007.parquet", "mine");
    project.neap(&format!("{MAP} --overwrite"), "cat").ends(2, "part-00007.parquet");
    assert_eq!(project.visible("out").len(), 4);
}

#[test]
fn a_task_never_replaces_a_users_file() {
    let project = Project::new();
    project.write("out/0.txt", "mine");
    let script = r#"echo ours > "$NEAP_OUTPUT/0.txt""#;
    project.neap("run --out out --overwrite", script).ends(1, "0.txt");
    assert_eq!(project.read("out/0.txt"), "mine");
    project.neap("run --out out --overwrite", "true").ok();
    assert_eq!(project.read("out/0.txt"), "mine");
}

#[test]
fn a_command_that_always_overwrites_still_resumes() {
    let (project, words) = (project_with_input(), format!("{MAP} --overwrite"));
    project.neap(&words, FAILS_AT_TWO).ends(1, "2 of 4 tasks committed");
    project.write("fixed", "");
    project.neap(&words, FAILS_AT_TWO).ends(0, "resumed");
    assert_eq!(project.lines("ran"), ["0", "1", "2", "2", "3"]);
}

#[test]
fn overwriting_spares_a_result_that_is_its_input_or_that_it_cannot_replace() {
    let project = project_with_input();
    project.neap(MAP, "cat").ok();
    project.write("cut/0.parquet", "PAR1");
    fs::create_dir(project.path("links")).unwrap();
    std::os::unix::fs::symlink("../out", project.path("links/out")).unwrap();
    project.neap("map links --out out --overwrite", "cat").ends(2, "input is inside the output");
    project.neap("map cut --out out --overwrite", "cat").ends(2, "The output is left as it was");
    assert_eq!(read_output(&project, "out"), sample());
}

#[test]
fn a_job_does_not_resume_on_a_finished_stage_that_has_lost_a_file() {
    let project = Project::new();
    let job = r#"
        [[stage]]
        name = "make"
        command = ["sh", "-c", "touch $NEAP_OUTPUT/made"]
        output = "out"
        [[stage]]
        after = ["make"]
        command = ["false"]
        retries = 0
    "#;
    project.write("job.toml", job);
    project.neap("run job.toml", "").ends(1, "status 1");
    fs::remove_file(project.path("out/made")).unwrap();
    project.neap("run job.toml", "").ends(2, "\"made\" is gone");
}

#[test]
fn an_interrupt_stops_the_tasks_and_keeps_what_is_committed() {
    let project = project_with_input();
    let script = "echo $NEAP_INDEX >> ran; [ $NEAP_INDEX != 2 -o -e fixed ] || sleep 600; cat";
    let mut running = project.start(&format!("{MAP} --json"), script);
    wait_until("the third task runs", || project.lines("ran").len() == 3);
    running.signal(Signal::INT);
    assert_eq!(running.wait().ends(130, "2 of 4 tasks committed").json()["state"], "paused");
    project.assert_nothing_runs();
    assert_eq!(project.visible("out"), ["part-00000.parquet", "part-00001.parquet"]);

    project.write("fixed", "");
    project.neap(MAP, script).ok();
    assert_eq!(project.lines("ran"), ["0", "1", "2", "2", "3"]);
    assert_eq!(read_output(&project, "out"), sample());
}
