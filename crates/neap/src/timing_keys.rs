//! The `[timing]` table of a cluster file. The main type is [`TimingKeys`].

use std::time::Duration;

use neap_fleet::{Backoff, Timing};
use serde::{Deserialize, Deserializer, de};

use crate::cluster_file::LengthOfTime;

/// Anything shorter would have the fleet spin.
const INTERVAL_MIN: Duration = Duration::from_millis(10);
/// A failing pool's pause doubles up to so many times the first.
const SETUP_RETRY_GROWTH: u32 = 30;

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a [timing] table")]
pub(crate) struct TimingKeys {
    tick: Option<Interval>,
    listing_interval: Option<Interval>,
    listing_gap: Option<Interval>,
    listing_lag: Option<LengthOfTime>,
    boot_time: Option<Interval>,
    boot_timeout: Option<Interval>,
    settle_interval: Option<Interval>,
    bar: Option<Interval>,
    rejoin_grace: Option<LengthOfTime>,
    lost_grace: Option<LengthOfTime>,
    setup_retry: Option<Interval>,
}

#[derive(Clone, Copy)]
struct Interval(Duration);

impl<'de> Deserialize<'de> for Interval {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match LengthOfTime::deserialize(deserializer)?.0 {
            time if time >= INTERVAL_MIN => Ok(Self(time)),
            _ => Err(de::Error::custom("this is too short: give at least \"10ms\"")),
        }
    }
}

impl TimingKeys {
    pub(crate) fn applied_to(self, mut timing: Timing) -> Timing {
        for (given, field) in [
            (self.tick.map(|it| it.0), &mut timing.tick),
            (self.listing_interval.map(|it| it.0), &mut timing.listing_interval),
            (self.listing_gap.map(|it| it.0), &mut timing.listing_gap),
            (self.listing_lag.map(|it| it.0), &mut timing.listing_lag),
            (self.boot_time.map(|it| it.0), &mut timing.boot_time),
            (self.boot_timeout.map(|it| it.0), &mut timing.boot_timeout),
            (self.settle_interval.map(|it| it.0), &mut timing.settle_interval),
            (self.bar.map(|it| it.0), &mut timing.bar),
            (self.rejoin_grace.map(|it| it.0), &mut timing.rejoin_grace),
            (self.lost_grace.map(|it| it.0), &mut timing.lost_grace),
        ] {
            *field = given.unwrap_or(*field);
        }
        if let Some(Interval(first)) = self.setup_retry {
            timing.setup_retry = Backoff::new(first, first * SETUP_RETRY_GROWTH);
        }
        timing
    }
}
