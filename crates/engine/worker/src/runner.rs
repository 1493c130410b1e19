//! The seam between a worker's logic and the processes that do the work.

use std::sync::Arc;

use async_trait::async_trait;
use neap_protocol::StageContext;

use crate::{Assignment, Batch};

/// Carries out attempts of any stage.
#[async_trait]
pub trait Runner: Send + Sync + 'static {
    /// Gets ready for the stage of `first`, which may yet be handed back. It is called again for each
    /// new description, and after an error.
    async fn prepare(
        &self,
        context: Arc<StageContext>,
        first: Assignment,
    ) -> Result<Arc<dyn StageRunner>, Unfit>;

    /// Waits until the provider gives notice that it is about to take this machine back.
    async fn interrupted(&self) {
        std::future::pending().await
    }
}

/// Carries out attempts of one stage, a batch at a time for each of its seats.
#[async_trait]
pub trait StageRunner: Send + Sync + 'static {
    /// Runs the batch's attempts in order, and returns once nothing of them is left running. Those that
    /// it has not started go back to the queue.
    async fn run(&self, batch: &Batch);
}

/// Why a stage cannot be prepared.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Unfit {
    /// Another worker may do better. The reason follows "it".
    Declined(String),
    /// No other would, so the next attempt fails with this cause.
    Failed(String),
}
