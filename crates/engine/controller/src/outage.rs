//! Waits for a store to come back, so that a job under way does not fail with it.

use std::time::Duration;

use tokio::time::{Instant, sleep};

/// After this the stage fails with the cause, and can be resumed.
const OUTAGE_MAX: Duration = Duration::from_secs(600);
const PAUSE: Duration = Duration::from_millis(500);

/// The time for which one piece of work has been failing for a reason that may pass.
#[derive(Default)]
pub(crate) struct Outage {
    since: Option<Instant>,
}

impl Outage {
    /// Pauses before the next try. False if there should be none.
    pub(crate) async fn wait(&mut self, cause: &str) -> bool {
        if self.since.is_none() {
            tracing::error!("waiting for the store: {cause}");
        }
        let goes_on = self.since.get_or_insert_with(Instant::now).elapsed() < OUTAGE_MAX;
        if goes_on {
            sleep(PAUSE).await;
        }
        goes_on
    }
}
