//! What happens to a task's processes, files and logs, however it ends. These read Linux's `/proc`.
#![cfg(target_os = "linux")]

use std::{fs, os::unix::fs::PermissionsExt, process::Command};

use arrow::{array::Int64Array, record_batch::RecordBatch};
use rustix::process::Signal;

use crate::{
    project::{Project, signal, wait_until},
    tables::{read_output, write},
};

/// Leaves a child in a session of its own, a file in its scratch folder, and that folder's real name.
pub(crate) const SPRAWL: &str = r#"(setsid sleep 601 &); touch "$NEAP_OUTPUT/x"
    (cd "$NEAP_OUTPUT"; pwd -P) >> scratch; sleep 602"#;

#[track_caller]
pub(crate) fn assert_scratch_is_gone(project: &Project) {
    let folders = project.lines("scratch");
    assert!(
        !folders.is_empty() && !folders.iter().any(|it| fs::exists(it).unwrap()),
        "{folders:?}"
    );
}

#[test]
fn an_exit_status_a_signal_or_a_time_out_is_retried_and_named() {
    for (limit, script, saying) in [
        ("", "exit 7", "attempt 2: the command exited with status 7"),
        ("", "kill -KILL $$", "attempt 2: the command was killed by signal 9 (SIGKILL)"),
        ("--timeout 200ms", "sleep 600", "attempt 2: the command ran past its time-out of 200ms"),
    ] {
        Project::new().neap(&format!("run --retries 1 {limit}"), script).ends(1, saying);
    }
}

#[test]
fn a_tree_past_its_memory_is_ended_retried_and_told_the_figures() {
    let project = Project::new();
    // No one process is over the limit.
    let script = "for n in 1 2 3; do dd if=/dev/zero bs=30M count=1 | sleep 600 & done; wait";
    let failed = project.neap("run --retries 1 --resources memory=64MiB", script);
    let failed = failed.ends(1, "attempt 2: the command used ");
    failed.ends(1, "MiB of memory, which is over its limit of 64.0 MiB");
    project.assert_nothing_runs();
}

#[test]
fn pages_that_forked_children_share_count_once() {
    let script = r#"x=$(head -c 16000000 /dev/zero | tr '\0' x)
        for n in 1 2 3 4 5 6 7 8 9 10 11 12; do (sleep 1; :) & done; wait"#;
    Project::new().neap("run --retries 0 --resources memory=128MiB", script).ok();
}

#[test]
fn a_time_out_ends_the_tree_removes_its_scratch_and_frees_its_resources() {
    let project = Project::new();
    let script = format!("[ $NEAP_ATTEMPT = 1 ] || exec sleep 603; {SPRAWL}");
    let mut running = project.start("run --workers 1 --timeout 3s --retries 9", &script);
    wait_until("the retry runs", || project.processes("603").len() == 1);
    assert_eq!([project.processes("601"), project.processes("602")], [[], []]);
    assert_scratch_is_gone(&project);
    running.signal(Signal::INT);
    running.wait().ends(130, "");
}

#[test]
fn a_killed_slot_fails_its_attempt_and_leaves_no_process_or_scratch() {
    let project = Project::new();
    let script = format!("[ $NEAP_ATTEMPT = 1 ] || exec sleep 603; echo said; {SPRAWL}");
    let mut running = project.start("run --workers 1", &script);
    wait_until("the task runs", || project.processes("60").len() == 2);
    signal(project.processes("slot")[0], Signal::KILL);
    wait_until("the retry runs", || project.processes("603").len() == 1);
    assert_eq!(project.processes("60").len(), 1);
    assert_scratch_is_gone(&project);
    let said = "said\nneap: the process that ran the command was killed by signal 9";
    assert!(project.neap("logs 1", "").ok().text().contains(said));
    running.signal(Signal::INT);
    running.wait().ends(130, "");
}

#[test]
fn a_child_left_behind_is_ended_before_the_next_task_and_its_output_is_kept() {
    let project = Project::new();
    let script = r#"[ ! -e child ] || [ ! -e /proc/$(cat child) ] || exit 1
        setsid sh -c 'echo from the child; echo $$ > new; mv new child-$NEAP_INDEX; exec sleep 600' &
        until [ -e child-$NEAP_INDEX ]; do sleep 0.01; done; cp child-$NEAP_INDEX child"#;
    project.neap("run --count 3 --workers 1 --retries 0", script).ok();
    assert_eq!(project.neap("logs 1", "").ok().text().matches("<==\nfrom the child\n").count(), 3);
}

#[test]
fn each_task_gets_a_fresh_scratch_folder_whatever_the_last_one_did() {
    let project = Project::new();
    let script = r#"cd -P "$NEAP_OUTPUT" && [ -z "$(ls -A)" ] && [ ! -L "$NEAP_OUTPUT" ] || exit 1
        echo "$PWD" >> "$OLDPWD/scratch"; stat -c %a . >> "$OLDPWD/modes"
        case $((NEAP_INDEX % 5)) in
            0) mkdir -p a/b; chmod 0 a;; 1) chmod 500 .;; 2) rmdir "$PWD";;
            3) rmdir "$PWD"; ln -s "$OLDPWD/empty" "$PWD";;
        esac"#;
    fs::create_dir(project.path("empty")).unwrap();
    project.neap("run --count 60 --workers 1 --retries 0", script).ok();
    let (mut folders, mut modes) = (project.lines("scratch"), project.lines("modes"));
    folders.dedup();
    modes.dedup();
    assert_eq!((folders.len(), modes.len()), (60, 1));
    assert_scratch_is_gone(&project);
}

#[test]
fn closing_the_input_early_or_flooding_before_reading_is_no_deadlock() {
    let project = Project::new();
    let ids = Int64Array::from_iter_values(0..400_000);
    write(
        &project.path("in.parquet"),
        &RecordBatch::try_from_iter([("id", std::sync::Arc::new(ids) as _)]).unwrap(),
    );
    let map = |out: &str, script| {
        project.neap(
            &format!("map in.parquet --out {out} --format csv --shards 1 --retries 0"),
            script,
        )
    };
    map("closed", "exec <&-; echo n; echo 1").ok();
    assert_eq!(read_output(&project, "closed").num_rows(), 1);
    map("failed", "exec <&-; echo n; exit 4").ends(1, "exited with status 4");
    map("flood", "echo n; seq 400000; seq 2000000 >&2; cat > /dev/null").ok();
    assert_eq!(read_output(&project, "flood").num_rows(), 400_000);
}

#[test]
fn an_endless_log_takes_bounded_memory_and_does_not_delay_a_stop() {
    let project = Project::new();
    let mut running = project.start("run", "yes | head -c 400000000; touch flooded; yes");
    wait_until("much has been logged", || project.path("flooded").exists());
    for pid in [project.processes("worker"), project.processes("slot")].concat() {
        let status = fs::read_to_string(format!("/proc/{}/status", pid.as_raw_nonzero())).unwrap();
        let peak = status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap();
        assert!(peak.parse::<u64>().unwrap() < 150 << 10, "{peak} KiB");
    }
    running.signal(Signal::INT);
    running.wait().ends(130, "");
    project.assert_nothing_runs();
}

#[test]
fn a_log_is_written_as_it_comes_with_secrets_masked_across_writes() {
    let project = Project::new();
    let script = r#"printf 'first hunt'; until [ -e go ]; do sleep 0.05; done
        echo er2 and $KEY; printf hunt; exit 1"#;
    let running =
        project.start_with_env("run --retries 0 --secret KEY", script, &[("KEY", "hunter2")]);
    wait_until("the log has begun", || project.read(".neap/logs/1/0-0-1.log") == "first ");
    project.write("go", "");
    running.wait().ends(1, "| first *** and ***\n  | hunt");
    assert!(project.read(".neap/logs/1/0-0-1.log").starts_with("first *** and ***\nhunt\n"));
}

/// Runs the script where `disk` is a file system of 1 MiB. `None` where that cannot be had.
fn with_small_disk(project: &Project, script: &str) -> Option<String> {
    fs::create_dir_all(project.path("disk")).unwrap();
    let script = format!("mount -t tmpfs -o size=1m none disk || exit 99\n{script}");
    let mut command = Command::new("unshare");
    command.args(["-rm", "sh", "-c", &format!("touch unshared; {script}")]);
    let command = command.current_dir(project.path(".")).env("NEAP", crate::project::NEAP);
    let output = command.env_remove("NEAP_STATE").env_remove("NEAP_CONFIG").output().ok();
    let output =
        output.filter(|it| project.path("unshared").exists() && it.status.code() != Some(99));
    if output.is_none() {
        // Past the harness, which shows nothing of a test that passes.
        let note = b"SKIPPED: a test needs `unshare -rm` to mount a small disk\n";
        std::io::Write::write_all(&mut std::io::stderr(), note).unwrap();
    }
    output.map(|it| String::from_utf8_lossy(&[it.stderr, it.stdout].concat()).into_owned())
}

#[test]
fn a_full_disk_fails_clearly_and_publishes_nothing_by_halves() {
    let script = r#""$NEAP" run --out disk/out --retries 1 -- sh -c \
        'cd "$NEAP_OUTPUT"; echo small > a; head -c 2000000 /dev/zero > b'
        echo "status $?:" $(find disk/out -type f)"#;
    let Some(said) = with_small_disk(&Project::new(), script) else { return };
    assert!(
        said.contains("cannot write to the output") && said.contains("No space left"),
        "{said}"
    );
    assert!(said.ends_with("status 1: disk/out/_neap/owner\n"), "{said}");
}

#[test]
fn an_output_that_turns_read_only_fails_clearly() {
    let script = r#""$NEAP" run --out disk/out --retries 0 -- sh -c \
        'touch "$NEAP_OUTPUT/a"; mount -o remount,bind,ro disk'
        echo "status $?:" $(find disk/out -type f)"#;
    let Some(said) = with_small_disk(&Project::new(), script) else { return };
    assert!(said.contains("cannot write to the output") && said.contains("Read-only"), "{said}");
    assert!(said.ends_with("status 1: disk/out/_neap/owner\n"), "{said}");
}

#[test]
fn a_long_task_outlives_idle_threads_and_idle_slots() {
    let project = Project::new();
    project.write("long", "#!/bin/sh\necho $NEAP_ATTEMPT >> ran; echo up; sleep 12");
    fs::set_permissions(project.path("long"), fs::Permissions::from_mode(0o755)).unwrap();
    // Tokio retires an idle thread after ten seconds.
    project.neap("run --retries 0 -- ./long", "").ok();
    assert_eq!(project.lines("ran"), ["1"]);
}
