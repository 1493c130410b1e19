//! `neap worker` as a service, started by hand beside a controller that launches none.
#![cfg(target_os = "linux")]

use std::fs;

use rustix::process::Signal;

use crate::{
    processes::{SPRAWL, assert_scratch_is_gone},
    project::{Project, Running, wait_until},
    tables::project_with_input,
};

fn controller(project: &Project) -> Running {
    let controller = project.start("controller --workers 0..0", "");
    wait_until("it leads", || project.read(".neap/credentials.json").contains("worker"));
    controller
}

fn start_worker(project: &Project, flags: &str, env: &[(&str, &str)]) -> Running {
    let temporary = project.path("tmp");
    fs::create_dir_all(&temporary).unwrap();
    let env =
        [&[("TMPDIR", temporary.to_str().unwrap()), ("CUDA_VISIBLE_DEVICES", "")], env].concat();
    project.start_with_env(&format!("worker {flags}"), "", &env)
}

fn worker(project: &Project, flags: &str, env: &[(&str, &str)]) -> Running {
    let worker = start_worker(project, flags, env);
    wait_until("the worker joins", || worker.stderr().contains("joined the controller"));
    worker
}

#[test]
fn a_worker_waits_for_controllers_and_says_what_happens() {
    let project = Project::new();
    let mut worker = start_worker(&project, "--resources cpu=3,memory=1GiB", &[]);
    wait_until("it has started", || {
        worker.stderr().contains("offers cpu=3,memory=1GiB, and is waiting")
    });
    for round in 1..=2 {
        let mut controller = controller(&project);
        wait_until("it joins", || worker.stderr().matches("joined").count() == round);
        controller.signal(Signal::KILL);
        wait_until("it notices", || {
            worker.stderr().matches("lost the controller").count() == round
        });
    }
    worker.signal(Signal::INT);
    worker.wait().ends(0, "ended: this worker was told to stop");
}

#[test]
fn a_terminated_worker_leaves_nothing_and_its_tasks_use_no_retry() {
    let project = Project::new();
    let (_controller, mut first) = (controller(&project), worker(&project, "--slots 1", &[]));
    project.neap("submit --count 2 --retries 0", &format!("[ -e go ] || {{ {SPRAWL}; }}")).ok();
    wait_until("a task runs", || project.processes("60").len() == 2);
    first.signal(Signal::TERM);
    first.wait().ends(0, "leaving");
    assert_eq!([project.processes("60"), project.processes("slot")], [[], []]);
    assert_eq!(project.visible("tmp"), [""; 0]);
    assert_eq!(project.neap("status 1 --json", "").ok().json()["tasks"]["running"], 0);

    project.write("go", "");
    let _second = worker(&project, "", &[]);
    project.neap("wait 1", "").ok();
}

#[test]
fn a_worker_with_a_frozen_controller_still_leaves() {
    let project = Project::new();
    let (mut controller, mut worker) = (controller(&project), worker(&project, "", &[]));
    project.neap("submit", SPRAWL).ok();
    wait_until("the task runs", || project.processes("60").len() == 2);
    controller.signal(Signal::STOP);
    worker.signal(Signal::TERM);
    worker.wait().ok();
    assert_eq!(project.processes("60"), []);
}

#[test]
fn cancelling_ends_the_tree_removes_its_scratch_and_frees_its_resources() {
    let project = Project::new();
    let _services = (controller(&project), worker(&project, "--resources cpu=1", &[]));
    project.neap("submit", SPRAWL).ok();
    wait_until("the task runs", || project.processes("60").len() == 2);
    project.neap("cancel 1", "").ok();
    project.neap("run -- true", "").ok();
    assert_eq!(project.processes("60"), []);
    assert_scratch_is_gone(&project);
}

#[test]
fn a_killed_worker_with_no_provider_behind_it_takes_its_trees_and_their_scratch_along() {
    let project = Project::new();
    let (_controller, mut worker) = (controller(&project), worker(&project, "", &[]));
    project.neap("submit", SPRAWL).ok();
    wait_until("the task runs", || project.processes("60").len() == 2);
    worker.signal(Signal::KILL);
    wait_until("its slot has ended", || project.processes("slot").is_empty());
    assert_eq!(project.processes("60"), []);
    assert_scratch_is_gone(&project);
}

#[test]
fn a_new_worker_removes_the_folders_of_dead_ones_only() {
    let project = Project::new();
    let _services = (controller(&project), worker(&project, "", &[]));
    let living = project.visible("tmp");
    let mut dead = worker(&project, "", &[]);
    let left: Vec<_> =
        project.visible("tmp").into_iter().filter(|it| !living.contains(it)).collect();
    dead.signal(Signal::KILL);
    dead.wait();
    project.write("tmp/neap-notes/mine", "");
    let _next = worker(&project, "", &[]);
    let now = project.visible("tmp");
    assert!(
        living.iter().all(|it| now.contains(it)) && project.path("tmp/neap-notes/mine").exists()
    );
    let is_folder = |name: &String| project.path("tmp").join(name).is_dir();
    assert!(!left.is_empty() && !left.iter().any(is_folder), "{left:?} in {now:?}");
}

#[test]
fn a_frozen_workers_losing_files_are_removed() {
    let project = Project::new();
    let (_controller, mut frozen) = (controller(&project), worker(&project, "--slots 1", &[]));
    let script = r#"echo $NEAP_INDEX-$NEAP_ATTEMPT >> ran; until [ -e go$NEAP_INDEX ]; do sleep 0.05; done
        echo $NEAP_ATTEMPT > "$NEAP_OUTPUT/$NEAP_INDEX""#;
    project.neap("submit --count 2 --out out", script).ok();
    wait_until("the first task runs", || project.lines("ran") == ["0-1"]);
    frozen.signal(Signal::STOP);
    project.write("go0", "");
    wait_until("it has staged its file", || project.visible("out/_neap").len() == 2);
    let _other = worker(&project, "--resources cpu=2", &[]);
    wait_until("another attempt has won", || project.read("out/0") == "2\n");
    frozen.signal(Signal::CONT);
    wait_until("the loser's file is gone", || project.visible("out/_neap") == ["owner"]);
    assert_eq!(project.read("out/0"), "2\n");
}

#[test]
fn slots_bound_the_tasks_that_run_at_once() {
    let project = Project::new();
    let _services = (controller(&project), worker(&project, "--resources cpu=8 --slots 1", &[]));
    project.neap("run --count 40 --retries 0", "mkdir alone && sleep 0.01 && rmdir alone").ok();
}

#[test]
fn a_submitted_job_gets_the_workers_environment_without_neaps_own() {
    let project = Project::new();
    let own = [
        ("OWN", "worker"),
        ("MODE", "worker"),
        ("NEAP_SOME_TOKEN", "t"),
        ("NEAP_RESOURCES", "cpu=4"),
    ];
    let _services = (controller(&project), worker(&project, "", &own));
    let script =
        r#"echo "$OWN $MODE $NEAP_SOME_TOKEN$NEAP_RESOURCES$CLIENT$POLARS_MAX_THREADS" > seen"#;
    let submit = "submit --env MODE=job --resources cpu=2.5";
    project.start_with_env(submit, script, &[("CLIENT", "c")]).wait().ok();
    project.neap("wait 1", "").ok();
    assert_eq!(project.read("seen"), "worker job 3\n");
}

#[test]
fn gpus_are_given_whole_in_parts_or_not_at_all() {
    let project = Project::new();
    let devices = [("CUDA_VISIBLE_DEVICES", "5,7")];
    let _services = (controller(&project), worker(&project, "--resources cpu=4", &devices));
    for (gpu, expected) in [
        ("1", &["[5]", "[7]"][..]),
        ("2", &["[5,7]"]),
        ("0.5", &["[5]", "[5]", "[7]", "[7]"]),
        ("0", &["[]"]),
    ] {
        let (count, seen) = (expected.len(), format!("seen-{gpu}"));
        let script = format!(
            r#"echo "[${{CUDA_VISIBLE_DEVICES-unset}}]" >> {seen}
            until [ $(wc -l < {seen}) = {count} ]; do sleep 0.05; done"#
        );
        project.neap(&format!("run --count {count} --resources gpu={gpu}"), &script).ok();
        assert_eq!(project.lines(&seen), expected);
    }
}

#[test]
fn a_worker_declines_a_stage_whose_paths_it_cannot_see() {
    for (job, hidden) in [
        ("command = 'true'", "job"),
        ("command = 'cat'\ninput = '../in'\noutput = '../out'", "in"),
        ("command = 'true'\noutput = '../out'", "out"),
    ] {
        let project = project_with_input();
        project.write("job/job.toml", format!("[[stage]]\nretries = 0\n{job}"));
        let _controller = controller(&project);
        project.neap("submit job/job.toml", "").ok();
        wait_until("it has tasks", || {
            project.neap("status 1 --json", "").json()["tasks"]["total"] != 0
        });
        fs::rename(project.path(hidden), project.path("hidden")).unwrap();
        let blind = worker(&project, "", &[]);
        let reason = format!("cannot see {}", project.path(hidden).display());
        wait_until("the reason is given", || {
            project.neap("why 1", "").ok().text().contains(&reason)
        });
        assert!(blind.stderr().contains(&reason));

        fs::rename(project.path("hidden"), project.path(hidden)).unwrap();
        let _seeing = worker(&project, "", &[]);
        project.neap("wait 1", "").ok();
    }
}

#[test]
fn a_launched_worker_fails_a_task_whose_folder_is_gone() {
    let project = Project::new();
    let job = "[[stage]]\nname = 'a'\ncommand = ['mv', '../job', '../moved']\n\
        [[stage]]\nafter = 'a'\ncommand = 'true'\nretries = 0";
    project.write("job/job.toml", job);
    project.neap("run job/job.toml", "").ends(1, "the job's folder is gone");
}

#[test]
fn a_task_starts_among_its_shipped_files_when_the_folder_has_changed() {
    let project = Project::new();
    project.write("note", "as submitted");
    let _controller = controller(&project);
    project.neap("submit --file note --out out", r#"cp note "$NEAP_OUTPUT""#).ok();
    project.write("note", "edited since");
    let _worker = worker(&project, "", &[]);
    project.neap("wait 1", "").ok();
    assert_eq!(project.read("out/note"), "as submitted");
}
