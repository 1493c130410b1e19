//! What the tests share.

use std::{
    fmt::Debug,
    sync::{
        Arc, Mutex, PoisonError, Weak,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use bytes::Bytes;
use etcd_client::Client;
use neap_coordination::{Coordinator, Leadership};
use neap_etcd::{Etcd, EtcdOptions};
use neap_storage::{Contents, LogName, Storage, Version};
use neap_tests::etcd::EtcdCluster;
use tokio::time::{Instant, sleep, timeout};

pub(super) const PATIENCE: Duration = Duration::from_secs(20);
/// The default lease, and the time that a leader holds on for after it.
pub(super) const TRUST: Duration = Duration::from_secs(5);

/// Three members for tests that do them no harm, and a name that is this test's alone. The last
/// test to let go of them ends them.
pub(super) fn shared_cluster() -> (Arc<EtcdCluster>, String) {
    static SHARED: Mutex<Weak<EtcdCluster>> = Mutex::new(Weak::new());
    static NAMES: AtomicUsize = AtomicUsize::new(0);
    let mut shared = SHARED.lock().unwrap_or_else(PoisonError::into_inner);
    let cluster = shared.upgrade().unwrap_or_else(|| Arc::new(EtcdCluster::start(3)));
    *shared = Arc::downgrade(&cluster);
    (cluster, format!("test-{}", NAMES.fetch_add(1, Ordering::Relaxed)))
}

pub(super) fn options(url: &str, variables: &[(&str, String)]) -> EtcdOptions {
    let lookup = |name: &str| variables.iter().find(|it| it.0 == name).map(|it| (&it.1).into());
    EtcdOptions::parse(url).unwrap().with_variables(lookup).unwrap()
}

pub(super) async fn connect(cluster: &EtcdCluster, name: &str) -> Etcd {
    Etcd::connect(options(&cluster.url(name), &cluster.env())).await.unwrap()
}

/// Tries the member `first` before the others.
pub(super) async fn connect_through(cluster: &EtcdCluster, first: usize) -> Etcd {
    let mut addresses: Vec<_> = cluster.addresses().iter().map(ToString::to_string).collect();
    addresses.rotate_left(first);
    Etcd::connect(options(&format!("etcd://{}/state", addresses.join(",")), &[])).await.unwrap()
}

pub(super) async fn raw_client(cluster: &EtcdCluster) -> Client {
    Client::connect([cluster.addresses()[0].to_string()], None).await.unwrap()
}

pub(super) fn keys(cluster: &EtcdCluster, prefix: &str) -> Vec<String> {
    let listing = cluster.etcdctl(["get", "--prefix", "--keys-only", prefix]);
    listing.split_whitespace().map(|key| key[prefix.len()..].to_owned()).collect()
}

pub(super) fn log() -> LogName {
    "log".into()
}

pub(super) fn filler(bytes: usize) -> Bytes {
    vec![7; bytes].into()
}

/// Adds `record` after the first `expected`.
pub(super) async fn append(etcd: &Etcd, expected: u64, record: impl Into<Bytes>) {
    etcd.append(&log(), Version(expected), record.into()).await.unwrap();
}

pub(super) async fn load(etcd: &Etcd) -> Contents {
    etcd.load(&log()).await.unwrap()
}

pub(super) async fn win(etcd: &Etcd) -> Box<dyn Leadership> {
    within(PATIENCE, etcd.campaign(&"cluster".into(), "address")).await.unwrap()
}

pub(super) async fn within<T>(time: Duration, work: impl Future<Output = T>) -> T {
    timeout(time, work).await.unwrap_or_else(|_| panic!("it took more than {time:?}"))
}

/// Waits until `look` gives `expected`.
pub(super) async fn settles_at<T: PartialEq<E> + Debug, E: Debug>(
    expected: E,
    look: impl Fn() -> T,
) {
    let began = Instant::now();
    while look() != expected && began.elapsed() < PATIENCE {
        sleep(Duration::from_millis(20)).await;
    }
    assert_eq!(look(), expected);
}

#[track_caller]
pub(super) fn assert_says(error: &(dyn std::error::Error + 'static), words: &[&str]) {
    let message = neap_types::describe(error);
    println!("{message}");
    assert!(words.iter().all(|it| message.contains(it)), "expected {words:?} in: {message}");
}
