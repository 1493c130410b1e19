//! `neap fleet list`, `scale` and `purge`, and workers that lose touch. These find processes through
//! Linux's `/proc`.
#![cfg(target_os = "linux")]

use std::fs;

use rustix::process::Signal;
use serde_json::json;

use crate::{
    fleet_support::*,
    project::{Project, signal, wait_until},
};

const RUN_TWO: &str = "run --count 2 --config c.toml";

/// Two workers with a task each, whose controller has been killed.
fn orphans(alone_limit: &str) -> Project {
    let project = priced_project(&format!("alone_limit = \"{alone_limit}\""), "max = 2", 1.0);
    let mut running = project.start(RUN_TWO, HELD);
    wait_for_starts(&project, 2);
    running.signal(Signal::KILL);
    running.wait();
    project
}

#[test]
fn looking_at_no_fleet_or_purging_it_creates_nothing() {
    let project = priced_project("", "max = 2", 1.0);
    let listed = fleet(&project);
    assert_eq!((&listed["machines"], &listed["pools"][0]["max"]), (&json!([]), &json!(2)));
    let purged = project.neap("fleet purge", "").ends(0, "only this machine was searched");
    assert_eq!(purged.text(), "ended 0 machines\n");
    project.neap("fleet scale cpus 0..1 --config c.toml", "").ends(2, "did you mean `cpu`?");
    project.neap("fleet scale cpu 0..1", "").ends(2, "--config names a cluster file");
    project.neap("fleet scale cpu 2..1", "").ends(2, "the minimum is above the maximum");
    assert_eq!(project.visible("."), ["c.toml"]);
}

#[test]
fn a_scale_takes_effect_at_once_and_lasts_until_the_file_changes() {
    let project = priced_project("", "max = 2\nidle = \"1m\"", 1.0);
    let running = project.start("run --count 4 --workers 1 --config c.toml", HELD);
    wait_for_starts(&project, 1);
    project.neap("fleet scale gpu 0..3", "").ends(2, "no pool is named `gpu`");
    let scaled = project.neap("fleet scale cpu 0..3 --json", "").ok().json();
    assert_eq!(scaled, json!({ "pool": "cpu", "min": 0, "max": 3, "controller": true }));
    wait_for_starts(&project, 3);
    assert_eq!(list(&fleet(&project), "machines").len(), 3);
    project.write("go", "");
    running.wait().ok();
    assert_eq!(fleet(&project)["pools"][0]["max"], 3);

    project.neap("fleet scale cpu 0..0 --config c.toml", "").ends(0, "no controller runs");
    project.neap("run --config c.toml -- true", "").ends(2, "max is 0");
    project.write("c.toml", project.read("c.toml").replace("max = 2", "max = 1"));
    project.neap("run --config c.toml -- true", "").ok();
    assert_eq!(fleet(&project)["pools"][0]["max"], 1);
}

#[test]
fn a_minimum_starts_machines_and_lowering_the_maximum_ends_the_idle_ones() {
    let project = priced_project("", "max = 1\nidle = \"1h\"", 1.0);
    let running = project.start("run --config c.toml", HELD);
    wait_for_starts(&project, 1);
    for (size, machines) in [("3..3", 3), ("0..1", 1)] {
        project.neap(&format!("fleet scale cpu {size}"), "").ok();
        wait_until("the pool has its size", || {
            let listed = fleet(&project);
            let listed = list(&listed, "machines");
            listed.len() == machines && listed.iter().all(|it| it["status"] == "running")
        });
    }
    project.write("go", "");
    running.wait().ok();
    assert_eq!(project.lines("ran"), ["run0"]);
}

#[test]
fn machines_with_no_controller_are_listed_and_purged_and_the_job_resumes() {
    let project = orphans("10m");
    let listed = project.neap("fleet list", "").ok();
    assert!(listed.text().contains("2 machines at 2.00 an hour"), "{}", listed.text());
    assert!(listed.text().contains("problem: no controller"), "{}", listed.text());
    project.neap("update 1 --budget 100", "").ok();
    assert_eq!(project.processes("worker").len(), 2);

    let purged = project.neap("fleet purge --json", "").ok().json();
    assert_eq!((list(&purged, "ended").len(), &purged["records"]), (2, &json!("updated")));
    project.assert_nothing_runs();
    let after = fleet(&project);
    assert_eq!(list(&after, "ended").iter().filter(|it| it["status"] == "terminated").count(), 2);
    project.write("go", "");
    project.neap(RUN_TWO, HELD).ends(0, "resumed");
}

#[test]
fn purge_ends_the_machines_of_a_deleted_state_and_no_others() {
    let (project, neighbour) = (orphans("10m"), orphans("10m"));
    fs::remove_dir_all(project.path(".neap")).unwrap();
    assert_eq!(list(&fleet(&project), "machines").len(), 2);
    let purged = project.neap("fleet purge --json", "").ok().json();
    assert_eq!((list(&purged, "ended").len(), &purged["records"]), (2, &json!("missing")));
    project.assert_nothing_runs();
    assert_eq!(neighbour.processes("worker").len(), 2);
}

#[test]
fn purge_needs_neither_a_readable_state_nor_a_good_cluster_file() {
    let project = orphans("10m");
    for name in [".neap/state.db", ".neap/state.db-wal", "c.toml"] {
        let _ = fs::remove_file(project.path(name));
        project.write(name, "damaged ".repeat(1000));
    }
    let purged = project.neap("fleet purge --config c.toml", "").ends(0, "not from the records");
    assert_eq!(purged.text(), "ended 2 machines\n");
    project.assert_nothing_runs();
}

#[test]
fn a_running_controller_replaces_what_is_purged() {
    let project = priced_project("", "max = 2", 1.0);
    let running = project.start(&format!("{RUN_TWO} --retries 0"), HELD);
    wait_for_starts(&project, 2);
    project.neap("fleet purge", "").ends(0, "will replace");
    wait_for_starts(&project, 4);
    project.write("go", "");
    running.wait().ok();
    project.assert_nothing_runs();
}

#[test]
fn a_worker_that_is_alone_for_too_long_ends_its_tasks_and_exits() {
    let project = orphans("3s");
    wait_until("nothing runs", || project.processes("").is_empty());
    let listed = fleet(&project);
    assert_eq!(
        (list(&listed, "machines").len(), &listed["ended"][0]["status"]),
        (0, &json!("gone"))
    );
    let logs = fs::read_dir(project.path(".neap/machines/logs")).unwrap();
    let logs: Vec<_> = logs.map(|log| fs::read_to_string(log.unwrap().path()).unwrap()).collect();
    assert_eq!(logs.iter().filter(|log| log.contains("no controller for too long")).count(), 2);
}

/// Of two workers with a task each, freezes one until its task has started again.
fn check_freezing(is_by_hand: bool) {
    let project = priced_project("", "max = 1", 1.0);
    let script = r#"echo $NEAP_ATTEMPT >> ran; until [ -e go$NEAP_ATTEMPT ]; do sleep 0.1; done
        touch "$NEAP_OUTPUT/$NEAP_ATTEMPT-$NEAP_INDEX""#;
    let running = project.start(&format!("{RUN_TWO} --retries 0 --out out"), script);
    wait_for_starts(&project, 1);
    let launched = project.processes("worker")[0];
    let mut by_hand = project.start("worker --resources cpu=1", "");
    wait_for_starts(&project, 2);
    let mut send = |sent| if is_by_hand { by_hand.signal(sent) } else { signal(launched, sent) };

    send(Signal::STOP);
    project.write("go1", "");
    wait_for_starts(&project, 3);
    // Its first attempt has finished meanwhile, and is reported now if the worker still lives.
    send(Signal::CONT);
    project.write("go2", "");
    running.wait().ok();
    let mut tasks: Vec<_> =
        project.visible("out").iter().map(|name| name[1..].to_owned()).collect();
    tasks.sort();
    assert_eq!(tasks, ["-0", "-1", "SUCCESS"]);
    assert_eq!(project.lines("ran"), ["1", "1", "2"]);
    by_hand.signal(Signal::TERM);
    by_hand.wait();
    project.assert_nothing_runs();
}

#[test]
fn a_frozen_workers_task_runs_elsewhere_and_its_machine_is_ended() {
    check_freezing(false);
}

#[test]
fn nothing_doubles_when_a_frozen_worker_wakes() {
    check_freezing(true);
}

#[test]
fn an_idle_machine_makes_way_and_a_wait_at_the_limit_is_explained() {
    let project = Project::new();
    let pool = r#"
        [[pool]]
        max = 1
        idle = "10h"
        types = [
          { name = "small", resources = { cpu = 1 }, price = 1 },
          { name = "large", resources = { cpu = 8 }, price = 9 },
        ]
    "#;
    project.write("cluster.toml", pool);
    let script = "touch up; until [ -e go ]; do sleep 0.05; done";
    let small = project.start("run --config cluster.toml", script);
    wait_until("the small task runs", || project.path("up").exists());
    let large = project.start("run --config cluster.toml --resources cpu=8", "true");
    wait_until("the wait is explained", || {
        large.stderr().contains("no machine for tasks of cpu=8: over a limit")
    });
    let list = project.neap("fleet list --json", "").ok().json();
    assert_eq!(list["unmet"][0], "1 waiting for cpu=8: over a limit");
    project.write("go", "");
    small.wait().ok();
    large.wait().ok();
    project.assert_nothing_runs();
}
