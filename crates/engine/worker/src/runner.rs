//! The seam between a worker's logic and the processes that do the work.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use async_trait::async_trait;
use neap_protocol::StageContext;
use neap_scheduler::{AttemptId, Outcome, Work};
use tokio::sync::watch;

/// Carries out attempts, any number at once.
#[async_trait]
pub trait Runner: Send + Sync + 'static {
    /// Returns once nothing of the attempt is left running.
    async fn run(&self, assignment: Assignment, control: &Control) -> Outcome;

    /// Waits until the provider gives notice that it is about to take this machine back.
    async fn interrupted(&self) {
        std::future::pending().await
    }
}

/// One attempt to carry out.
#[derive(Clone, Debug)]
pub struct Assignment {
    /// Which one.
    pub attempt: AttemptId,
    /// What it shares with the rest of its stage.
    pub context: Arc<StageContext>,
    /// What it is to do.
    pub work: Work,
}

/// Lets a worker stop an attempt and see how far it is.
#[derive(Debug, Default)]
pub struct Control {
    stop: watch::Sender<bool>,
    rows_read: AtomicU64,
}

impl Control {
    /// Waits until the attempt is to stop. Safe to cancel.
    pub async fn stopped(&self) {
        // `self` holds the sender, so this cannot fail.
        let _ = self.stop.subscribe().wait_for(|&stop| stop).await;
    }

    /// Says how many input rows the attempt has been given.
    pub fn set_rows_read(&self, rows: u64) {
        self.rows_read.store(rows, Ordering::Relaxed);
    }

    pub(crate) fn rows_read(&self) -> u64 {
        self.rows_read.load(Ordering::Relaxed)
    }

    pub(crate) fn stop(&self) {
        self.stop.send_replace(true);
    }
}
