//! Compacted history, and an etcd that runs out of space.

use std::time::Duration;

use etcd_client::GetOptions;
use futures::join;
use neap_coordination::Coordinator;
use neap_etcd::Etcd;
use neap_storage::{Storage, StorageError, Version};
use neap_tests::etcd::EtcdCluster;
use tokio::select;

use super::support::*;

const QUOTA: u64 = 16 << 20;
const RECORD_BYTES: usize = 128 << 10;
/// Of records that weigh as much as the quota.
const RECORDS_PER_QUOTA: u64 = QUOTA / RECORD_BYTES as u64;

/// Appends until `last` or an error, and gives the version reached. With snapshots, little stays.
async fn churn(etcd: &Etcd, last: u64, has_snapshots: bool) -> (u64, Option<StorageError>) {
    for version in 0..last {
        if let Err(error) = etcd.append(&log(), Version(version), filler(RECORD_BYTES)).await {
            return (version, Some(error));
        }
        if has_snapshots
            && version % 4 == 3
            && let Err(error) = etcd.compact(&log(), Version(version), "snapshot".into()).await
        {
            return (version + 1, Some(error));
        }
    }
    (last, None)
}

async fn has_its_history(cluster: &EtcdCluster) -> bool {
    raw_client(cluster).await.get("key", Some(GetOptions::new().with_revision(1))).await.is_ok()
}

#[tokio::test(flavor = "multi_thread")]
async fn logs_and_elections_survive_compactions_of_the_history() {
    let cluster = EtcdCluster::start(1);
    let etcd = connect(&cluster, "state").await;
    let leadership = win(&etcd).await;
    append(&etcd, 0, filler(4 << 20)).await;
    assert!(has_its_history(&cluster).await, "a nearly empty etcd lost its history");

    let mut client = raw_client(&cluster).await;
    let compacting = async {
        loop {
            let put = client.put("other", "", None).await.unwrap();
            client.compact(put.header().unwrap().revision(), None).await.unwrap();
        }
    };
    let using = async {
        for version in 1..4 {
            assert!(load(&etcd).await.records[0] == filler(4 << 20));
            append(&etcd, version, "record").await;
        }
        let term = leadership.term();
        let (successor, ()) = join!(win(&etcd), leadership.resign());
        assert!(successor.term() > term);
    };
    select! {
        biased;
        () = using => {}
        never = compacting => never,
    }
    cluster.compact_history();
    assert!(!has_its_history(&cluster).await);
    let stale = etcd.append(&log(), Version(1), "stale".into()).await;
    assert!(matches!(stale, Err(StorageError::Conflict)), "{stale:?}");
    assert_eq!(load(&etcd).await.version(), Version(4));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_small_state_outlasts_many_quotas_of_writes() {
    let cluster = EtcdCluster::start_with_quota(QUOTA);
    cluster.etcdctl(["put", "theirs", "kept"]);
    let etcd = connect(&cluster, "state").await;
    let (version, error) = churn(&etcd, 6 * RECORDS_PER_QUOTA, true).await;
    assert!(error.is_none(), "at {version}: {error:?}");
    assert_eq!(load(&etcd).await.version(), Version(version));
    assert_eq!(keys(&cluster, "/neap/").len(), 4);
    assert_eq!(cluster.etcdctl(["get", "theirs", "--print-value-only"]).trim(), "kept");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_full_etcd_refuses_writes_with_the_remedy_and_stays_readable() {
    let cluster = EtcdCluster::start_with_quota(QUOTA);
    let etcd = connect(&cluster, "state").await;
    let (version, error) = churn(&etcd, 4 * RECORDS_PER_QUOTA, false).await;
    let error = error.expect("etcd never filled");
    assert!(matches!(error, StorageError::Refused(_)), "{error:?}");
    assert_says(&error, &["is full", "--quota-backend-bytes", "alarm disarm"]);

    let later = connect(&cluster, "state").await;
    assert_eq!(load(&later).await.version(), Version(version), "a refused write was kept");
    let name = "cluster".into();
    let campaign = within(Duration::from_secs(10), later.campaign(&name, "address"));
    assert_says(&campaign.await.unwrap_err(), &["is full"]);

    cluster.etcdctl(["del", "--prefix", "/neap/state:"]);
    append(&later, 0, "there is room again").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn history_is_left_alone_on_request() {
    let cluster = EtcdCluster::start_with_quota(QUOTA);
    let options = options(&cluster.url("state"), &[("NEAP_ETCD_HISTORY", "keep".into())]);
    let etcd = Etcd::connect(options).await.unwrap();
    let (_, error) = churn(&etcd, 4 * RECORDS_PER_QUOTA, true).await;
    assert!(matches!(error, Some(StorageError::Refused(_))), "{error:?}");
    assert!(has_its_history(&cluster).await);
}
