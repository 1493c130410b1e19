//! Both conformance suites, on three members.

use neap_coordination::coordinator_conformance;
use neap_storage::storage_conformance;
use neap_types::ClusterName;

use super::support::{connect, raw_client, shared_cluster};

storage_conformance!(storage, storage_fixture());
coordinator_conformance!(coordinator, coordinator_fixture());

fn storage_fixture() -> neap_storage::conformance::Fixture {
    let shared = shared_cluster();
    neap_storage::conformance::Fixture::new(move || {
        let (cluster, name) = shared.clone();
        async move { connect(&cluster, &name).await }
    })
}

fn coordinator_fixture() -> neap_coordination::conformance::Fixture {
    let shared = shared_cluster();
    let for_deposing = shared.clone();
    let open = move || {
        let (cluster, name) = shared.clone();
        async move { connect(&cluster, &name).await }
    };
    let revoke_lease = move |election: ClusterName| {
        let (cluster, name) = for_deposing.clone();
        async move {
            let mut client = raw_client(&cluster).await;
            let key = format!("/neap/{name}:elections/{election}/leader");
            let lease = client.get(key, None).await.unwrap().kvs()[0].lease();
            client.lease_revoke(lease).await.unwrap();
        }
    };
    neap_coordination::conformance::Fixture::new(open, revoke_lease)
}
