//! The sizes that `neap fleet scale` has given pools. The main type is [`Scales`].

use std::{collections::BTreeMap, sync::Arc};

use neap_protocol::{CallError, WorkerRange};
use neap_storage::{Journal, JournalError, JournalOptions, Position, State, Storage, replay};
use neap_types::PoolName;
use serde::{Deserialize, Serialize};

use crate::Pool;

const LOG: &str = "pools";
/// The state is a few lines, and every takeover adds a record for the next one to replay.
const SNAPSHOT_BYTES: usize = 4096;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Scale {
    /// The cluster file's size at the time. The scale holds for as long as that does.
    replaces: WorkerRange,
    size: WorkerRange,
}

#[derive(Debug, Serialize, Deserialize)]
enum Event {
    Scaled { pool: PoolName, scale: Scale },
    Lapsed { pool: PoolName },
}

#[derive(Debug, Default, Serialize, Deserialize)]
struct ByPool(BTreeMap<PoolName, Scale>);

impl State for ByPool {
    type Event = Event;

    const FORMAT: u16 = 1;

    fn apply(&mut self, event: &Event) {
        match event {
            Event::Scaled { pool, scale } => self.0.insert(pool.clone(), *scale),
            Event::Lapsed { pool } => self.0.remove(pool),
        };
    }
}

impl ByPool {
    fn resize(&self, configured: &[Pool]) -> Vec<Pool> {
        let resized = configured.iter().map(|pool| {
            let scale = self.0.get(&pool.name).filter(|scale| scale.replaces == pool.size);
            Pool { size: scale.map_or(pool.size, |scale| scale.size), ..pool.clone() }
        });
        resized.collect()
    }
}

/// The pools as they are scaled, read without disturbing a leader.
pub(crate) async fn inspect(
    storage: &dyn Storage,
    configured: &[Pool],
) -> Result<Vec<Pool>, JournalError> {
    Ok(replay::<ByPool>(storage, &LOG.into()).await?.resize(configured))
}

/// The cluster file's pools, and the only writer of the log that resizes them.
#[derive(Debug)]
pub(crate) struct Scales {
    configured: Vec<Pool>,
    by_pool: ByPool,
    journal: Arc<Journal<ByPool>>,
}

impl Scales {
    pub(crate) async fn take_over(
        storage: Arc<dyn Storage>,
        options: JournalOptions,
        configured: Vec<Pool>,
    ) -> Result<Self, JournalError> {
        Self::keep(storage, options, configured).await?.let_lapse().await
    }

    /// Takes over, and leaves every scale on record, since `configured` may not be the cluster's own.
    pub(crate) async fn keep(
        storage: Arc<dyn Storage>,
        options: JournalOptions,
        configured: Vec<Pool>,
    ) -> Result<Self, JournalError> {
        let options = options.snapshot_bytes(SNAPSHOT_BYTES);
        let (journal, by_pool) = Journal::take_over(storage, LOG.into(), options).await?;
        Ok(Self { configured, by_pool, journal: Arc::new(journal) })
    }

    /// On record, so that changing the file back does not revive an old scale.
    async fn let_lapse(mut self) -> Result<Self, JournalError> {
        let has_lapsed = |pool: &&Pool| {
            self.by_pool.0.get(&pool.name).is_some_and(|scale| scale.replaces != pool.size)
        };
        let lapsed = self.configured.iter().filter(has_lapsed).map(|pool| pool.name.clone());
        for pool in lapsed.collect::<Vec<_>>() {
            self.record(&Event::Lapsed { pool });
        }
        self.durable().await?;
        Ok(self)
    }

    /// The pools with the sizes in force.
    pub(crate) fn pools(&self) -> Vec<Pool> {
        self.by_pool.resize(&self.configured)
    }

    /// Gives the pool as the cluster file has it. The change is kept once it is [`Self::durable`].
    pub(crate) fn scale(&mut self, name: &PoolName, size: WorkerRange) -> Result<Pool, CallError> {
        let pool = Pool::find(&self.configured, name)?.clone();
        if size.min > size.max {
            return Err(CallError::Refused(format!("in {size} the minimum is above the maximum")));
        }
        let scale = Scale { replaces: pool.size, size };
        self.record(&Event::Scaled { pool: name.clone(), scale });
        Ok(pool)
    }

    /// Waits for what is recorded now. It borrows nothing, so no lock need be held meanwhile.
    pub(crate) fn durable(&self) -> impl Future<Output = Result<Position, JournalError>> + use<> {
        let (journal, position) = (self.journal.clone(), self.journal.recorded());
        async move { journal.durable(position).await }
    }

    /// Waits until the log can be written no more.
    pub(crate) fn stopped(&self) -> impl Future<Output = JournalError> + use<> {
        let journal = self.journal.clone();
        async move { journal.stopped().await }
    }

    fn record(&mut self, event: &Event) {
        self.by_pool.apply(event);
        self.journal.record([event]);
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use neap_memory::MemoryStorage;

    use super::*;

    fn pool(max: u32) -> Vec<Pool> {
        vec![Pool {
            name: "cpu".into(),
            size: WorkerRange { min: 0, max },
            idle: Duration::ZERO,
            max_price_per_hour: None,
            follows_commands: false,
        }]
    }

    #[tokio::test(start_paused = true)]
    async fn a_scale_outlives_its_leader_and_lapses_for_good_when_the_file_changes() {
        let storage = Arc::new(MemoryStorage::new());
        let mut first =
            Scales::take_over(storage.clone(), JournalOptions::default(), pool(4)).await.unwrap();
        first.scale(&"cpu".into(), WorkerRange { min: 0, max: 9 }).unwrap();
        first.durable().await.unwrap();
        for (in_file, in_force) in [(4, 9), (5, 5), (4, 4)] {
            assert_eq!(inspect(&*storage, &pool(in_file)).await.unwrap(), pool(in_force));
            let next =
                Scales::take_over(storage.clone(), JournalOptions::default(), pool(in_file)).await;
            assert_eq!(next.unwrap().pools(), pool(in_force));
        }
    }
}
