//! Which stores the probe accepts.

use std::{sync::Arc, time::Duration};

use futures::future::join_all;
use neap_object_store::ProbeError;
use object_store::{Error, memory::InMemory};
use tokio::time::timeout;

use crate::{Faults, Flaky, connect, keys};

/// Probes a store with these faults, and checks that nothing is left in it.
async fn probe(faults: Faults) -> Result<(), ProbeError> {
    let store = Arc::new(InMemory::new());
    let state = connect(Flaky::new(&store, 0, faults));
    let verdict = timeout(Duration::from_secs(10), state.probe()).await.expect("a probe hung");
    assert_eq!(keys(&*store).await, []);
    verdict
}

#[tokio::test]
async fn a_sound_store_passes() {
    probe(Faults::default()).await.unwrap();
}

#[tokio::test]
async fn many_probes_pass_at_once_through_faults() {
    let faults = Faults { share: 0.2, ..Faults::default() };
    let state = connect(Flaky::new(&InMemory::new().into(), 0, faults));
    for verdict in join_all((0..100).map(|_| state.probe())).await {
        verdict.unwrap();
    }
}

#[tokio::test]
async fn a_store_that_ignores_either_condition_fails() {
    for faults in [
        Faults { ignores_if_match: true, ..Faults::default() },
        Faults { ignores_if_none_match: true, ..Faults::default() },
    ] {
        assert!(matches!(probe(faults).await, Err(ProbeError::IgnoresConditions)), "{faults:?}");
    }
}

#[tokio::test]
async fn a_refusal_is_passed_on() {
    let verdict = probe(Faults { is_forbidden: true, ..Faults::default() }).await;
    assert!(matches!(verdict, Err(ProbeError::Store(Error::PermissionDenied { .. }))));
}
