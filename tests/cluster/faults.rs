//! Each fault strikes a running job, which must still give every row once.

use neap_tests::proxy::Faults;
use rustix::process::Signal;

use crate::{
    flights::{Job, assert_each_ran_once, assert_whole},
    network::{Host, forward, is_in_own_network},
    project::{Running, free_port, wait_until},
    rig::{Backend, Rig, on_both},
};

on_both!(
    a_standby_adopts_the_tasks_of_a_killed_leader,
    a_frozen_leader_wakes_to_find_itself_replaced,
    a_leader_is_cut_off_from_the_state_but_not_from_its_workers,
    another_machine_resumes_the_job_of_a_killed_command,
    the_store_answers_503_and_loses_replies,
);

/// A leader, a standby, a worker that has the state and one that has a join file.
struct Service {
    leader: Running,
    standby: Running,
    workers: [Running; 2],
}

fn controller() -> String {
    format!("controller --workers 0..0 --listen {}", free_port())
}

impl Service {
    fn start(rig: &Rig) -> Self {
        Self::around(rig, rig.start("a", &controller(), ""))
    }

    fn around(rig: &Rig, leader: Running) -> Self {
        leader.says("leading at https://");
        let standby = rig.start("b", &controller(), "");
        standby.says("standing by");
        rig.project.write("worker.json", rig.neap("token worker", "").ok().stdout);
        let workers = ["", "--join worker.json"]
            .map(|flag| rig.start("c", &format!("worker --resources cpu=1 {flag}"), ""));
        workers.iter().for_each(|worker| worker.says("joined the controller"));
        Self { leader, standby, workers }
    }

    #[track_caller]
    fn stop(self, rig: &Rig) {
        rig.project.stop_all(self.workers.into_iter().chain([self.leader, self.standby]));
    }
}

fn a_standby_adopts_the_tasks_of_a_killed_leader(backend: Backend) {
    let rig = Rig::new(backend);
    let (Service { leader, standby, workers }, job) = (Service::start(&rig), Job::begin(&rig));
    leader.crash();
    standby.says("leading at");
    for worker in &workers {
        wait_until("it has rejoined", || worker.stderr().matches("joined the").count() > 1);
    }
    job.finish(&rig);
    assert_each_ran_once(&rig);
    assert_eq!(rig.neap("logs 1", "").ok().text().matches("==> map").count(), 8);
    rig.project.stop_all(workers.into_iter().chain([standby]));
}

fn a_frozen_leader_wakes_to_find_itself_replaced(backend: Backend) {
    let rig = Rig::new(backend);
    let (mut service, job) = (Service::start(&rig), Job::begin(&rig));
    service.leader.signal(Signal::STOP);
    // The results wait in its sockets, and it will act on them when it wakes.
    rig.project.write("go", "");
    service.standby.says("leading at");
    rig.project.await_starts(5);
    service.leader.signal(Signal::CONT);
    service.leader.says("lost the lead");
    job.finish(&rig);
    service.leader.says("standing by");
    service.stop(&rig);
    assert_whole(&rig);
    assert_each_ran_once(&rig);
}

fn a_leader_is_cut_off_from_the_state_but_not_from_its_workers(backend: Backend) {
    let kind = if backend == Backend::Etcd { "etcd" } else { "bucket" };
    let name = "faults::a_leader_is_cut_off_from_the_state_but_not_from_its_workers";
    if !is_in_own_network(&format!("{name}::{kind}")) {
        return;
    }
    let (rig, host) = (Rig::new(backend), Host::new("a", None));
    let (to_state, to_workers) = (host.link(1), host.link(2));
    let to_store = if backend == Backend::Etcd { &to_workers } else { &to_state };
    let store = format!("http://{}", forward(to_store.near, rig.proxy.address()));
    let state = rig.etcd.as_ref().map_or(rig.state.clone(), |etcd| {
        let members = etcd.addresses().into_iter().map(|it| forward(to_state.near, it).to_string());
        format!("etcd://{}/state", members.collect::<Vec<_>>().join(","))
    });
    let words = format!("controller --workers 0..0 --listen {} --state {state}", to_workers.far);
    let command = host.command(&rig.project.path(""));
    let leader = rig.start_as(command, "a", &words, "", &[("AWS_ENDPOINT_URL", &store)]);
    let (service, job) = (Service::around(&rig, leader), Job::begin(&rig));

    to_state.set("down");
    job.finish(&rig);
    service.leader.says("lost the lead");
    service.standby.says("leading at");
    to_state.set("up");
    service.leader.says("standing by");
    service.stop(&rig);
    assert_whole(&rig);
    assert_each_ran_once(&rig);
}

fn another_machine_resumes_the_job_of_a_killed_command(backend: Backend) {
    let rig = Rig::new(backend);
    Job::begin(&rig).command.crash();
    Job::again(&rig, "desktop").finish(&rig);
    assert_each_ran_once(&rig);
    wait_until("the first machine's workers have left", || rig.project.processes("").is_empty());
}

fn the_store_answers_503_and_loses_replies(backend: Backend) {
    let rig = Rig::new(backend);
    let (service, job) = (Service::start(&rig), Job::begin(&rig));
    rig.proxy.set(Faults { unavailable_share: 0.2, lost_reply_share: 0.2, ..Faults::default() });
    job.finish(&rig);
    let counts = rig.proxy.counts();
    assert!(counts.unavailable > 0 && counts.lost_replies > 0, "{counts:?}");
    rig.proxy.set(Faults::default());
    service.stop(&rig);
}

#[test]
fn a_bucket_is_down_for_longer_than_the_lease() {
    let rig = Rig::new(Backend::Bucket);
    let job = Job::begin(&rig);
    rig.proxy.set(Faults { unavailable_share: 1.0, ..Faults::default() });
    rig.project.write("go", "");
    job.command.says("has lost the lead");
    rig.proxy.set(Faults::default());
    job.finish(&rig);
    rig.project.assert_nothing_runs();
}

#[test]
fn the_etcd_member_that_leads_is_killed() {
    let mut rig = Rig::new(Backend::Etcd);
    let (service, job) = (Service::start(&rig), Job::begin(&rig));
    let member = rig.etcd().leading_member();
    rig.project.write("go", "");
    rig.etcd().kill(member);
    job.finish(&rig);
    assert_each_ran_once(&rig);
    service.stop(&rig);
}

#[test]
fn etcd_loses_its_quorum_and_regains_it() {
    let mut rig = Rig::new(Backend::Etcd);
    let (service, job) = (Service::start(&rig), Job::begin(&rig));
    (0..2).for_each(|member| rig.etcd().kill(member));
    rig.project.write("go", "");
    service.leader.says("lost the lead");
    rig.etcd().restart(0);
    job.finish(&rig);
    assert_each_ran_once(&rig);
    service.stop(&rig);
}

#[test]
fn a_command_that_hosts_the_controller_outlasts_a_lost_quorum() {
    let mut rig = Rig::new(Backend::Etcd);
    let job = Job::begin(&rig);
    (1..3).for_each(|member| rig.etcd().kill(member));
    job.command.says("has lost the lead");
    job.command.says("waiting for the state");
    rig.etcd().restart(2);
    job.finish(&rig);
    rig.project.assert_nothing_runs();
}

#[test]
fn etcds_history_is_compacted_before_and_during_an_election() {
    let mut rig = Rig::new(Backend::Etcd);
    let (Service { leader, standby, workers }, mut job) = (Service::start(&rig), Job::begin(&rig));
    rig.etcd().compact_history();
    leader.crash();
    rig.project.write("go", "");
    wait_until("the job has ended", || {
        rig.etcd().compact_history();
        !job.command.is_running()
    });
    job.finish(&rig);
    rig.project.stop_all(workers.into_iter().chain([standby]));
    // The whole log still reads, with no controller.
    let status = rig.neap("status 1 --json", "").ok().json();
    assert_eq!(status["tasks"]["succeeded"], 8);
}
