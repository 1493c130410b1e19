//! Several commands on one state.

use rustix::process::Signal;

use crate::project::{Project, Running, wait_until};

/// Starts a job that runs until the file `go-NAME` exists, and waits until it does run.
fn start(project: &Project, name: &str) -> Running {
    let script = format!("echo {name} >> ran; until [ -e go-{name} ]; do sleep 0.05; done");
    let running = project.start(&format!("run --workers 0..2 --name {name}"), &script);
    wait_until("its task runs", || project.read("ran").contains(name));
    running
}

fn finish(project: &Project, name: &str, running: Running) {
    project.write(&format!("go-{name}"), "");
    running.wait().ok();
}

#[test]
fn either_command_outlives_the_other() {
    for host_ends_first in [true, false] {
        let project = Project::new();
        let mut commands = ["host", "guest"].map(|name| (name, start(&project, name)));
        let jobs = project.neap("status --json", "").ok().json();
        assert_eq!([0, 1].map(|it| &jobs["jobs"][it]["state"]), ["running"; 2]);
        if !host_ends_first {
            commands.reverse();
        }
        commands.into_iter().for_each(|(name, running)| finish(&project, name, running));
        assert_eq!(project.lines("ran"), ["guest", "host"]);
        project.assert_nothing_runs();
    }
}

#[test]
fn either_command_survives_the_others_death() {
    for (victim, survivor) in [(0, "guest"), (1, "host")] {
        let project = Project::new();
        let mut commands = Vec::from(["host", "guest"].map(|name| start(&project, name)));
        commands[victim].signal(Signal::KILL);
        commands.remove(victim).wait();
        finish(&project, survivor, commands.remove(0));
        assert_eq!(project.lines("ran"), ["guest", "host"]);
        project.assert_nothing_runs();
    }
}

#[test]
fn interrupting_both_at_once_leaves_nothing() {
    let project = Project::new();
    let mut commands = ["host", "guest"].map(|name| start(&project, name));
    commands.iter_mut().for_each(|running| running.signal(Signal::INT));
    commands.into_iter().for_each(|running| drop(running.wait().ends(130, "interrupted")));
    project.assert_nothing_runs();
}

#[test]
fn many_commands_may_start_at_once_on_a_new_state() {
    let project = Project::new();
    let start = |name| project.start("run --count 3", &format!("echo {name}$NEAP_INDEX >> ran"));
    for running in ["a", "b", "c", "d", "e"].map(start) {
        running.wait().ok();
    }
    let mut ran = project.lines("ran");
    ran.dedup();
    assert_eq!(ran.len(), 15);
    project.assert_nothing_runs();
}

#[test]
fn the_same_command_twice_makes_one_job() {
    let project = Project::new();
    let (first, second) = (start(&project, "same"), start(&project, "same"));
    wait_until("the second has joined", || second.stderr().contains("already running"));
    finish(&project, "same", first);
    second.wait().ends(0, "job 1 (same) succeeded");
    assert_eq!(project.lines("ran"), ["same"]);
}
