//! Judges whether a lease has run out. The main type is [`Sighting`].
//!
//! The proof is that it has stayed unchanged on our own clock. The store's timestamp compares two
//! clocks, so it is only a hint about the time before we looked.

use std::time::{Duration, SystemTime};

use bytes::Bytes;
use neap_coordination::Leader;
use object_store::PutMode;
use tokio::time::Instant;

use super::lease::Lease;

/// Timestamps are rounded down to a second, and well-kept clocks differ by less than another.
const TIMESTAMP_SLACK: Duration = Duration::from_secs(2);
/// S3, GCS and Azure refuse a signature from a clock that is further off than this.
const CLOCK_SKEW_MAX: Duration = Duration::from_secs(15 * 60);

/// One write of a lease, as stored.
#[derive(Clone)]
pub(super) struct StoredLease {
    pub(super) lease: Lease,
    /// They differ for every write.
    pub(super) bytes: Bytes,
    /// The condition for replacing it.
    pub(super) unchanged: PutMode,
    /// By the store's clock. `None` for our own write, and if there is no object.
    pub(super) modified: Option<SystemTime>,
}

/// One write of a lease, and how long it has been seen to last.
#[derive(Clone)]
pub(super) struct Sighting {
    pub(super) stored: StoredLease,
    first_seen: Instant,
    /// It was still there at this time or later.
    pub(super) checked: Instant,
    /// How old it seemed when first seen.
    hinted_age: Duration,
}

impl Sighting {
    /// Of a write that has just been confirmed.
    pub(super) fn written(stored: StoredLease) -> Self {
        let now = Instant::now();
        Self { stored, first_seen: now, checked: now, hinted_age: Duration::ZERO }
    }

    /// Of a read that was sent at `asked` and has just been answered.
    pub(super) fn read(stored: StoredLease, asked: Instant, previous: Option<&Self>) -> Self {
        if let Some(previous) = previous.filter(|it| it.stored.bytes == stored.bytes) {
            return Self { stored, checked: asked, ..*previous };
        }
        let age = stored.modified.and_then(|modified| modified.elapsed().ok()).unwrap_or_default();
        // It was written after our last look, so a wrong clock cannot mislead one who keeps looking.
        let age_max = previous.map_or(Duration::MAX, |previous| previous.checked.elapsed());
        let hinted_age = age.saturating_sub(TIMESTAMP_SLACK).min(age_max);
        Self { stored, first_seen: Instant::now(), checked: asked, hinted_age }
    }

    /// The holder, unless its lease seems to have run out.
    pub(super) fn leader(&self) -> Option<Leader> {
        let Lease { term, holder } = &self.stored.lease;
        let holder = holder.as_ref()?;
        let age = self.hinted_age.saturating_add(self.watched());
        (age < Duration::from_millis(holder.lease_ms))
            .then(|| Leader::new(holder.address.as_str(), *term))
    }

    /// Stricter than having no leader: a candidate whose clock is ahead must not depose a live one,
    /// so it watches for longer than a renewal takes to come.
    pub(super) fn may_be_claimed(&self) -> bool {
        let Some(holder) = &self.stored.lease.holder else { return true };
        let lease = Duration::from_millis(holder.lease_ms);
        self.hinted_age >= lease + CLOCK_SKEW_MAX
            || (self.leader().is_none() && self.watched() >= lease / 2)
    }

    fn watched(&self) -> Duration {
        self.checked.saturating_duration_since(self.first_seen)
    }
}
