//! What logs cost, what they leave in the bucket, and what they make of damage.

use std::{ops::Range, sync::Arc};

use bytes::Bytes;
use neap_object_store::BucketState;
use neap_storage::{Storage, StorageError, Version};
use neap_types::describe;
use object_store::{ObjectStoreExt, memory::InMemory};

use crate::{Faults, Flaky, connect, keys, only_key};

async fn fill(state: &BucketState, versions: Range<u64>, size: usize) {
    for version in versions {
        state.append(&"log".into(), Version(version), vec![7; size].into()).await.unwrap();
    }
}

#[tokio::test]
async fn thousands_of_small_records_take_a_request_each_and_load_in_a_few() {
    let link = Flaky::new(&InMemory::new().into(), 0, Faults::default());
    fill(&connect(link.clone()), 0..3000, 100).await;
    // The first read, and four segments.
    assert_eq!(link.take_requests(), 3000 + 1 + 4);

    let successor = connect(link.clone());
    assert_eq!(successor.load(&"log".into()).await.unwrap().records.len(), 3000);
    assert_eq!(link.take_requests(), 1 + 4);
    fill(&successor, 3000..3001, 100).await;
    assert_eq!(link.take_requests(), 1);
}

#[tokio::test]
async fn compaction_deletes_what_it_replaces_and_nothing_else() {
    let store = Arc::new(InMemory::new());
    let state = connect(store.clone());
    fill(&state, 0..10, 40_000).await;
    let folder = only_key(&*store, "/head").await.parent().unwrap();
    for stranger in ["notes", "below/segment-1-1-0"] {
        store.put(&format!("{folder}/{stranger}").into(), "mine".into()).await.unwrap();
    }
    for through in [5, 10] {
        state.compact(&"log".into(), Version(through), "snapshot".into()).await.unwrap();
    }
    let keys = keys(&*store).await;
    let kinds: Vec<_> = keys.iter().filter_map(|key| key.filename()?.split('-').next()).collect();
    assert_eq!(kinds, ["segment", "head", "notes", "snapshot"]);
}

#[tokio::test]
async fn a_writer_that_many_have_overtaken_does_not_claim_to_know() {
    let store = Arc::new(InMemory::new());
    let (stale, log) = (connect(store.clone()), "log".into());
    fill(&stale, 0..1, 1).await;
    for version in 1..12 {
        fill(&connect(store.clone()), version..version + 1, 1).await;
    }
    let first = stale.append(&log, Version(1), Bytes::new()).await;
    assert!(matches!(first, Err(StorageError::OutcomeUnknown(_))), "{first:?}");
    let second = stale.append(&log, Version(1), Bytes::new()).await;
    assert!(matches!(second, Err(StorageError::Conflict)), "{second:?}");
}

#[tokio::test]
async fn failures_say_whether_something_may_have_been_written() {
    let link = Flaky::new(&InMemory::new().into(), 0, Faults::default());
    let (state, log) = (connect(link.clone()), "log".into());
    fill(&state, 0..1, 1).await;
    link.set(Faults { is_down: true, ..Faults::default() });
    let fresh = connect(link.clone());
    let outcomes = tokio::join!(
        state.append(&log, Version(1), Bytes::new()),
        fresh.append(&log, Version(1), Bytes::new()),
    );
    assert!(matches!(outcomes.0, Err(StorageError::OutcomeUnknown(_))), "{outcomes:?}");
    assert!(matches!(outcomes.1, Err(StorageError::Unavailable(_))), "{outcomes:?}");

    link.set(Faults::default());
    fill(&state, 1..2, 1).await;
    link.set(Faults { is_forbidden: true, ..Faults::default() });
    let refused = state.append(&log, Version(2), Bytes::new()).await;
    assert!(matches!(refused, Err(StorageError::Refused(_))), "{refused:?}");
}

#[tokio::test]
async fn damage_is_reported_with_its_object() {
    let cases = [
        ("/head", Some(""), "is damaged"),
        ("/head", Some("{\"format\":2}\n"), "upgrade it"),
        ("/head", Some(r#"{"format":1,"version":3,"segments":[],"receipts":[]}"#), "add up"),
        (
            "/head",
            Some("{\"format\":1,\"version\":1,\"segments\":[],\"receipts\":[]}\nzzzzzzzzz"),
            "cut short",
        ),
        ("/segment", Some(""), "do not match"),
        ("/segment", None, "is missing"),
        ("/snapshot", None, "is missing"),
    ];
    for (part, replacement, expected) in cases {
        let store = Arc::new(InMemory::new());
        let state = connect(store.clone());
        fill(&state, 0..3, 40_000).await;
        state.compact(&"log".into(), Version(1), "snapshot".into()).await.unwrap();
        let key = only_key(&*store, part).await;
        match replacement {
            Some(text) => drop(store.put(&key, text.into()).await.unwrap()),
            None => store.delete(&key).await.unwrap(),
        }
        let error = state.load(&"log".into()).await.map(drop).unwrap_err();
        assert!(matches!(error, StorageError::Unreadable(_)), "{error:?}");
        let text = describe(&error);
        assert!(text.contains(expected) && text.contains(key.as_ref()), "{text}");
    }
}
