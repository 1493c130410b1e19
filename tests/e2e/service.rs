//! `neap controller`: leading, standing by, stepping down and ending.
#![cfg(target_os = "linux")]

use std::{fs, net::TcpListener};

use rustix::process::Signal;

use crate::{
    project::{Project, wait_until},
    service_support::NOTED,
};

#[test]
fn a_standby_takes_over_from_a_killed_leader_on_the_same_port() {
    let project = Project::new();
    let first = project.leader("--workers 2");
    let address = first.address();
    let second = project.standby(&format!("--workers 2 --listen {address}"));
    let job = project.submit("--count 2", NOTED);
    project.await_starts(2);
    first.crash();
    second.says("leading at");
    assert_eq!(second.address(), address);
    project.write("go", "");
    project.neap(&format!("wait {job}"), "").ok();
    assert_eq!(project.lines("ran"), ["0.1", "1.1"]);
    project.stop_all([second]);
}

#[test]
fn a_leader_steps_down_for_a_standby_and_then_stands_by_itself() {
    let project = Project::new();
    let first = project.leader("--workers 1");
    let flags = format!("--workers 1 --listen {}", first.address());
    let second = project.standby(&flags);
    let job = project.submit("", NOTED);
    project.await_starts(1);

    let answer = project.neap("controller step-down --json", "").ok().json();
    assert_eq!((&answer["handed_over"], &answer["term"]), (&true.into(), &2.into()));
    second.says("leading at");
    first.says("standing by");
    let back = project.neap("controller step-down", "").ok();
    assert!(back.text().contains("a standby has taken over, in term 3"), "{}", back.text());
    first.says("in term 3");

    project.write("go", "");
    project.neap(&format!("wait {job}"), "").ok();
    assert_eq!(project.lines("ran"), ["0.1"]);
    project.stop_all([second, first]);
}

#[test]
fn with_no_standby_a_leader_that_steps_down_leads_again() {
    let project = Project::new();
    project.neap("controller step-down", "").ends(2, "no controller leads");
    let controller = project.leader("");
    let answer = project.neap("controller step-down", "").ok();
    assert!(answer.text().contains("the same one leads again, in term 2"), "{}", answer.text());
    project.neap("submit --wait -- true", "").ok();
    project.stop_all([controller]);
}

#[test]
fn a_command_that_hosts_the_controller_makes_way_for_a_service_and_goes_on() {
    let project = Project::new();
    let running = project.start("run --count 2 --workers 2", NOTED);
    project.await_starts(2);
    let controller = project.leader("--workers 2");
    project.write("go", "");
    running.wait().ends(0, "made way");
    assert_eq!(project.lines("ran"), ["0.1", "1.1"]);
    project.stop_all([controller]);
}

#[test]
fn sigterm_ends_the_launched_workers_and_spares_those_started_by_hand() {
    let project = Project::new();
    let controller = project.leader("--workers 1");
    let mut by_hand = project.hand_worker("hand");
    wait_until("it has joined", || project.workers().len() == 1);
    let job = project.submit("--count 2 --retries 0", NOTED);
    project.await_starts(2);
    controller.stop().ends(0, "has ended");
    assert!(by_hand.is_running());
    assert_eq!(project.processes("worker").len(), 1);
    project.await_reason(&job, "only the tasks that workers already have go on");

    project.write("go", "");
    let controller = project.leader("--workers 1");
    project.neap(&format!("wait {job}"), "").ok();
    assert_eq!(project.lines("ran").len(), 3, "only the launched worker's task runs again");
    project.stop_all([by_hand, controller]);
}

#[test]
fn sigterm_leaves_the_workers_to_a_successor() {
    let project = Project::new();
    let first = project.leader("--workers 1 --json");
    let second = project.standby("--workers 1");
    let job = project.submit("", NOTED);
    project.await_starts(1);
    assert_eq!(first.stop().ok().json()["handed_over"], true);
    project.write("go", "");
    project.neap(&format!("wait {job}"), "").ok();
    assert_eq!(project.lines("ran"), ["0.1"]);
    project.stop_all([second]);
}

#[test]
fn stopping_a_leader_and_its_standby_at_once_leaves_nothing() {
    let project = Project::new();
    let mut both = [project.leader("--workers 2..2"), project.standby("--workers 2..2")];
    wait_until("the workers are up", || project.workers().len() == 2);
    both.iter_mut().for_each(|controller| controller.signal(Signal::INT));
    both.into_iter().for_each(|controller| drop(controller.wait().ok()));
    project.assert_nothing_runs();
}

#[test]
fn a_service_that_loses_the_lead_stands_by() {
    let project = Project::new();
    let mut first = project.leader("");
    // Answered once its first commit is done. Frozen inside one, it would keep the database locked.
    project.neap("status", "").ok();
    first.signal(Signal::STOP);
    fs::remove_dir_all(project.path(".neap/elections")).unwrap();
    let second = project.leader("");
    first.signal(Signal::CONT);
    first.says("standing by");
    second.crash();
    project.neap("submit --wait -- true", "").ok();
    project.stop_all([first]);
}

#[test]
fn a_service_whose_state_is_removed_ends_with_its_workers() {
    let project = Project::new();
    let controller = project.leader("--workers 1..1");
    wait_until("the worker is up", || project.workers().len() == 1);
    fs::rename(project.path(".neap"), project.path("moved")).unwrap();
    controller.wait().ends(1, "state.db");
    project.assert_nothing_runs();
}

#[test]
fn with_no_pool_jobs_wait_for_a_worker_that_is_started_by_hand() {
    for flags in ["--workers 0..0", "--config c.toml"] {
        let project = Project::by_hand();
        let controller = project.leader(flags);
        let job = project.submit("--resources cpu=64", "true");
        project.await_reason(&job, "none has joined");
        let worker = project.start("worker --resources cpu=64", "");
        project.neap(&format!("wait {job}"), "").ok();
        let listing = project.neap("fleet list", "").ok();
        assert!(listing.text().contains("by-hand  ready"), "{}", listing.text());
        project.stop_all([worker, controller]);
    }
}

#[test]
fn a_wrong_address_or_setting_is_refused() {
    let project = Project::new();
    project.neap("controller --listen 70700", "").ends(2, "as in 0.0.0.0:7070");
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap();
    project.neap(&format!("controller --listen {address}"), "").ends(2, "another port");
    for (key, saying) in [
        ("keep_jobs = 7", "with its unit"),
        ("worker_silence = \"1s\"", "at least \"2s\""),
        ("keep_job = \"1d\"", "did you mean `keep_jobs`?"),
    ] {
        project.write("c.toml", format!("\n{key}"));
        project.neap("controller --config c.toml", "").ends(2, "c.toml, line 2").ends(2, saying);
    }
}
