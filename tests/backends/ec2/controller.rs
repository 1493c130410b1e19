//! `[controller]`: a machine that leads in place of the laptop.

use std::net::TcpListener;

use neap_tests::ec2::{Call, Instance};

use crate::{
    project::wait_until,
    rig::{HELD, Rig},
    tables::sample,
};

fn rig() -> Rig {
    let mut rig = Rig::in_bucket();
    rig.controller = Some("idle = '3s'");
    rig
}

fn controllers(rig: &Rig) -> Vec<Instance> {
    rig.ec2.instances().into_iter().filter(|it| it.machine_type() == "t3.small").collect()
}

#[track_caller]
fn await_its_end(rig: &Rig) {
    wait_until("every machine has ended", || rig.ec2.alive().is_empty());
    assert!(controllers(rig).last().unwrap().has_shut_down);
    rig.project.assert_nothing_runs();
}

#[test]
fn two_laptops_get_one_controller_which_runs_their_jobs_without_them_and_ends_itself() {
    let rig = rig();
    let laptops = ["one", "two"].map(|name| {
        let home = rig.project.path(name);
        rig.start_with(&format!("submit --name {name}"), HELD, &[("HOME", home.to_str().unwrap())])
    });
    let said = laptops.map(|laptop| laptop.wait().ok().stderr).concat();
    assert_eq!(said.matches("launched the controller machine").count(), 1, "{said}");
    rig.project.assert_nothing_runs();

    rig.project.await_starts(2);
    let fleet = rig.fleet();
    let machines = fleet["machines"].as_array().unwrap();
    assert_eq!(machines.iter().filter(|it| it["pool"] == "controller").count(), 1, "{fleet:#}");
    rig.project.write("go", "");
    await_its_end(&rig);
    assert!(matches!(&controllers(&rig)[..], [only] if !only.is_spot()));
    for job in ["one", "two"] {
        assert_eq!(rig.neap(&format!("status {job} --json"), "").ok().json()["state"], "succeeded");
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_map_goes_on_when_the_lid_is_closed_with_this_program_from_the_bucket() {
    let mut rig = rig();
    rig.set("binary");
    rig.upload_input();
    let map = rig.start("map @/in --out @/out --shards 4", &format!("{HELD}; cat"));
    rig.project.await_starts(1);
    map.crash();
    rig.project.write("go", "");
    await_its_end(&rig);
    assert!(rig.read_output().columns() == sample().columns(), "the rows differ");
}

#[test]
fn a_command_that_follows_its_job_replaces_a_controller_that_died() {
    let rig = rig();
    let job = rig.start("run --retries 0", HELD);
    rig.project.await_starts(1);
    rig.ec2.terminate(&controllers(&rig)[0].id);
    rig.project.write("go", "");
    job.wait().ends(0, "succeeded");
    await_its_end(&rig);
    assert_eq!(controllers(&rig).len(), 2);
}

#[test]
fn a_controller_that_cannot_boot_shows_its_log_and_the_job_stays_recorded() {
    let mut rig = rig();
    let binary = rig.pool.iter().find(|it| it.starts_with("binary")).unwrap();
    let (start, end) = binary.split_once("sha256 = '").unwrap();
    rig.set(&format!("{start}sha256 = '{}{}", "0".repeat(64), &end[64..]));
    rig.neap("submit", "true").ends(1, "its SHA-256 is");
    await_its_end(&rig);
    assert_eq!(rig.neap("status --json", "").ok().json()["jobs"].as_array().unwrap().len(), 1);
}

#[test]
fn a_command_that_waits_replaces_a_controller_that_died() {
    let rig = rig();
    rig.neap("submit --retries 0", HELD).ok();
    rig.project.await_starts(1);
    rig.ec2.terminate(&controllers(&rig)[0].id);
    rig.project.write("go", "");
    rig.neap("wait 1", "").ok();
    await_its_end(&rig);
}

#[test]
fn a_purge_ends_the_controller_machine_with_the_others() {
    let rig = rig();
    rig.neap("submit", HELD).ok();
    rig.project.await_starts(1);
    let purged = rig.neap("fleet purge", "").ok();
    assert_eq!((purged.text(), &*purged.stderr), ("ended 2 machines\n", ""));
    rig.assert_nothing_is_left();
}

#[test]
fn a_closed_port_or_a_missing_profile_is_refused_before_any_launch() {
    let mut rig = rig();
    let group = Call::new("CreateSecurityGroup").with("GroupName", "neap");
    let group = rig.ec2.administer(&group.with("GroupDescription", "Neap"), "groupId");
    rig.set("security_groups = ['neap']");
    rig.neap("submit", "true").ends(2, "port 7070 is closed");

    let rule = Call::new("AuthorizeSecurityGroupIngress").with("GroupId", &group);
    let rule = [
        ("IpProtocol", "tcp"),
        ("FromPort", "7000"),
        ("ToPort", "7070"),
        ("IpRanges.1.CidrIp", "192.0.2.1/32"),
    ]
    .into_iter()
    .fold(rule, |rule, (name, value)| rule.with(&format!("IpPermissions.1.{name}"), value));
    rig.ec2.administer(&rule, "return");
    rig.neap("fleet check", "").ok();

    rig.set("endpoint");
    rig.neap("submit", "true").ends(2, "give it an `instance_profile`");
    rig.neap("submit --out @/out", "true").ends(2, "have no keys to s3://");
    assert_eq!(rig.ec2.instances().len(), 0);
}

#[test]
fn a_controller_machine_that_is_booting_is_no_problem() {
    let mut rig = rig();
    // Its program never arrives.
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let (url, hash) = (silent.local_addr().unwrap(), "0".repeat(64));
    rig.set(&format!(
        "binary = {{ url = 'http://{url}', sha256 = '{hash}', architecture = 'x86_64' }}"
    ));
    let submit = rig.start("submit", "true");
    submit.says("Ctrl-C stops neither");
    submit.says("launched the controller machine");
    let fleet = rig.fleet();
    assert_eq!(fleet["machines"][0]["reason"], "it is booting to be the controller");
    assert!(fleet["problem"].is_null(), "{fleet:#}");
    submit.crash();
}
