//! The leader's [`Shelf`], for a process that cannot reach it itself. The main type is [`Relay`].

use std::{io, time::Duration};

use async_trait::async_trait;
use bytes::Bytes;
use neap_scheduler::{AttemptId, JobId};
use tokio::{
    sync::Mutex,
    time::{Instant, sleep},
};

use crate::{
    CallError, Client, Discovery, Item, OUTAGE, Role, Shelf,
    shelf::{Errand, Fetched},
};

const RETRY_PAUSE: Duration = Duration::from_millis(250);

/// Passes each call to whichever controller leads.
#[derive(Debug)]
pub struct Relay {
    discovery: Discovery,
    role: Role,
    patience: Duration,
    leader: Mutex<Option<Client>>,
}

impl Relay {
    /// `role` is that of the token of `discovery`. A call waits for a leader for `patience`.
    pub fn new(discovery: Discovery, role: Role, patience: Duration) -> Self {
        Self { discovery, role, patience, leader: Mutex::default() }
    }

    async fn run(&self, errand: impl Fn() -> io::Result<Errand>) -> io::Result<Fetched> {
        let deadline = Instant::now() + self.patience;
        loop {
            match self.try_once(errand()?).await {
                Err(CallError::Unavailable(_)) if Instant::now() < deadline => {
                    *self.leader.lock().await = None;
                    sleep(RETRY_PAUSE).await;
                }
                Err(error @ CallError::Unavailable(_)) => {
                    return Err(io::Error::new(OUTAGE, error));
                }
                outcome => return outcome.map_err(io::Error::other),
            }
        }
    }

    async fn try_once(&self, errand: Errand) -> Result<Fetched, CallError> {
        let leader = {
            let mut known = self.leader.lock().await;
            if known.is_none() {
                *known = self.discovery.connect().await?;
            }
            known.clone().ok_or_else(|| CallError::Unavailable("none leads".into()))?
        };
        leader.run(self.role, errand).await
    }
}

#[async_trait]
impl Shelf for Relay {
    async fn put(&self, item: &Item, bytes: Bytes) -> io::Result<()> {
        self.run(|| Errand::put(item, &bytes)).await.map(drop)
    }

    async fn read(&self, item: &Item, offset: u64) -> io::Result<Option<Bytes>> {
        self.run(|| Ok(Errand::Read(item.clone(), offset))).await?.bytes()
    }

    async fn logs(&self, job: JobId) -> io::Result<Vec<(AttemptId, u64)>> {
        Ok(self.run(|| Ok(Errand::Logs(job))).await?.logs)
    }
}
