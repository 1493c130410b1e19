//! The commands for jobs that are left with a service.
#![cfg(target_os = "linux")]

use rustix::process::Signal;

use crate::{
    project::{Project, wait_until},
    service_support::NOTED,
};

#[test]
fn with_no_controller_a_job_is_recorded_and_nothing_is_launched() {
    let project = Project::new();
    project.write("c.toml", "[[pool]]\nmin = 2");
    let submitted = project.neap("submit --config c.toml --count 2", "echo x >> ran");
    assert_eq!(submitted.ends(0, "`neap controller` will run").text(), "1\n");
    project.assert_nothing_runs();
    assert!(!project.path(".neap/machines").exists());
    project.await_reason("1", "neap controller");

    // Nor does another command's controller run it, or leave its workers to the one who waits.
    let waiting = project.start("wait 1 --json", "");
    waiting.says("waiting:");
    project.neap("run", "sleep 0.3").ok();
    assert_eq!((project.processes("worker"), project.read("ran")), (vec![], String::new()));

    let controller = project.leader("--config c.toml");
    assert_eq!(waiting.wait().ok().json()["tasks"]["succeeded"], 2);
    project.stop_all([controller]);
}

#[test]
fn recording_a_job_leaves_a_dead_services_tasks_running() {
    let project = Project::new();
    let first = project.leader("--workers 1");
    project.submit("", NOTED);
    project.await_starts(1);
    first.crash();
    project.submit("-- true", "");
    let second = project.leader("--workers 1");
    project.write("go", "");
    for words in ["wait 1", "wait 2"] {
        project.neap(words, "").ok();
    }
    assert_eq!(project.lines("ran"), ["0.1"]);
    project.stop_all([second]);
}

#[test]
fn one_key_makes_one_job_however_many_submit_it_at_once() {
    let project = Project::new();
    let controller = project.leader("");
    let submit = |key: &str| project.start(&format!("submit --wait --key {key}"), "echo x >> ran");
    for submitting in [(); 6].map(|()| submit("nightly")) {
        assert_eq!(submitting.wait().ok().text(), "1\n");
    }
    assert_eq!(submit("nightly").wait().ends(0, "submitted before").text(), "1\n");
    assert_eq!(submit("weekly").wait().ok().text(), "2\n");
    assert_eq!(project.lines("ran").len(), 2);
    project.stop_all([controller]);
}

#[test]
fn a_submitted_job_is_refused_with_its_line_and_not_for_the_submitters_path() {
    let project = Project::new();
    let controller = project.leader("");
    project.write("job.toml", "[[stage]]\ncommand = [\"true\"]\nresources = { cpu = 4096 }");
    project.neap("submit job.toml", "").ends(2, "job.toml, line 3").ends(2, "largest");
    project.neap("submit -- ./missing.sh", "").ends(2, "missing.sh");
    let bare = project.start_with_env("submit --wait -- true", "", &[("PATH", "/nowhere")]);
    bare.wait().ends(0, "warning");
    project.stop_all([controller]);
}

#[test]
fn wait_leaves_the_job_alone_when_it_is_interrupted_or_times_out() {
    let project = Project::new();
    project.neap("wait 1", "").ends(2, "no job");
    let controller = project.leader("");
    project.neap("wait 1", "").ends(2, "no job");
    project.submit("", NOTED);
    project.await_starts(1);
    let timed_out = project.neap("wait 1 --timeout 100ms --json", "").ends(1, "timed out");
    assert_eq!(timed_out.json()["state"], "running");
    let mut waiting = project.start("wait 1", "");
    waiting.says("workers");
    waiting.signal(Signal::INT);
    waiting.wait().ends(130, "left as it is");
    project.write("go", "");
    project.neap("wait 1", "").ok();
    assert_eq!(project.lines("ran"), ["0.1"]);
    project.stop_all([controller]);
    project.neap("wait 1 --timeout 0s", "").ends(0, "succeeded");
}

#[test]
fn cancel_returns_once_the_tasks_are_stopped_and_may_be_repeated() {
    let project = Project::new();
    let controller = project.leader("--workers 2");
    project.submit("--count 5", "echo x >> ran; [ -e go ] || sleep 601");
    project.await_starts(2);
    let waiting = project.start("wait 1", "");
    for _ in 0..2 {
        assert_eq!(project.neap("cancel 1 --json", "").ok().json()["state"], "cancelled");
        assert_eq!(project.processes("601"), []);
    }
    waiting.wait().ends(1, "was cancelled");
    project.write("go", "");
    project.neap("retry 1 --wait", "").ok();
    assert!(project.neap("cancel 1", "").ok().text().contains("has succeeded, and stays so"));
    project.neap("cancel 9", "").ends(2, "no job");
    project.stop_all([controller]);
}

#[test]
fn cancel_update_and_retry_work_with_no_controller() {
    let project = Project::new();
    project.submit("--name nightly", "echo x >> ran");
    let changed = project.neap("update nightly --priority -3 --deadline 2001-01-01T00:00:00Z", "");
    assert!(changed.ok().text().contains("priority -3"));
    let shown = project.neap("status 1", "").ok();
    assert!(shown.text().contains("priority: -3\ndeadline: 2001-01-01T00:00:00Z, missed\nwhy: "));
    assert_eq!(project.neap("update 1 --deadline none --json", "").ok().json()["late"], false);
    project.neap("update 1", "").ends(2, "--priority");

    let waiting = project.start("wait 1", "");
    project.neap("cancel nightly", "").ok();
    waiting.wait().ends(1, "was cancelled");
    assert_eq!(project.read("ran"), "");
    assert_eq!(project.neap("retry 1 --json", "").ok().json()["state"], "succeeded");
    assert_eq!(project.read("ran"), "x\n");
    project.assert_nothing_runs();
}

#[test]
fn logs_are_followed_live_until_the_job_ends() {
    let project = Project::new();
    let controller = project.leader("--workers 2");
    let script = "echo early $NEAP_INDEX.$NEAP_ATTEMPT; until [ -e go ]; do sleep 0.05; done
        printf late; [ $NEAP_INDEX.$NEAP_ATTEMPT != 1.1 ]";
    project.submit("--count 2", script);
    let [all, one, whole] = ["-f", "--follow --task 0", "-f --json"]
        .map(|it| project.start(&format!("logs 1 {it}"), ""));
    wait_until("both are shown", || {
        ["early 0.1", "early 1.1"].iter().all(|it| all.stdout().contains(it))
    });
    project.write("go", "");
    let all = all.wait().ok();
    assert_eq!((all.text().matches("early").count(), all.text().matches("late").count()), (3, 3));
    assert_eq!(one.wait().ok().text(), "==> run, task 0, attempt 1 <==\nearly 0.1\nlate\n");
    assert_eq!(whole.wait().ok().json()["logs"].as_array().unwrap().len(), 3);
    let retried = project.neap("logs 1 --attempt 2", "").ok();
    assert_eq!(retried.text(), "==> run, task 1, attempt 2 <==\nearly 1.2\nlate\n");
    project.neap("logs 1 -f --stage rnu", "").ends(2, "no stage");
    project.stop_all([controller]);
}

#[test]
fn secrets_are_never_stored_and_a_new_leader_waits_for_them() {
    const SECRET: [(&str, &str); 2] = [("PASSWORD", "correct-horse"), ("UNNAMED", "battery")];
    let project = Project::new();
    let script = format!("echo $PASSWORD$UNNAMED >> seen; {NOTED}");
    let first = project.leader("--workers 1");
    project.start_with_env("submit --count 2 --secret PASSWORD", &script, &SECRET).wait().ok();
    project.await_starts(1);
    first.crash();
    let second = project.leader("--workers 1");
    project.await_reason("1", "the secret PASSWORD");
    project.write("go", "");
    project.start_with_env("wait 1", "", &SECRET).wait().ok();
    assert_eq!(project.lines("seen"), ["correct-horse"; 2]);
    second.stop().ok();

    // A controller's own environment serves as well.
    project.submit("--secret PASSWORD", "echo $PASSWORD > third");
    let third = project.start_with_env("controller", "", &SECRET);
    project.neap("wait 2", "").ok();
    assert_eq!(project.read("third"), "correct-horse\n");
    assert!(project.state_holds("PASSWORD") && !project.state_holds("correct-horse"));
    project.stop_all([third]);
}

#[test]
fn a_higher_priority_goes_first_and_can_be_given_later() {
    let project = Project::by_hand();
    let controller = project.leader("--config c.toml");
    for (name, priority) in [("low", -1), ("plain", 0), ("raised", 0), ("high", 5)] {
        let flags = format!("--name {name} --priority {priority} --count 2");
        project.submit(&flags, &format!("echo {name} >> ran"));
    }
    project.neap("update raised --priority 9", "").ok();
    let worker = project.hand_worker("only");
    project.neap("wait low", "").ok();
    assert_eq!(
        project.read("ran").replace('\n', " "),
        "raised raised high high plain plain low low "
    );
    project.stop_all([worker, controller]);
}

#[test]
fn jobs_of_one_priority_share_the_workers() {
    let project = Project::by_hand();
    let controller = project.leader("--config c.toml");
    for name in ["a", "b"] {
        project.submit("--count 50", &format!("echo {name} >> ran; sleep 600"));
    }
    let worker = project.start("worker --resources cpu=4", "");
    project.await_starts(4);
    assert_eq!(project.lines("ran"), ["a", "a", "b", "b"]);
    for words in ["cancel 1", "cancel 2"] {
        project.neap(words, "").ok();
    }
    project.stop_all([worker, controller]);
}

#[test]
fn a_not_before_time_holds_its_job_and_no_other() {
    let project = Project::new();
    let controller = project.leader("--workers 1");
    project.submit("--not-before 1h --priority 9", "touch early");
    project.await_reason("1", "not_before");
    let soon = project.neap("submit --not-before 1s --wait --json -- true", "").ok().json();
    assert!(soon["ended"].as_u64().unwrap() - soon["submitted"].as_u64().unwrap() >= 1000);
    assert!(!project.path("early").exists());
    project.stop_all([controller]);
}

#[test]
fn why_and_status_point_at_a_straggler_and_at_a_waiting_stage() {
    let project = Project::new();
    let job = r#"
        [[stage]]
        name = "first"
        count = 8
        command = ["sh", "-c", "[ $NEAP_INDEX != 5 ] || sleep 600"]
        [[stage]]
        name = "second"
        after = ["first"]
        command = ["true"]
    "#;
    project.write("job.toml", job);
    let controller = project.leader("--workers 2");
    project.submit("job.toml", "");
    project.await_reason("job", "stage `first`: task 5 (attempt 1, on ");
    let why = project.neap("why job --json", "").ok().json();
    assert_eq!(why["stages"][0]["stragglers"][0]["task"], 5);
    assert!(why["stages"][1]["why"].as_str().unwrap().contains("`first`"));
    assert!(project.neap("status job", "").ok().text().contains("task 5 (attempt 1"));
    project.stop_all([controller]);
}

#[test]
fn a_shipped_file_that_is_edited_during_the_job_changes_no_later_task() {
    let project = Project::new();
    let controller = project.leader("--workers 1");
    let (ran, go) = (project.path("ran"), project.path("go"));
    let script = format!("until [ -e {go:?} ]; do sleep 0.05; done; sleep 0.1");
    project.write("t.sh", format!("echo v1 >> {ran:?}; {script}"));
    let job = project.submit("--count 3 --file t.sh", "eval \"$(cat t.sh)\"");
    project.await_starts(1);
    project.write("t.sh", format!("echo v2 >> {ran:?}"));
    project.write("go", "");
    project.neap(&format!("wait {job}"), "").ok();
    assert_eq!(project.lines("ran"), ["v1"; 3]);
    project.stop_all([controller]);
}

#[test]
fn submitting_a_running_job_again_keeps_its_limits_and_reaches_its_workers() {
    let project = Project::new();
    let controller = project.leader("--workers 1");
    let script = format!("echo $OMP_NUM_THREADS >> threads; {NOTED}");
    let first = "--count 2 --out out --priority 7 --budget 10 --deadline 2h --resources cpu=2";
    let worker = project.start("worker --resources cpu=2", "");
    wait_until("it has joined", || project.workers().len() == 1);
    let job = project.submit(first, &script);
    project.await_starts(1);
    assert_eq!(project.submit("--count 2 --out out", &script), job);
    let status = project.status(&job);
    assert!(status["priority"] == 7 && status["budget"] == 10.0 && !status["deadline"].is_null());
    project.write("go", "");
    project.neap(&format!("wait {job}"), "").ok();
    assert_eq!(project.lines("threads"), ["1", "2"]);
    project.stop_all([controller, worker]);
}

#[test]
fn a_secret_reaches_only_the_stages_that_name_it() {
    let project = Project::new();
    let stage = |name: &str, keys: &str| {
        format!(
            "[[stage]]\nname = '{name}'\n{keys}\ncommand = ['sh', '-c', 'echo $KEY > {name}']\n"
        )
    };
    project.write("job.toml", stage("named", "secrets = ['KEY']") + &stage("other", ""));
    let variables = [("KEY", "hunter2")];
    project.start_with_env("run job.toml", "", &variables).wait().ok();
    assert_eq!([project.read("named"), project.read("other")], ["hunter2\n", "\n"]);

    let controller = project.start_with_env("controller", "", &variables);
    controller.says("leading at");
    project.neap("submit --wait --secret KEY", "echo $KEY > first").ok();
    project.neap("submit --wait", "echo $KEY > second").ok();
    assert_eq!([project.read("first"), project.read("second")], ["hunter2\n", "\n"]);
    project.stop_all([controller]);
}

#[test]
fn recording_a_job_under_other_pools_leaves_a_scaled_pool_as_it_is() {
    let project = Project::new();
    project.write("c.toml", "[[pool]]\nname = 'local'\nmax = 777");
    project.neap("fleet scale local 0..1 --config c.toml", "").ok();
    project.submit("", "true");
    assert_eq!(
        project.neap("fleet list --json --config c.toml", "").ok().json()["pools"][0]["max"],
        1
    );
}

#[test]
fn a_retry_that_must_start_anew_keeps_what_was_updated() {
    let project = Project::new();
    project.neap("run --out out --retries 0 --budget 100", "test -e fixed").ends(1, "failed");
    project.neap("update 1 --budget 5 --priority 7", "").ok();
    std::fs::remove_dir_all(project.path("out")).unwrap();
    project.write("fixed", "");
    let status = project.neap("retry 1 --json", "").ok().json();
    assert!(status["job"] == "2" && status["budget"] == 5.0 && status["priority"] == 7, "{status}");
}

#[test]
fn one_command_with_other_variables_is_another_job_if_it_has_no_output() {
    let project = Project::new();
    let script = format!("echo $RATE >> rates; {NOTED}");
    let start = |rate| project.start_with_env("run --workers 2", &script, &[("RATE", rate)]);
    let first = start("1");
    project.await_starts(1);
    let second = start("2");
    project.await_starts(2);
    project.write("go", "");
    first.wait().ok();
    second.wait().ok();
    assert_eq!(project.lines("rates"), ["1", "2"]);
}
