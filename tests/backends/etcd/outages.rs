//! Members that die or freeze, a lost quorum, and a leader that vanishes.

use std::{pin::pin, time::Duration};

use futures::join;
use neap_coordination::Coordinator;
use neap_etcd::Etcd;
use neap_storage::{Storage, StorageError, Version};
use neap_tests::etcd::EtcdCluster;
use tokio::{
    runtime::Runtime,
    select,
    time::{Instant, timeout},
};

use super::support::*;

/// Strikes the member that both leads etcd and serves the client, which is the worst case.
async fn check_riding_out(strike: fn(&mut EtcdCluster, usize)) {
    let mut cluster = EtcdCluster::start(3);
    let victim = cluster.leading_member();
    let etcd = connect_through(&cluster, victim).await;
    let leadership = win(&etcd).await;
    let writing = async {
        let (began, mut version) = (Instant::now(), 0);
        while began.elapsed() < TRUST + Duration::from_secs(1) {
            append(&etcd, version, version.to_string()).await;
            version += 1;
        }
        version
    };
    let striking = async {
        while load(&etcd).await.records.is_empty() {}
        strike(&mut cluster, victim);
    };
    let (version, ()) = select! {
        biased;
        () = leadership.lost() => panic!("one member cost the leader its lease"),
        done = async { join!(writing, striking) } => done,
    };
    let expected: Vec<_> = (0..version).map(|it| it.to_string()).collect();
    let later = connect_through(&cluster, victim).await;
    assert!(load(&later).await.records == expected, "a record was lost or doubled");
    assert_eq!(later.leader(&"cluster".into()).await.unwrap().unwrap().term, leadership.term());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_dead_member_costs_neither_a_write_nor_the_lead() {
    check_riding_out(EtcdCluster::kill).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_frozen_member_costs_neither_a_write_nor_the_lead() {
    check_riding_out(EtcdCluster::freeze).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn without_a_quorum_calls_fail_and_campaigns_wait() {
    let mut cluster = EtcdCluster::start(3);
    let etcd = connect_through(&cluster, cluster.leading_member()).await;
    let survivor = cluster.leading_member();
    let leadership = win(&etcd).await;
    append(&etcd, 0, "before").await;
    let others = [(survivor + 1) % 3, (survivor + 2) % 3];
    others.into_iter().for_each(|index| cluster.kill(index));

    let (log, name) = (log(), "cluster".into());
    let mut campaign = pin!(etcd.campaign(&name, "standby"));
    let calls = async {
        join!(
            etcd.append(&log, Version(1), "during".into()),
            etcd.load(&log),
            Etcd::connect(options(&cluster.url("state"), &[])),
            leadership.lost(),
        )
    };
    let (appended, loaded, connected, ()) = select! {
        biased;
        won = &mut campaign => panic!("a campaign ended with no quorum: {won:?}"),
        ended = within(Duration::from_secs(10), calls) => ended,
    };
    assert!(matches!(appended, Err(StorageError::OutcomeUnknown(_))), "{appended:?}");
    assert!(matches!(loaded, Err(StorageError::Unavailable(_))), "{loaded:?}");
    assert_says(&connected.unwrap_err(), &["no quorum"]);

    cluster.restart(others[0]);
    assert!(within(PATIENCE, campaign).await.unwrap().term() > leadership.term());
    // The write in doubt has either landed, or lands now.
    let again = etcd.append(&log, Version(1), "during".into()).await;
    assert!(matches!(again, Ok(_) | Err(StorageError::Conflict)), "{again:?}");
    assert_eq!(load(&etcd).await.records, ["before", "during"]);
}

#[test]
fn a_standby_wins_within_a_second_of_a_dead_leaders_lease() {
    let (cluster, name) = shared_cluster();
    let (doomed, runtime) = (Runtime::new().unwrap(), Runtime::new().unwrap());
    let leadership = doomed.block_on(async { win(&connect(&cluster, &name).await).await });
    let standby = runtime.block_on(connect(&cluster, &name));
    let mut campaign = pin!(win(&standby));
    let early = runtime.block_on(async { timeout(Duration::from_secs(1), &mut campaign).await });
    assert!(early.is_err(), "two candidates lead at once");

    // With its runtime gone, it neither renews nor revokes, like a process that was killed.
    drop(doomed);
    let died = Instant::now();
    let successor = runtime.block_on(campaign);
    let waited = died.elapsed();
    println!("the standby won after {waited:?}");
    assert!(successor.term() > leadership.term());
    assert!((2.0..4.0).contains(&waited.as_secs_f64()), "the standby won after {waited:?}");
}
