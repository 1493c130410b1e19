//! Jobs on fleets that run into EC2's faults.

use std::time::Duration;

use neap_cloud::{CloudProvider, MachineState};
use neap_ec2::CLUSTER_TAG;
use neap_tests::ec2::{Call, Instance, images};

use crate::{
    library::{block_on, connect, launch, pool},
    project::wait_until,
    rig::{HELD, Rig},
    tables::sample,
};

#[track_caller]
fn await_task_on(rig: &Rig, instance: &Instance) {
    wait_until("a task runs on it", || rig.project.read("ran").contains(&instance.id));
}

/// Two machines of another cluster, and one that is not Neap's.
fn launch_strangers(rig: &Rig) -> Vec<Instance> {
    block_on(async {
        let other = connect("other", pool(&rig.ec2, &["r5.large"])).await;
        launch(&other, "request", "r5.large", 2).await.unwrap();
    });
    let by_hand = Call::new("RunInstances").with("ImageId", images::UBUNTU);
    let by_hand = by_hand.with("InstanceType", "t3.micro").with("MinCount", 1).with("MaxCount", 1);
    rig.ec2.administer(&by_hand, "");
    rig.ec2.instances()
}

#[test]
fn a_map_goes_from_no_machine_to_several_and_back_through_every_fault() {
    let mut rig = Rig::in_bucket();
    rig.set("types = ['c5.large', 'm5.large']\nmax = 3");
    rig.upload_input();
    let (strangers, ec2) = (launch_strangers(&rig), &rig.ec2);
    let ours = || ec2.instances().split_off(strangers.len());
    // With no retry, an attempt that is charged for a fault fails the job.
    let map = || rig.host("map @/in --out @/out --shards 12 --retries 0", &format!("{HELD}; cat"));

    ec2.change(|faults| {
        faults.stock.insert("c5.large", 0);
        faults.lost_launch_replies = 1;
        faults.listing_lag = Duration::from_secs(1);
    });
    let first = map();
    wait_until("three machines are launched", || ours().len() == 3);
    ours().iter().for_each(|instance| await_task_on(&rig, instance));
    let counts = ec2.counts();
    assert!(counts.sold_out > 0 && counts.lost_replies == 1, "{counts:?}");

    let interrupted = ours().remove(0);
    ec2.change(|faults| faults.holds_launch_replies = true);
    ec2.give_spot_notice(&interrupted.id);
    wait_until("its replacement is being launched", || ec2.counts().held_replies > 0);
    first.crash();
    ec2.terminate(&interrupted.id);
    ec2.change(|faults| faults.holds_launch_replies = false);

    let second = map();
    await_task_on(&rig, &ours()[3]);
    rig.project.write("go", "");
    second.wait().ends(0, "succeeded");

    assert!(rig.read_output().columns() == sample().columns(), "the rows differ");
    assert_eq!(ours().len(), 4, "a machine was launched twice");
    assert!(ours().iter().all(|it| it.is_spot() && it.machine_type() == "m5.large"));
    let ids = |all: &[Instance]| all.iter().map(|it| it.id.clone()).collect::<Vec<_>>();
    assert_eq!(ids(&ec2.alive()), ids(&strangers));
    let cluster = interrupted.launch.tags("instance")[CLUSTER_TAG];
    let listing = block_on(async { connect(cluster, pool(ec2, &["m5.large"])).await.list().await });
    let states: Vec<_> = listing.unwrap().into_iter().map(|it| it.state).collect();
    assert_eq!(states, [MachineState::Terminated; 4]);
    rig.project.assert_nothing_runs();
}

#[test]
fn a_spot_notice_drains_the_machine_starts_another_at_once_and_uses_no_retry() {
    let rig = Rig::new();
    let job = rig.host("run --retries 0", HELD);
    rig.project.await_starts(1);
    let first = rig.ec2.instances().remove(0);
    rig.ec2.give_spot_notice(&first.id);
    wait_until("its replacement has joined", || rig.statuses() == ["draining", "running"]);
    assert!(rig.neap("fleet list", "").ok().text().contains("about to take it back"));

    rig.ec2.terminate(&first.id);
    await_task_on(&rig, &rig.ec2.instances()[1]);
    rig.project.write("go", "");
    job.wait().ends(0, "succeeded");
    rig.assert_nothing_is_left();
}

#[test]
fn a_pool_falls_back_to_on_demand_when_spot_is_sold_out() {
    let mut rig = Rig::new();
    rig.set("market = 'spot-with-fallback'\ntypes = [{ name = 'c5.large', price = 0.085 }]");
    rig.ec2.change(|faults| faults.is_spot_sold_out = true);
    rig.host("run", "true").wait().ok();
    assert!(matches!(&rig.ec2.instances()[..], [only] if !only.is_spot()));
    rig.assert_nothing_is_left();
}

#[test]
fn a_quota_is_named_and_the_job_goes_on_within_it() {
    let mut rig = Rig::new();
    rig.set("max = 4");
    rig.ec2.change(|faults| faults.vcpu_quota = Some(2));
    let job = rig.host("run --count 8", HELD);
    rig.project.await_starts(2);
    wait_until("the quota is named", || rig.fleet()["problem"].to_string().contains("quota"));
    rig.project.write("go", "");
    job.wait().ends(0, "succeeded");
    assert!(rig.ec2.counts().of("RunInstances") <= 5, "{:?}", rig.ec2.counts());
    rig.assert_nothing_is_left();
}

#[test]
fn a_purge_ends_the_machines_of_a_lost_state_and_no_others() {
    let rig = Rig::new();
    let strangers = launch_strangers(&rig);
    let job = rig.host("run", HELD);
    rig.project.await_starts(1);
    job.crash();
    std::fs::remove_dir_all(rig.project.path(".neap")).unwrap();
    assert_eq!(rig.neap("fleet purge --json", "").ok().json()["records"], "missing");
    assert!(rig.ec2.alive().iter().map(|it| &it.id).eq(strangers.iter().map(|it| &it.id)));
}
