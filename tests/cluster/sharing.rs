//! What clusters in one backend leave each other, and what a stopped one leaves the backend.

use crate::{
    project::wait_until,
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

    let writes = || (rig.proxy.counts().writes, rig.proxy.counts().deletes);
    let before = writes();
    // The state remembers where the artifacts are.
    let logs = rig.neap_with("logs 1 --json", &[("NEAP_CONFIG", "")]).ok().json();
    assert_eq!(logs["logs"][0]["text"], "as given");
    rig.neap("fleet list", "").ok();
    assert_eq!(writes(), before, "looking at a stopped cluster writes nothing");
    assert_eq!(rig.objects("artifacts").len(), 2);
}
