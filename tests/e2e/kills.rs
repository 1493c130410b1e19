//! SIGKILL, at chosen and at random moments. These find processes through Linux's `/proc`.
#![cfg(target_os = "linux")]

use std::{thread, time::Duration};

use rustix::process::Signal;

use crate::{
    project::{Project, signal, wait_until},
    tables::{project_with_input, read_output, sample},
};

/// Notes each start, and each start of a task whose part is already visible.
const NOTING_CAT: &str = r#"echo $NEAP_INDEX >> ran
    [ ! -e out/$(printf part-%05d.parquet $NEAP_INDEX) ] || echo $NEAP_INDEX >> ran-again
    sleep 0.05; cat"#;

#[test]
fn every_row_comes_once_whatever_is_killed_whenever() {
    let seeds = std::env::var("NEAP_KILL_SEEDS").map_or(4, |seeds| seeds.parse().unwrap());
    for seed in 0..seeds {
        let (project, mut random) = (project_with_input(), fastrand::Rng::with_seed(seed));
        let format = random.choice(["arrow", "csv", "jsonl"]).unwrap();
        let words =
            format!("map in --out out --shards 12 --workers 0..3 --retries 9 --format {format}");
        let mut running = project.start(&words, NOTING_CAT);
        for _ in 0..6 {
            // The pause is the random moment, and nothing is assumed to have happened in it.
            thread::sleep(Duration::from_millis(random.u64(..200)));
            let victims =
                random.choice([&["map"][..], &["worker"], &["slot"], &["map", "worker", "slot"]]);
            for &role in victims.unwrap() {
                if role == "map" {
                    running.signal(Signal::KILL);
                    running.wait();
                    running = project.start(&words, NOTING_CAT);
                } else if let Some(victim) = random.choice(project.processes(role)) {
                    signal(victim, Signal::KILL);
                }
            }
        }
        let last = running.wait();
        let was_done = last.code == 2 && last.stderr.contains("already holds a finished result");
        assert!(last.code == 0 || was_done, "seed {seed}: {}", last.stderr);
        assert_eq!(read_output(&project, "out"), sample(), "seed {seed}");
        assert_eq!(project.read("ran-again"), "", "seed {seed}");
        project.assert_nothing_runs();
    }
}

#[test]
fn a_killed_worker_takes_its_task_tree_along_and_costs_no_retry() {
    let project = Project::new();
    let script = "[ $NEAP_ATTEMPT = 2 ] || { (setsid sleep 601 &); sleep 602; }";
    let running = project.start("run --retries 0", script);
    wait_until("the task runs", || project.processes("60").len() == 2);
    signal(project.processes("worker")[0], Signal::KILL);
    running.wait().ok();
    project.assert_nothing_runs();
}

#[test]
fn tasks_outlive_a_killed_controller_and_the_next_adopts_them() {
    let project = Project::new();
    let words = "run --count 2 --workers 2 --out out";
    let script = r#"echo $NEAP_INDEX >> ran; until [ -e go$NEAP_INDEX ]; do sleep 0.05; done
        touch "$NEAP_OUTPUT/$NEAP_INDEX""#;
    let mut first = project.start(words, script);
    wait_until("both tasks run", || project.lines("ran").len() == 2);
    first.signal(Signal::KILL);
    first.wait();
    project.write("go0", "");
    wait_until("one task has staged its file", || project.visible("out/_neap").len() == 2);
    assert_eq!(project.visible("out"), [""; 0]);

    let second = project.start(words, script);
    wait_until("its file is published", || project.visible("out") == ["0"]);
    project.write("go1", "");
    second.wait().ok();
    assert_eq!(project.lines("ran"), ["0", "1"]);
    project.assert_nothing_runs();
}

#[test]
fn a_killed_commands_job_does_not_run_under_another_and_its_workers_are_ended() {
    let project = Project::new();
    let mut first = project.start("run --count 5 --workers 1", "echo x >> ran; sleep 600");
    wait_until("a task runs", || project.lines("ran").len() == 1);
    first.signal(Signal::KILL);
    first.wait();
    project.neap("run --workers 2 -- true", "").ok();
    project.assert_nothing_runs();
    assert_eq!(project.lines("ran").len(), 1);
    assert_eq!(project.neap("status 1 --json", "").ok().json()["state"], "paused");
}
