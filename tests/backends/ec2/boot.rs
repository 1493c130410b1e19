//! The boot script on a machine: its program, its set-up, its secret and its end.

use neap_tests::ec2::{Call, Server};

use crate::{
    project::wait_until,
    rig::{HELD, Rig},
};

const REFUSAL: &str = "the controller refused this machine";

/// Gives what `neap fleet list` says once a machine has failed to boot for `reason`.
#[track_caller]
fn failed_boot(rig: &Rig, reason: &str) -> String {
    let job = rig.host("run", "touch \"$PROJECT/ran\"");
    wait_until("a machine has ended", || rig.ec2.instances().iter().any(|it| !it.is_alive));
    let mut listed = String::new();
    wait_until("its failure is listed", || {
        listed = rig.neap("fleet list", "").ok().text().to_owned();
        listed.contains(&format!("failed to boot: {reason}"))
    });
    job.stop();
    assert!(!rig.project.path("ran").exists());
    rig.assert_nothing_is_left();
    listed
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_machine_fetches_this_program_from_the_controller_and_runs_the_set_up_first() {
    let mut rig = Rig::new();
    rig.set("binary");
    rig.set(r#"setup = ['''echo "it's $((6 * 7))" > "$PROJECT/set-up"''', "true"]"#);
    rig.host("run --retries 0", r#"cat "$PROJECT/set-up" >&2"#).wait().ok();
    assert!(rig.neap("logs 1", "").ok().text().contains("it's 42"));
    rig.assert_nothing_is_left();
}

#[test]
fn a_failed_set_up_shows_its_log() {
    let mut rig = Rig::new();
    rig.set("setup = ['echo no package $((6 * 7)) >&2', 'exit 3', 'echo not reached']");
    let listed = failed_boot(&rig, "cannot run the set-up");
    assert!(listed.contains("no package 42") && listed.contains("status 3"), "{listed}");
    assert!(!listed.contains("not reached"), "{listed}");
    assert!(
        rig.fleet()["ended"].to_string().contains("no package 42"),
        "it outlasts the controller"
    );
}

#[test]
fn a_program_with_another_hash_is_never_run() {
    let mut rig = Rig::new();
    let program = Server::of_text("#!/bin/sh\necho it was run\n".into());
    let (url, hash) = (program.url(), "0".repeat(64));
    rig.set(&format!("binary = {{ url = '{url}', sha256 = '{hash}', architecture = 'x86_64' }}"));
    let listed = failed_boot(&rig, "cannot fetch the program");
    assert!(listed.contains(&format!("not {hash}")) && !listed.contains("it was run"), "{listed}");
}

#[test]
fn the_join_secret_works_once_and_only_for_a_listed_machine() {
    let rig = Rig::new();
    let job = rig.host("run --retries 0", HELD);
    rig.project.await_starts(1);
    let machine = rig.ec2.instances().remove(0);
    let token = rig.neap("token worker", "").ok().json()["token"].as_str().unwrap().to_owned();
    assert!(
        !machine.user_data().contains(&token) && !rig.ec2.boot_log(&machine.id).contains(&token)
    );

    let again = rig.ec2.boot_again(&machine);
    // The same user data on a machine that has none of the cluster's tags.
    let copied = ["ImageId", "InstanceType", "UserData", "InstanceInitiatedShutdownBehavior"];
    let call = Call::new("RunInstances").with("MinCount", 1).with("MaxCount", 1);
    let call = copied.iter().fold(call, |call, it| call.with(it, machine.launch.get(it).unwrap()));
    let unlisted = rig.ec2.administer(&call, "instancesSet/item/instanceId");
    wait_until("both give up", || again.wants_shutdown() && rig.ec2.alive().len() == 1);
    for log in [again.boot_log(), rig.ec2.boot_log(&unlisted)] {
        assert!(log.contains(REFUSAL), "{log}");
    }

    rig.project.write("go", "");
    job.wait().ends(0, "succeeded");
    assert_eq!(rig.project.lines("ran"), [format!("0.1 {}", machine.id)]);
    rig.assert_nothing_is_left();
}

#[test]
fn machines_whose_controller_is_gone_shut_down_at_work_and_in_mid_boot() {
    let mut rig = Rig::new();
    rig.top = "alone_limit = '3s'";
    // The first machine goes through, and the second waits.
    let setup =
        r#"cd "$PROJECT"; mkdir first || { touch second; until [ -e gone ]; do sleep 0.1; done; }"#;
    rig.set(&format!("max = 2\nsetup = '{setup}'"));
    let job = rig.host("run --count 4", HELD);
    rig.project.await_starts(1);
    wait_until("the second is in its set-up", || rig.project.path("second").exists());
    job.crash();
    rig.project.write("gone", "");
    wait_until("both have ended", || rig.ec2.alive().is_empty());
    assert!(rig.ec2.instances().iter().all(|it| it.has_shut_down));
    assert_eq!(rig.ec2.counts().of("TerminateInstances"), 0);
}

#[test]
fn a_machine_that_is_rebooted_shuts_down() {
    let rig = Rig::new();
    let job = rig.host("run", HELD);
    rig.project.await_starts(1);
    rig.ec2.reboot(&rig.ec2.instances()[0].id);
    wait_until("it has ended itself", || rig.ec2.instances()[0].has_shut_down);
    job.stop();
}

#[test]
fn machines_of_someone_elses_workers_are_kept_and_get_no_task() {
    let mut rig = Rig::new();
    rig.set("binary\nenv\nuser_data = 'not a script'\nmin = 1\nmax = 3");
    rig.timing = "tick = '200ms'\nlisting_interval = '1s'\nlisting_gap = '200ms'\nboot_time = '1s'\nboot_timeout = '1s'";
    let controller = rig.host("controller", "");
    wait_until("it is on record", || rig.statuses() == ["allocated"]);
    let listings = rig.ec2.counts().listings;
    wait_until("`boot_timeout` has passed", || rig.ec2.counts().listings > listings + 4);
    assert_eq!((rig.ec2.instances().len(), rig.ec2.alive().len()), (1, 1));
    rig.neap("submit", "true").ends(2, "");
    rig.neap("fleet scale cpu 0..0", "").ok();
    wait_until("it has ended", || rig.ec2.alive().is_empty());
    controller.stop().ok();
}
