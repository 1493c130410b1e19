//! A state that cannot be used ends the command, with the cause and the remedy.

use neap_tests::{etcd::EtcdCluster, proxy::Faults};

use crate::{
    project::free_port,
    rig::{Backend, Rig},
};

const COMMANDS: [&str; 4] = ["run -- true", "controller", "worker", "status"];

#[track_caller]
fn check(rig: &Rig, commands: &[&str], changed: &[(&str, &str)], saying: &str) {
    std::thread::scope(|scope| {
        for words in commands {
            scope.spawn(move || drop(rig.neap_with(words, changed).ends(2, saying)));
        }
    });
}

#[test]
fn a_bucket_that_cannot_be_used() {
    let rig = Rig::new(Backend::Bucket);
    let closed = format!("http://127.0.0.1:{}", free_port());
    check(&rig, &COMMANDS, &[("AWS_ENDPOINT_URL", &closed)], "AWS_ENDPOINT_URL");
    check(&rig, &COMMANDS, &[("AWS_SECRET_ACCESS_KEY", "wrong")], "credentials");
    check(&rig, &COMMANDS, &[("NEAP_STATE", "s3://missing/state")], "create it");
    rig.proxy.set(Faults { black_hole: true, ..Faults::default() });
    check(&rig, &COMMANDS, &[], "AWS_ENDPOINT_URL");
    rig.proxy.set(Faults { strips_conditions: true, ..Faults::default() });
    check(&rig, &COMMANDS[..2], &[], "does not honour conditional writes");
    assert_eq!(rig.objects(""), []);
}

#[test]
fn an_etcd_that_cannot_be_used() {
    let mut rig = Rig::with(Some(EtcdCluster::start_secured()));
    rig.neap("run", "test -z \"$ETCDCTL_PASSWORD\"").ok();
    let closed = format!("etcd://127.0.0.1:{}/state", free_port());
    check(&rig, &COMMANDS, &[("NEAP_STATE", &closed)], "cannot reach");
    check(&rig, &COMMANDS, &[("ETCDCTL_PASSWORD", "wrong")], "ETCDCTL_PASSWORD");
    check(&rig, &COMMANDS, &[("ETCDCTL_CACERT", "")], "ETCDCTL_CACERT");
    rig.etcd().freeze(0);
    check(&rig, &COMMANDS, &[], "cannot reach");
}

#[test]
fn a_full_etcd_can_be_read_and_refuses_work() {
    let mut rig = Rig::with(Some(EtcdCluster::start_with_quota(1 << 20)));
    rig.neap("run -- true", "").ok();
    rig.etcd().fill();
    for words in ["run -- true", "controller", "submit -- true"] {
        let refused = rig.neap_with(words, &[("NEAP_ETCD_HISTORY", "keep")]);
        assert!(
            refused.code != 0 && refused.stderr.contains("--quota-backend-bytes"),
            "{}",
            refused.stderr
        );
    }
    assert_eq!(rig.neap("status 1 --json", "").ok().json()["state"], "succeeded");
}

#[test]
fn a_leader_that_cannot_be_reached_is_named() {
    let rig = Rig::new(Backend::Bucket);
    let closed = format!("127.0.0.1:{}", free_port());
    let words = format!("controller --listen {} --advertise {closed}", free_port());
    let controller = rig.start("server", &words, "");
    controller.says("leading at");
    rig.neap("submit", "true").ends(1, &format!("{closed} leads, and has not answered"));
    rig.project.stop_all([controller]);
}
