//! Rust functions in a custom worker binary, which `neap-under-test` is.
#![cfg(target_os = "linux")]

use std::collections::BTreeSet;

use arrow::{array::AsArray, datatypes::Int64Type};
use rustix::process::Signal;

use crate::{
    project::{Project, signal, wait_until},
    tables::{ROWS, project_with_input, read_output, sample, write},
};

/// Each start of `act`, in order: its stage, index, attempt and process.
fn starts(project: &Project) -> Vec<(String, u32, u32, u32)> {
    let start = |line: &str| {
        let words: Vec<_> = line.split(' ').collect();
        let number = |place: usize| words[place].parse().unwrap();
        (words[0].to_owned(), number(1), number(2), number(3))
    };
    project.read("ran").lines().map(start).collect()
}

fn processes(project: &Project) -> BTreeSet<u32> {
    starts(project).into_iter().map(|(.., process)| process).collect()
}

#[test]
fn a_function_knows_its_task_and_publishes_what_it_leaves() {
    let project = Project::new();
    let words = r#"run --count 3 --out out --function act --args {"first":"write"}"#;
    project.neap(words, "").ok();
    assert_eq!(project.visible("out"), ["0", "1", "2", "_SUCCESS"]);
    assert_eq!(project.read("out/2"), "1 run 1");
    project.assert_nothing_runs();
}

#[test]
fn every_short_task_starts_exactly_once_though_queues_are_taken_back() {
    let project = Project::new();
    project.neap("run --count 20000 --workers 0..3 --function act", "").ok();
    let mut started: Vec<_> = starts(&project).into_iter().map(|it| (it.1, it.2)).collect();
    started.sort_unstable();
    assert!(started.into_iter().eq((0..20_000).map(|index| (index, 1))));
}

#[test]
fn a_failure_of_any_kind_names_its_cause() {
    for (first, limit, saying) in [
        ("error", "", "the function failed: no luck with 0"),
        ("panic", "", "the function panicked: bad index 0"),
        ("abort", "", "killed by signal 6 (SIGABRT)\n  | last words"),
        ("exit", "", "the process that ran the function exited with status 0"),
        ("overflow", "", "has overflowed its stack"),
        ("hang", "--timeout 300ms", "the function ran past its time-out of 300ms"),
        ("hog", "--resources memory=64MiB", "over its limit of 64.0 MiB"),
    ] {
        let project = Project::new();
        let words =
            format!(r#"run --retries 0 {limit} --function act --args {{"first":"{first}"}}"#);
        project.neap(&words, "").ends(1, saying);
        project.assert_nothing_runs();
    }
}

#[test]
fn a_failure_deep_in_a_queue_costs_only_its_own_attempt() {
    for (first, limit) in [("error", ""), ("panic", ""), ("abort", ""), ("hang", "--timeout 3s")] {
        let project = Project::new();
        let args = format!(r#"{{"first":"{first}","at":777}}"#);
        let words = format!(
            "run --count 1500 --workers 1 --retries 1 {limit} --function act --args {args}"
        );
        project.neap(&words, "").ok();
        let mut started: Vec<_> = starts(&project).into_iter().map(|it| (it.2, it.1)).collect();
        started.sort_unstable();
        assert!(started.into_iter().eq((0..1500).map(|it| (1, it)).chain([(2, 777)])), "{first}");
        assert_eq!(processes(&project).len() == 1, first == "error", "{first}");
        project.assert_nothing_runs();
    }
}

#[test]
fn tasks_queued_behind_a_stuck_one_run_elsewhere() {
    let project = Project::new();
    let words =
        r#"run --count 1500 --workers 2..2 --function act --args {"first":"hang","at":777}"#;
    let mut running = project.start(words, "");
    wait_until("every task has started", || project.lines("ran").len() == 1500);
    running.signal(Signal::INT);
    running.wait().ends(130, "");
    assert_eq!(project.lines("ran").len(), 1500);
    project.assert_nothing_runs();
}

#[test]
fn what_a_function_prints_goes_to_its_own_attempts_log() {
    let project = Project::new();
    project.neap(r#"run --count 600 --function act --args {"first":"print"}"#, "").ok();
    let logs = project.neap("logs 1 --json", "").ok().json();
    let texts = logs["logs"].as_array().unwrap().iter().map(|log| log["text"].as_str().unwrap());
    assert!(texts.eq((0..600).map(|it| format!("out {it}\nerr {it}\nend {it}"))), "{logs}");
}

#[test]
fn a_function_gets_variables_and_its_secrets_are_masked() {
    let project = Project::new();
    let words =
        r#"run --retries 0 --env MODE=test --secret KEY --function act --args {"first":"leak"}"#;
    let failed = project.start_with_env(words, "", &[("KEY", "hun\"ter2")]).wait();
    failed.ends(1, "the function failed: \"***\" was refused in test\n  | the key is ***");
    assert!(!project.neap("logs 1", "").ok().text().contains("ter2"));
}

#[test]
fn a_stuck_function_and_its_children_end_with_a_killed_worker() {
    let project = Project::new();
    let running = project.start(r#"run --retries 0 --function act --args {"first":"hang"}"#, "");
    wait_until("its child runs", || project.processes("601").len() == 1);
    signal(project.processes("worker")[0], Signal::KILL);
    running.wait().ok();
    project.assert_nothing_runs();
}

#[test]
fn a_state_is_built_once_and_ends_before_another_stage_gets_its_resources() {
    let project = Project::new();
    let stage = |name, after| {
        format!(
            "[[stage]]\nname = '{name}'\nafter = [{after}]\ncount = 50\nfunction = 'act-warm'\n"
        )
    };
    project.write("job.toml", stage("a", "") + &stage("b", "'a'"));
    project.neap("run job.toml --workers 1..1", "").ok();
    let built = project.read("built");
    assert_eq!(built.lines().map(|it| it.ends_with("false")).collect::<Vec<_>>(), [true, true]);
    assert_eq!(processes(&project).len(), 2);
}

#[test]
fn functions_without_a_state_share_a_process_across_stages_but_no_children() {
    let project = Project::new();
    let job = r#"
        [[stage]]
        name = "a"
        function = "act"
        args = { first = "leave-child" }
        [[stage]]
        name = "b"
        after = ["a"]
        function = "act"
        [[stage]]
        name = "c"
        after = ["b"]
        function = "act"
        env = { OTHER = "environment" }
        [[stage]]
        after = ["c"]
        command = ["sh", "-c", "touch up; until [ -e go ]; do sleep 0.05; done"]
    "#;
    project.write("job.toml", job);
    let running = project.start("run job.toml --workers 1..1", "");
    wait_until("the last stage runs", || project.path("up").exists());
    assert_eq!(project.processes("601"), []);
    wait_until("the idle slots have ended", || project.processes("slot").len() == 1);
    project.write("go", "");
    running.wait().ok();
    let [a, b, c] = [0, 1, 2].map(|it| starts(&project)[it].3);
    assert!(a == b && b != c);
}

#[test]
fn batches_pass_through_a_function_unchanged() {
    let project = project_with_input();
    project.neap("map in --out out --shards 5 --batch-size 70 --function same", "").ok();
    assert_eq!(read_output(&project, "out"), sample());

    write(&project.path("empty.parquet"), &sample().slice(0, 0));
    project.neap("map empty.parquet --out none --function same", "").ok();
    assert_eq!(read_output(&project, "none"), sample().slice(0, 0));
}

#[test]
fn a_function_on_batches_keeps_its_state_from_shard_to_shard() {
    let project = project_with_input();
    let words = r#"map in --out out --shards 6 --batch-size 50 --workers 1 --function scale --args {"factor":3}"#;
    project.neap(words, "").ok();
    let expected = (0..ROWS as i64).map(|id| (id != 777).then_some(id * 3));
    assert!(read_output(&project, "out")["scaled"].as_primitive::<Int64Type>().iter().eq(expected));
    assert_eq!(project.lines("built").len(), 1);
}

#[test]
fn a_function_that_does_not_fit_its_stage_says_how() {
    let project = project_with_input();
    for (words, saying) in [
        ("run --function same", "give the stage an `input`"),
        ("map in --out a --function no-op", "give the stage a `count`"),
        ("map in --out b --function scale", "`args` do not fit: missing field `factor`"),
        (r#"run --function act --args {"frist":1}"#, "unknown field `frist`"),
        (
            "map in --out c --function drift --shards 1 --batch-size 9",
            "(id: Int64) and a later one",
        ),
    ] {
        project.neap(&format!("{words} --retries 0"), "").ends(1, saying);
    }
}
