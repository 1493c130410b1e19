//! Which keys are written, and what happens when they are not as they were left.

use neap_coordination::Coordinator;
use neap_storage::{Storage, StorageError, Version};

use super::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn names_that_start_alike_share_nothing() {
    let (cluster, name) = shared_cluster();
    let mut states = Vec::new();
    for end in ["", "b", "/b", "/logs", "/logs/log", "/elections/cluster"] {
        let etcd = connect(&cluster, &format!("{name}{end}")).await;
        assert_eq!(etcd.leader(&"cluster".into()).await.unwrap(), None);
        append(&etcd, 0, "first").await;
        append(&etcd, 1, end).await;
        states.push((win(&etcd).await, etcd, end));
    }
    for (leadership, etcd, end) in states {
        assert_eq!(load(&etcd).await.records, ["first", end]);
        etcd.compact(&log(), Version(2), "snapshot".into()).await.unwrap();
        assert!(etcd.leader(&"cluster".into()).await.unwrap().is_some());
        leadership.resign().await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_snapshot_leaves_three_keys_and_sweeps_orphaned_segments() {
    let (cluster, name) = shared_cluster();
    let (etcd, prefix) = (connect(&cluster, &name).await, format!("/neap/{name}:logs/log/"));
    append(&etcd, 0, filler(3 << 20)).await;
    etcd.compact(&log(), Version(1), filler(2 << 20)).await.unwrap();
    // What writers leave when they die after their first segment.
    for series in ["records", "snapshots"] {
        let key = format!("{prefix}segments/{series}/{:020}/{:016x}/000000", 2, 7);
        cluster.etcdctl(["put", &key, "orphan"]);
    }
    append(&etcd, 1, "small").await;
    append(&etcd, 2, filler(2 << 20)).await;
    etcd.compact(&log(), Version(3), "snapshot".into()).await.unwrap();
    assert_eq!(keys(&cluster, &prefix), ["base", "head", "snapshots/00000000000000000003"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_loser_of_a_race_deletes_its_segments() {
    let (cluster, name) = shared_cluster();
    let (etcd, log) = (connect(&cluster, &name).await, log());
    let race = || etcd.append(&log, Version(0), filler(3 << 20));
    let (first, second) = futures::join!(race(), race());
    assert!(first.is_ok() != second.is_ok(), "{first:?} and {second:?}");
    settles_at(3, || keys(&cluster, &format!("/neap/{name}:logs/log/segments/")).len()).await;
    assert!(load(&etcd).await.records == [filler(3 << 20)]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_missing_damaged_or_newer_key_is_named() {
    let (cluster, name) = shared_cluster();
    let etcd = connect(&cluster, &name).await;
    for version in 0..3 {
        append(&etcd, version, "record").await;
    }
    let key = format!("/neap/{name}:logs/log/records/{:020}", 2);
    for (command, words) in [
        (&["put", &key, "1 short"][..], "is damaged"),
        (&["put", &key, "2 from the future"], "upgrade Neap"),
        (&["del", &key], "is missing"),
    ] {
        cluster.etcdctl(command);
        let error = etcd.load(&log()).await.unwrap_err();
        assert!(matches!(error, StorageError::Unreadable(_)), "{error:?}");
        assert_says(&error, &[&key, words]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_leader_whose_key_is_deleted_is_told() {
    let (cluster, name) = shared_cluster();
    let leadership = win(&connect(&cluster, &name).await).await;
    cluster.etcdctl(["del", &format!("/neap/{name}:elections/cluster/leader")]);
    within(TRUST / 2, leadership.lost()).await;
}
