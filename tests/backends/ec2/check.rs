//! `neap fleet check`.

use std::collections::BTreeSet;

use neap_tests::ec2::INSTANCE_PROFILE;
use serde_json::Value;

use crate::rig::Rig;

/// The names of the checks with a verdict.
fn named<'a>(report: &'a Value, verdict: &str) -> BTreeSet<&'a str> {
    let checks = report["checks"].as_array().unwrap().iter().filter(|it| it["verdict"] == verdict);
    let checks = checks.inspect(|it| assert!(verdict == "passed" || it["remedy"].is_string()));
    checks.map(|it| it["check"].as_str().unwrap()).collect()
}

#[test]
fn a_sound_pool_passes_and_nothing_is_launched_or_written() {
    let mut rig = Rig::new();
    rig.set(&format!("instance_profile = '{INSTANCE_PROFILE}'"));
    let report = rig.host("fleet check --json", "").wait().ok().json();
    let passed = named(&report, "passed");
    let tried = ["credentials", "types", "image", "subnets", "permissions", "controller"];
    assert!(report["ok"] == true && tried.iter().all(|it| passed.contains(it)), "{report:#}");
    assert!(named(&report, "warning").contains("quota"), "{report:#}");
    assert_eq!(rig.ec2.instances().len(), 0);
    assert!(!rig.project.path(".neap").exists());
}

#[test]
fn all_faults_are_named_at_once_with_what_to_fix() {
    let mut rig = Rig::new();
    rig.set("image = 'ami-0123456789abcdef0'\nsubnets = ['subnet-01234567']");
    let report = rig.neap("fleet check --json", "").ends(1, "").json();
    assert_eq!(named(&report, "failed"), ["controller", "image", "subnets"].into(), "{report:#}");
}

#[test]
fn what_only_a_launch_would_show_is_found_by_a_dry_run() {
    let mut rig = Rig::new();
    let check = |rig: &Rig, code, saying: &str| {
        let checked = rig.host("fleet check", "").wait().ends(code, "");
        assert!(checked.text().contains(saying), "{}", checked.text());
    };
    rig.ec2.change(|faults| faults.errors = [("RunInstances", "VcpuLimitExceeded")].into());
    check(&rig, 0, "ask for a higher quota");
    rig.ec2.change(|faults| faults.forbidden = ["RunInstances"].into());
    check(&rig, 1, "allow `ec2:RunInstances`");
    rig.ec2.change(|faults| *faults = Default::default());
    rig.set("instance_profile = 'nobody'");
    check(&rig, 1, "list-instance-profiles");
    assert_eq!(rig.ec2.instances().len(), 0);
}

#[test]
fn a_quota_with_room_for_no_machine_fails() {
    let rig = Rig::new();
    for (vcpus, code, verdict) in [(0, 1, "failed"), (64, 0, "passed")] {
        rig.ec2.change(|faults| faults.quota_vcpus = Some(vcpus));
        let report = rig.host("fleet check --json", "").wait().ends(code, "").json();
        assert!(named(&report, verdict).contains("quota"), "{report:#}");
        assert_eq!(report.to_string().contains("--quota-code L-34B43A08"), vcpus == 0);
    }
}
