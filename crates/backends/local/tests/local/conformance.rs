//! The local backend keeps every promise of the three traits.

use std::{fs, future::ready};

use neap_cloud::cloud_conformance;
use neap_coordination::coordinator_conformance;
use neap_local::{LocalCoordinator, LocalStorage};
use neap_storage::storage_conformance;
use tempfile::tempdir;

use crate::support::shell_provider;

storage_conformance!(storage, storage_fixture());
coordinator_conformance!(coordinator, coordinator_fixture());
cloud_conformance!(cloud, cloud_fixture());

fn storage_fixture() -> neap_storage::conformance::Fixture {
    let folder = tempdir().unwrap();
    neap_storage::conformance::Fixture::new(move || {
        ready(LocalStorage::open(folder.path()).unwrap())
    })
}

fn coordinator_fixture() -> neap_coordination::conformance::Fixture {
    let folder = tempdir().unwrap();
    let elections = folder.path().join("elections");
    neap_coordination::conformance::Fixture::new(
        move || ready(LocalCoordinator::open(folder.path()).unwrap()),
        move |_| {
            fs::remove_dir_all(&elections).unwrap();
            ready(())
        },
    )
}

fn cloud_fixture() -> neap_cloud::conformance::Fixture {
    let folder = tempdir().unwrap();
    neap_cloud::conformance::Fixture::new(move |cluster| {
        // Numbers, because a file system may ignore case.
        let name = format!("{:?}", cluster.as_str().as_bytes());
        ready(shell_provider(&folder.path().join(name), "exec sleep 120"))
    })
}
