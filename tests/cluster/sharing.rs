//! What clusters in one backend leave each other, and what a stopped one leaves the backend.

use std::process::Command;

use neap_tests::{etcd::EtcdCluster, proxy::Faults};

use crate::{
    project::{NEAP, wait_until},
    rig::{Backend, Rig, on_both},
};

on_both!(two_clusters_run_side_by_side, shipped_files_and_logs_go_through_the_bucket);

fn two_clusters_run_side_by_side(backend: Backend) {
    let rig = Rig::new(backend);
    let jobs = [("a", "one"), ("a/logs", "two")].map(|(state, name)| {
        let words = format!("run --name {name} --state {}", rig.url(state));
        let script = format!("touch {name}; echo {name} >&2; until [ -e go ]; do sleep 0.05; done");
        (state, name, rig.start("laptop", &words, &script))
    });
    wait_until("both run", || jobs.iter().all(|job| rig.project.path(job.1).exists()));
    rig.project.write("go", "");
    for (state, name, job) in jobs {
        job.wait().ok();
        let ask =
            |words| rig.neap(&format!("{words} --json --state {}", rig.url(state)), "").ok().json();
        assert_eq!(ask("status")["jobs"].as_array().unwrap().len(), 1);
        assert_eq!(ask("status 1")["name"], name);
        assert_eq!(ask("logs 1")["logs"][0]["text"], format!("{name}\n"));
    }
    rig.project.assert_nothing_runs();
}

fn shipped_files_and_logs_go_through_the_bucket(backend: Backend) {
    let rig = Rig::new(backend);
    rig.project.write("shipped", "as given");
    rig.neap("submit --files shipped", "cat shipped >&2").ok();
    rig.project.write("shipped", "edited since");
    let controller = rig.start("server", "controller", "");
    rig.neap("wait 1", "").ok();
    rig.project.stop_all([controller]);

    let writes = || {
        let revision = rig.etcd.as_ref().map(EtcdCluster::revision);
        (rig.proxy.counts().writes, rig.proxy.counts().deletes, revision)
    };
    let before = writes();
    // The state remembers where the artifacts are.
    let logs = rig.neap_with("logs 1 --json", &[("NEAP_CONFIG", "")]).ok().json();
    assert_eq!(logs["logs"][0]["text"], "as given");
    rig.neap("fleet list", "").ok();
    assert_eq!(writes(), before, "looking at a stopped cluster writes nothing");
    let names = rig.objects("artifacts").into_iter().map(|(name, _)| name);
    let is_chart = |name: &str| name.ends_with("history.json") || name.ends_with("/timeline.json");
    assert_eq!(names.filter(|name| !is_chart(name)).count(), 2);
}

#[test]
fn a_command_cannot_move_the_artifacts_from_under_a_leader() {
    let rig = Rig::new(Backend::Etcd);
    let controller = rig.start("server", "controller", "");
    controller.says("leading at");
    rig.project.write("other.toml", "artifacts = 's3://neap/other'\n[[pool]]\nmax = 1");
    rig.project.write("shipped", "as given");
    rig.neap("run --config other.toml --files shipped", "cat shipped >&2").ends(0, "has no effect");
    assert!(rig.neap("logs 1", "").ok().text().contains("as given"));
    assert_eq!(rig.objects("other"), []);
    rig.project.stop_all([controller]);
}

#[test]
fn a_worker_outwaits_the_store_of_its_shipped_files() {
    let rig = Rig::new(Backend::Etcd);
    rig.project.write("shipped", "");
    rig.neap("submit --retries 0 --files shipped", "test -e shipped").ok();
    rig.proxy.set(Faults { unavailable_share: 1.0, ..Faults::default() });
    let controller = rig.start("server", "controller", "");
    // More than the store's client repeats by itself.
    wait_until("requests have failed", || rig.proxy.counts().unavailable > 40);
    rig.proxy.set(Faults::default());
    rig.neap("wait 1", "").ok();
    rig.project.stop_all([controller]);
}

#[test]
fn a_worker_without_the_keys_leaves_a_stage_to_others() {
    let rig = Rig::new(Backend::Etcd);
    let controller = rig.start("server", "controller --workers 0..0", "");
    controller.says("leading at");
    let wrong = [("AWS_SECRET_ACCESS_KEY", "wrong")];
    let blind = rig.start_as(Command::new(NEAP), "blind", "worker", "", &wrong);
    rig.neap("submit --retries 0 --out s3://neap/out", "touch $NEAP_OUTPUT/made").ok();
    wait_until("it has declined", || {
        rig.neap("status 1", "").ok().text().contains("cannot see s3://")
    });
    let sighted = rig.start("sighted", "worker", "");
    rig.neap("wait 1", "").ok();
    rig.project.stop_all([blind, sighted, controller]);
}
