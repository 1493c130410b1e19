//! Rivals on a store that fails in every way. A seed picks the work and the faults, though not
//! the timing.

use std::{ops::Range, sync::Arc};

use bytes::Bytes;
use futures::future::join_all;
use neap_object_store::BucketState;
use neap_storage::{Journal, JournalError, JournalOptions, State, Storage, StorageError, Version};
use object_store::memory::InMemory;
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;

use crate::{Faults, Flaky, connect};

const SEEDS: Range<u64> = 0..40;
const RIVALS: u64 = 4;

fn rival(store: &Arc<InMemory>, seed: u64) -> BucketState {
    connect(Flaky::new(store, seed, Faults { share: 0.2, ..Faults::default() }))
}

/// Each writer's events, in the order that the log has them.
#[derive(Default, Serialize, Deserialize)]
struct History(Vec<(u64, u64)>);

#[derive(Serialize, Deserialize)]
struct Event {
    writer: u64,
    number: u64,
    padding: String,
}

impl State for History {
    type Event = Event;
    const FORMAT: u16 = 1;

    fn apply(&mut self, event: &Event) {
        self.0.push((event.writer, event.number));
    }
}

#[tokio::test]
async fn journals_that_depose_each_other_keep_what_they_acknowledged() {
    let fenced: usize = join_all(SEEDS.map(check_journals)).await.into_iter().sum();
    assert!(fenced > SEEDS.count(), "only {fenced} writers were fenced");
}

/// Gives the number of writers that were fenced.
async fn check_journals(seed: u64) -> usize {
    let store = Arc::new(InMemory::new());
    // Each writer lets the next one start while it is still busy.
    let turns = &Semaphore::new(1);
    let beliefs = join_all((0..RIVALS).map(|writer| {
        let mut dice = fastrand::Rng::with_seed(seed * RIVALS + writer);
        let storage = Arc::new(rival(&store, dice.u64(..)));
        async move {
            turns.acquire().await.unwrap().forget();
            let options = JournalOptions::default().snapshot_bytes(dice.usize(2_000..200_000));
            let taken = Journal::<History>::take_over(storage, "log".into(), options).await;
            let (journal, mut acknowledged) = taken.unwrap();
            let handover = dice.u64(..12);
            for number in 0..30 {
                if number == handover {
                    turns.add_permits(1);
                }
                let padding = "x".repeat(if dice.u8(..4) == 0 { dice.usize(..50_000) } else { 0 });
                let event = Event { writer, number, padding };
                match journal.durable(journal.record([&event])).await {
                    Ok(_) => acknowledged.apply(&event),
                    Err(JournalError::Fenced { .. }) => return (acknowledged, true),
                    Err(error) => panic!("seed {seed}: {error:?}"),
                }
            }
            (acknowledged, false)
        }
    }))
    .await;

    let (storage, options) = (Arc::new(connect(store)), JournalOptions::default());
    let (_, kept) = Journal::<History>::take_over(storage, "log".into(), options).await.unwrap();
    for (acknowledged, _) in &beliefs {
        assert!(kept.0.starts_with(&acknowledged.0), "seed {seed}: a writer's past was changed");
    }
    for writer in 0..RIVALS {
        let numbers: Vec<_> = kept.0.iter().filter(|it| it.0 == writer).map(|it| it.1).collect();
        assert!(numbers.iter().copied().eq(0..numbers.len() as u64), "seed {seed}: {numbers:?}");
    }
    beliefs.iter().filter(|(_, is_fenced)| *is_fenced).count()
}

#[tokio::test]
async fn one_of_the_rivals_that_send_the_same_bytes_is_told_that_it_won() {
    join_all(SEEDS.map(check_appends)).await;
}

async fn check_appends(seed: u64) {
    let (store, log) = (Arc::new(InMemory::new()), &"log".into());
    let rivals: Vec<_> = (0..RIVALS).map(|index| rival(&store, seed * RIVALS + index)).collect();
    let mut dice = fastrand::Rng::with_seed(seed);
    let mut records = Vec::new();
    for version in 0..25 {
        let size = if dice.u8(..20) == 0 { 1 << 20 } else { dice.usize(..40_000) };
        let record = Bytes::from(vec![version as u8; size]);
        let appends = rivals.iter().map(|it| it.append(log, Version(version), record.clone()));
        let through = if dice.u8(..4) == 0 { dice.u64(..=version) } else { 0 };
        let compactor = &rivals[dice.usize(..rivals.len())];
        let compaction = compactor.compact(log, Version(through), through.to_string().into());
        let (outcomes, compacted) = tokio::join!(join_all(appends), compaction);
        compacted.unwrap();
        let won = outcomes.iter().filter(|it| it.is_ok()).count();
        let lost = outcomes.iter().filter(|it| matches!(it, Err(StorageError::Conflict))).count();
        assert_eq!((won, lost), (1, rivals.len() - 1), "seed {seed}: {outcomes:?}");
        records.push(record);

        let contents = connect(store.clone()).load(log).await.unwrap();
        let base = contents.base().0;
        assert!(base >= through, "seed {seed}: a snapshot was lost");
        assert!(contents.records == records[base as usize..], "seed {seed}: the records differ");
        assert!(contents.snapshot.is_none_or(|it| it.bytes == base.to_string()), "seed {seed}");
    }
}
