//! Mistakes get their cause and their exit status, and leave nothing that looks like a result.

use std::fs;

use crate::{
    project::{Project, wait_until},
    tables::project_with_input,
};

#[track_caller]
fn check(project: &Project, words: &str, script: &str, code: i32, saying: &str) {
    project.neap(words, script).ends(code, saying);
    assert_eq!(project.visible("out"), [""; 0]);
    project.assert_nothing_runs();
}

#[test]
fn a_wrong_request_is_refused() {
    let project = project_with_input();
    project.write("script", "#!/bin/sh\n");
    for (words, saying) in [
        ("map missing --out out -- cat", "missing"),
        ("map in --out out -- no-such-program", "was not found on PATH"),
        ("map in --out out -- ./script", "chmod +x"),
        ("map in --out out", "<COMMAND>"),
        ("map in --out in/out -- cat", "the output is inside the input"),
        ("map in/0.parquet --out in --overwrite -- cat", "the input is inside the output"),
        ("map in --out script -- cat", "cannot use the output"),
        ("map in --out out --columns scroe -- cat", "scroe"),
        ("map in --out out --shards 0 -- cat", "shards must be from 1"),
        ("map in --out out --format xml -- cat", "xml"),
        ("run --count 0 -- true", "must be from 1"),
        ("run --resources cpu=2 -- true", "the largest worker on offer has cpu=1"),
        ("run --workers 3..1 -- true", "the minimum is above the maximum"),
        ("run --state script -- true", "script"),
        ("run missing.toml", "cannot read the job file missing.toml"),
        ("data info missing", "missing"),
        ("status 7", "has no job \"7\""),
    ] {
        check(&project, words, "", 2, saying);
    }
}

#[test]
fn a_truncated_file_fails_the_read() {
    let project = project_with_input();
    let whole = fs::read(project.path("in/1.parquet")).unwrap();
    project.write("in/1.parquet", &whole[..whole.len() / 2]);
    for words in ["map in --out out -- cat", "data info in", "data cat in"] {
        check(&project, words, "", 1, "1.parquet");
    }
}

#[test]
fn damage_inside_a_file_fails_the_task_though_its_command_is_content() {
    let project = project_with_input();
    let mut bytes = fs::read(project.path("in/1.parquet")).unwrap();
    bytes[4..200].fill(0xff);
    project.write("in/1.parquet", bytes);
    check(
        &project,
        "map in --out out --format csv --shards 1 --retries 0 -- cat",
        "",
        1,
        "1.parquet",
    );
}

#[test]
fn a_bad_answer_or_exit_fails_the_job() {
    let project = project_with_input();
    for (format, script, saying) in [
        ("arrow", "echo hello", "not an Arrow stream"),
        ("arrow", "head -c 900", "the answer"),
        ("arrow", "yes", "not an Arrow stream"),
        ("csv", r"printf 'a,b\n1,2\n3\n'", "line 3"),
        ("csv", "tail -n 1", "start every answer with a header line"),
        ("jsonl", "echo '[1]'", "line 1"),
        ("csv", "cat; echo why >&2; exit 3", "exited with status 3\n  | why"),
        ("arrow", "echo Traceback; exit 1", "exited with status 1"),
        ("arrow", "kill -SEGV $$", "SIGSEGV"),
    ] {
        check(
            &project,
            &format!("map in --out out --retries 0 --format {format}"),
            script,
            1,
            saying,
        );
    }
}

#[test]
fn conflicting_answers_fail_the_stage_before_the_second_is_visible() {
    let project = project_with_input();
    let script = r#""$NEAP" add-column int64,text"#;
    project.neap("map in --out out --shards 2 --workers 1", script).ends(1, "extra");
    assert_eq!(project.visible("out"), ["part-00000.parquet"]);
}

#[test]
fn csv_answers_without_a_header_fail_the_stage() {
    let project = project_with_input();
    let words = "map in --out out --format csv --shards 2 --columns id,score";
    project.neap(words, "tail -n +2 | cut -d, -f1").ends(1, "start every answer with a header");
    assert!(!project.path("out/_SUCCESS").exists());
}

#[test]
fn two_tasks_may_not_leave_the_same_name() {
    let project = Project::new();
    let script = r#"touch "$NEAP_OUTPUT/same""#;
    project.neap("run --count 2 --out out", script).ends(1, "and so did task");
    assert_eq!(project.visible("out"), ["same"]);
}

#[test]
fn a_folder_in_use_is_refused_from_any_state() {
    let project = project_with_input();
    let first =
        project.start("map in --out out", "touch up; until [ -e go ]; do sleep 0.05; done; cat");
    wait_until("a task runs", || project.path("up").exists());
    project.neap("map in --out out -- cat", "").ends(2, "in use by job 1");
    project.neap("map in --out out --overwrite -- cat", "").ends(2, "in use by job 1");
    project.neap("map in --out out --state other -- cat", "").ends(2, "another state");
    project.write("go", "");
    first.wait().ok();
}

#[test]
fn a_job_file_is_refused_with_its_line() {
    let project = Project::new();
    for (keys, saying) in [
        ("retrys = 1", "line 4: unknown key `retrys`: did you mean `retries`?"),
        ("timeout = \"20 parsecs\"", "line 4: this is not a length of time"),
        ("resources = { memory = \"1GiBs\" }", "line 4: \"1GiBs\" is not an amount of memory"),
        ("after = [\"only\"]", "line 4: stages wait for each other in a cycle"),
        ("after = [\"olny\"]", "line 4: no stage is named `olny`: did you mean `only`?"),
        ("shards = 2", "line 4: `shards` needs an `input`"),
        ("input = \"in\"", "line 4: a stage with an input needs an `output`"),
        ("count = ", "line 4"),
    ] {
        project.write(
            "job.toml",
            format!("[[stage]]\nname = \"only\"\ncommand = [\"true\"]\n{keys}\n"),
        );
        check(&project, "run job.toml", "", 2, saying);
    }
}
