//! Tries again for a short while, so that one bad reply does not fail a call.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use tokio::time::{Instant, sleep};

use crate::failure::Transient;

/// Short, because callers have longer patience of their own and tell the user what is wrong.
const PATIENCE: Duration = Duration::from_secs(3);
const PAUSE_MIN: Duration = Duration::from_millis(5);
/// Before jitter, which adds up to as much again.
const PAUSE_MAX: Duration = Duration::from_millis(200);

/// The pauses between the tries of one call.
pub(crate) struct Retries {
    pauses: ExponentialBackoff,
    first_failure: Option<Instant>,
}

impl Retries {
    pub(crate) fn new() -> Self {
        let pauses = ExponentialBuilder::new()
            .with_min_delay(PAUSE_MIN)
            .with_max_delay(PAUSE_MAX)
            .with_jitter()
            .without_max_times();
        Self { pauses: pauses.build(), first_failure: None }
    }

    /// Pauses before the next try, or gives `error` back if there should be none.
    pub(crate) async fn after<E: Transient>(&mut self, error: E) -> Result<(), E> {
        let failing_for = self.first_failure.get_or_insert_with(Instant::now).elapsed();
        // A deadline is longer than all the patience.
        if !error.is_transient() || error.is_timeout() || failing_for >= PATIENCE {
            return Err(error);
        }
        self.pause().await;
        Ok(())
    }

    /// For a caller that decides by itself when to stop.
    pub(crate) async fn pause(&mut self) {
        sleep(self.pauses.next().unwrap_or(PAUSE_MAX)).await;
    }
}

/// Repeats a request that does no harm if it is carried out twice.
pub(crate) async fn patiently<T, E: Transient, F: Future<Output = Result<T, E>>>(
    mut request: impl FnMut() -> F,
) -> Result<T, E> {
    let mut retries = Retries::new();
    loop {
        let error = match request().await {
            Ok(answer) => return Ok(answer),
            Err(error) => error,
        };
        retries.after(error).await?;
    }
}
