//! Points in time, and the one place where they are read.

use std::{
    ops::Add,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use serde::{Deserialize, Serialize};
use tokio::time::Instant;

/// A point in time, in milliseconds since the Unix epoch.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(transparent)]
pub struct Time(u64);

impl Time {
    /// The time `millis` after the Unix epoch.
    pub const fn from_millis(millis: u64) -> Self {
        Self(millis)
    }

    /// Milliseconds since the Unix epoch.
    pub const fn as_millis(self) -> u64 {
        self.0
    }

    /// The time that has passed since `earlier`, or zero if that is later.
    pub const fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0))
    }
}

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(duration.as_millis().try_into().unwrap_or(u64::MAX)))
    }
}

impl From<Time> for SystemTime {
    fn from(time: Time) -> Self {
        UNIX_EPOCH + Duration::from_millis(time.0)
    }
}

/// Tells the time. It never steps back, and it follows tokio's clock when that is paused.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    origin: Time,
    started: Instant,
}

impl Clock {
    /// Keeps far-off deadlines within what tokio's timers can hold.
    const LONGEST_SLEEP: Duration = Duration::from_secs(365 * 24 * 3600);

    /// A clock set from the machine's.
    #[allow(clippy::disallowed_methods, reason = "everything else reads the time from here")]
    pub fn system() -> Self {
        let elapsed = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        Self::starting_at(Time::default() + elapsed)
    }

    /// A clock that reads `origin` now.
    pub fn starting_at(origin: Time) -> Self {
        Self { origin, started: Instant::now() }
    }

    /// The time now.
    pub fn now(&self) -> Time {
        self.origin + self.started.elapsed()
    }

    /// Waits until `deadline`, or for ever if there is none.
    pub async fn sleep_until(&self, deadline: Option<Time>) {
        let Some(deadline) = deadline else { return std::future::pending().await };
        while self.now() < deadline {
            tokio::time::sleep(deadline.since(self.now()).min(Self::LONGEST_SLEEP)).await;
        }
    }
}
