//! The journal on SQLite, with writers that each wait for one event to be durable before the next.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use neap_local::LocalStorage;
use neap_storage::{Journal, JournalError, JournalOptions, State, Storage, replay};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::task::JoinSet;

const LENGTH: Duration = Duration::from_secs(3);

#[derive(Default, Serialize, Deserialize)]
struct Tally(u64);

/// About as large as the record of a finished task.
#[derive(Serialize, Deserialize)]
struct Finished {
    attempt: [u32; 4],
    at: u64,
}

impl State for Tally {
    type Event = Finished;

    const FORMAT: u16 = 1;

    fn apply(&mut self, _: &Finished) {
        self.0 += 1;
    }
}

pub(crate) async fn measure(writers: u32) -> Result<Value> {
    let folder = tempfile::tempdir_in(".")?;
    let (storage, log) = (Arc::new(LocalStorage::open(folder.path())?), "bench");
    let (journal, _) =
        Journal::<Tally>::take_over(storage.clone(), log.into(), JournalOptions::default()).await?;
    let (journal, start) = (Arc::new(journal), Instant::now());
    let mut tasks = JoinSet::new();
    for writer in 0..writers {
        let journal = journal.clone();
        tasks.spawn(async move {
            let mut events = 0;
            while start.elapsed() < LENGTH {
                let event = Finished { attempt: [1, 0, writer, events], at: 1_800_000_000_000 };
                journal.durable(journal.record([&event])).await?;
                events += 1;
            }
            Ok::<_, JournalError>(u64::from(events))
        });
    }
    let events: u64 = tasks.join_all().await.into_iter().sum::<Result<_, _>>()?;
    let seconds = start.elapsed().as_secs_f64();

    let Tally(stored) = replay(&*storage, &log.into()).await?;
    ensure!(stored == events, "{events} events were acknowledged, and {stored} are stored");
    let commits = storage.load(&log.into()).await?.version().0 - 1;
    Ok(json!({ "events": events as f64 / seconds, "commits": commits as f64 / seconds }))
}
