//! Lost workers, lost controllers, failed stages and old jobs, under a service.
#![cfg(target_os = "linux")]

use rustix::process::Signal;

use crate::{
    project::{Project, wait_until},
    service_support::NOTED,
};

#[test]
fn a_lost_worker_costs_its_task_one_attempt_and_no_retry() {
    let project = Project::by_hand();
    let controller = project.leader("--config c.toml");
    let doomed = project.hand_worker("doomed");
    project.submit("--retries 0", NOTED);
    project.await_starts(1);
    doomed.crash();
    let spare = project.hand_worker("spare");
    project.await_starts(2);
    // A new leader comes upon the same loss in the journal.
    project.neap("controller step-down", "").ok();
    project.write("go", "");
    project.neap("wait 1", "").ok();
    assert_eq!(project.lines("ran"), ["0.1", "0.2"]);
    project.stop_all([spare, controller]);
}

#[test]
fn a_worker_that_is_drained_by_sigterm_costs_no_retry() {
    let project = Project::by_hand();
    let controller = project.leader("--config c.toml");
    let leaving = project.hand_worker("leaving");
    project.submit("--retries 0", "echo $WORKER >> ran; [ $WORKER = spare ] || sleep 600");
    project.await_starts(1);
    leaving.stop().ok();
    let spare = project.hand_worker("spare");
    project.neap("wait 1", "").ok();
    assert_eq!(project.lines("ran"), ["leaving", "spare"]);
    project.stop_all([spare, controller]);
}

#[test]
fn a_task_that_kills_its_worker_fails_at_the_limit_and_its_neighbours_survive() {
    let project = Project::new();
    let types = r#"types = [{ name = "two", resources = { cpu = 2 } }]"#;
    project.write("c.toml", format!("[[pool]]\nmax = 1\n{types}"));
    let controller = project.leader("--config c.toml");
    // Put beside the killer every time, it would lose as many workers.
    project.submit("--retries 0 --name innocent", "echo x >> ran; sleep 2");
    project.await_starts(1);
    // A task's parent is its slot, and the slot's is the worker.
    let killer = "echo x >> kills; read -r _ _ _ worker _ < /proc/$PPID/stat
        kill -9 $worker; sleep 600";
    project.submit("--retries 0 --name killer", killer);
    project.neap("wait killer", "").ends(1, "lost 10 times");
    assert_eq!(project.lines("kills").len(), 10);
    project.neap("wait innocent", "").ok();
    project.stop_all([controller]);
}

#[test]
fn a_worker_that_fails_everything_is_set_aside() {
    let project = Project::by_hand();
    let controller = project.leader("--config c.toml");
    let workers = ["good", "bad"].map(|name| project.hand_worker(name));
    wait_until("both have joined", || project.workers().len() == 2);
    let script = "echo $WORKER >> ran; [ $WORKER = good ] && until [ -e go ]; do sleep 0.05; done";
    project.submit("--count 40 --retries 1", script);
    wait_until("it is set aside", || project.neap("fleet list", "").text().contains("set-aside"));
    project.write("go", "");
    project.neap("wait 1", "").ok();
    let on_bad = project.lines("ran").iter().filter(|it| *it == "bad").count();
    assert!((3..20).contains(&on_bad), "{on_bad} attempts went to the bad worker");
    project.stop_all(workers.into_iter().chain([controller]));
}

#[test]
fn a_stage_whose_first_tasks_all_fail_alike_stops_early_and_says_it_once() {
    let project = Project::new();
    let controller = project.leader("--workers 2");
    let script = "echo x >> ran; echo no module named $((6 * 7)) >&2; exit 3";
    let failed = project.neap("submit --wait --count 100000 --retries 50", script);
    let failed = failed.ends(1, "all failed this way").ends(1, "  | no module named 42");
    assert_eq!(failed.stderr.matches("no module named 42").count(), 1, "{}", failed.stderr);
    assert!(project.lines("ran").len() < 200, "{} attempts", project.lines("ran").len());
    assert_eq!(project.neap("status 1", "").ok().text().matches("no module named 42").count(), 1);
    project.stop_all([controller]);
}

#[test]
fn a_failed_stage_skips_its_dependants_and_retry_runs_only_what_is_missing() {
    let job = r#"
        [[stage]]
        name = "a"
        command = ["sh", "task.sh"]
        [[stage]]
        name = "b"
        after = ["a"]
        count = 3
        retries = 0
        command = ["sh", "task.sh"]
        [[stage]]
        name = "c"
        after = ["b"]
        command = ["sh", "task.sh"]
    "#;
    for keeps_service in [true, false] {
        let project = Project::new();
        project.write("job.toml", job);
        let script =
            "task=$NEAP_STAGE$NEAP_INDEX; echo $task >> ran; [ $task != b2 ] || [ -e fixed ]";
        project.write("task.sh", script);
        let mut controller = Some(project.leader("--workers 1"));
        let failed = project.neap("submit job.toml --wait --json", "").ends(1, "`neap retry 1`");
        let states = [0, 1, 2].map(|it| failed.json()["stages"][it]["state"].clone());
        assert_eq!(states, ["succeeded", "failed", "skipped"]);

        controller.take_if(|_| !keeps_service).map(|controller| controller.stop().ok());
        project.write("fixed", "");
        project.neap("retry job", "").ok();
        project.neap("wait job", "").ok();
        assert_eq!(project.lines("ran"), ["a0", "b0", "b1", "b2", "b2", "c0"]);
        project.stop_all(controller);
    }
}

#[test]
fn a_frozen_workers_attempt_is_kept_if_no_other_was_started() {
    let project = Project::by_hand();
    let controller = project.leader("--config c.toml");
    let mut worker = project.hand_worker("only");
    project.submit("--retries 0", NOTED);
    project.await_starts(1);
    worker.signal(Signal::STOP);
    wait_until("it is given up", || project.status("1")["tasks"]["running"] == 0);
    worker.signal(Signal::CONT);
    wait_until("its attempt is adopted", || project.status("1")["tasks"]["running"] == 1);
    project.write("go", "");
    project.neap("wait 1", "").ok();
    assert_eq!(project.lines("ran"), ["0.1"]);
    project.stop_all([worker, controller]);
}

#[test]
fn a_frozen_workers_attempt_is_killed_if_another_was_started_and_nothing_visible_changes() {
    let project = Project::by_hand();
    let controller = project.leader("--config c.toml");
    let mut frozen = project.hand_worker("frozen");
    let script =
        r#"echo $WORKER > "$NEAP_OUTPUT/by"; echo x >> ran; [ $WORKER = spare ] || sleep 601"#;
    project.submit("--retries 0 --out out", script);
    wait_until("the task sleeps", || project.processes("601").len() == 1);
    frozen.signal(Signal::STOP);
    let spare = project.hand_worker("spare");
    project.neap("wait 1", "").ok();
    let manifest = project.read("out/_SUCCESS");

    frozen.signal(Signal::CONT);
    wait_until("the stale attempt is killed", || project.processes("601").is_empty());
    project.stop_all([frozen, spare, controller]);
    assert_eq!(
        (project.read("out/by"), project.read("out/_SUCCESS")),
        ("spare\n".into(), manifest)
    );
    assert_eq!(project.visible("out/_neap"), ["owner"]);
}

#[test]
fn a_frozen_controller_gives_no_worker_up() {
    let project = Project::by_hand();
    let mut controller = project.leader("--config c.toml");
    let workers = ["a", "b"].map(|name| project.hand_worker(name));
    project.submit(
        "",
        "echo $NEAP_ATTEMPT >> ran; sleep 3; touch slept; until [ -e go ]; do sleep 0.05; done",
    );
    project.await_starts(1);
    controller.signal(Signal::STOP);
    wait_until("it has been frozen for longer than a worker may be silent", || {
        project.path("slept").exists()
    });
    controller.signal(Signal::CONT);
    project.neap("submit --wait -- true", "").ok();
    project.write("go", "");
    project.neap("wait 1", "").ok();
    assert_eq!(project.lines("ran"), ["1"]);
    project.stop_all(workers.into_iter().chain([controller]));
}

#[test]
fn a_killed_services_tasks_go_on_and_are_adopted_and_no_committed_one_runs_again() {
    let project = Project::new();
    let first = project.leader("--workers 2");
    let script = r#"echo $NEAP_INDEX >> ran; until [ -e go$NEAP_INDEX ]; do sleep 0.05; done
        touch "$NEAP_OUTPUT/$NEAP_INDEX""#;
    project.write("go0", "");
    project.submit("--count 3 --out out", script);
    wait_until("one is committed and two run", || {
        project.path("out/0").exists() && project.lines("ran").len() == 3
    });
    first.crash();
    project.write("go1", "");
    wait_until("one has ended unheard", || project.visible("out/_neap").len() == 2);

    let second = project.leader("--workers 2");
    wait_until("its result is taken", || project.visible("out") == ["0", "1"]);
    project.write("go2", "");
    project.neap("wait 1", "").ok();
    assert_eq!(project.lines("ran"), ["0", "1", "2"]);
    project.stop_all([second]);
}

#[test]
fn wait_reconnects_through_many_controllers_and_tells_how_the_job_ended() {
    let project = Project::new();
    let mut controller = project.leader("--workers 2");
    project.submit("", NOTED);
    project.submit("--retries 0", &format!("{NOTED}; exit 1"));
    project.await_starts(2);
    let mut waiting = ["wait 1", "wait 2"].map(|words| project.start(words, ""));
    waiting.iter().for_each(|waiting| waiting.says("workers"));
    for round in 1..=3 {
        controller.crash();
        let noticed = || waiting[0].stderr().matches("neap controller").count() >= round;
        wait_until("the loss is noticed", noticed);
        assert!(waiting.iter_mut().all(|it| it.is_running()));
        controller = project.leader("--workers 2");
        let is_back = || waiting[0].stderr().matches("a controller leads now").count() >= round;
        wait_until("the next is found", is_back);
    }
    project.write("go", "");
    let [succeeding, failing] = waiting;
    succeeding.wait().ends(0, "succeeded");
    failing.wait().ends(1, "failed");
    project.stop_all([controller]);
}

#[test]
fn old_jobs_and_their_logs_are_dropped_but_a_keyed_success_never_runs_again() {
    let project = Project::new();
    let submit = || project.neap("submit --wait --key once", "echo x >> ran; echo logged").ok();
    let first = project.leader("");
    submit();
    project.submit("--name unfinished --not-before 1h -- true", "");
    assert!(project.path(".neap/logs/1").exists());
    first.stop().ok();

    let second = project.leader("--keep-jobs 1s");
    wait_until("the logs are dropped", || !project.path(".neap/logs/1").exists());
    let listed = project.neap("status --json", "").ok().json();
    let names: Vec<_> = listed["jobs"].as_array().unwrap().iter().map(|it| &it["name"]).collect();
    assert_eq!(names, ["unfinished"]);
    assert_eq!(submit().text(), "1\n");
    project.stop_all([second]);
    assert_eq!(submit().text(), "1\n");
    assert_eq!(project.read("ran"), "x\n");
}
