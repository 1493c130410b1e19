//! EC2's documented token buckets. The main type is [`Rates`].

use std::{collections::BTreeMap, time::Instant};

use super::query::Call;

/// What an account has left of each allowance. Every action has its own.
#[derive(Debug, Default)]
pub(super) struct Rates {
    calls: BTreeMap<String, Bucket>,
    instances: BTreeMap<String, Bucket>,
}

impl Rates {
    pub(super) fn admit(&mut self, call: &Call) -> bool {
        self.admit_call(call) && (call.is_dry_run() || self.admit_instances(call))
    }

    fn admit_call(&mut self, call: &Call) -> bool {
        let is_narrow = call.get("MaxResults").is_some() || !call.filters().is_empty();
        let (capacity, refill) = match call.action() {
            "RunInstances" => (5.0, 2.0),
            "TerminateInstances" => (100.0, 5.0),
            action if !action.starts_with("Describe") && !action.starts_with("Get") => (50.0, 5.0),
            _ if is_narrow => (100.0, 20.0),
            _ => (50.0, 10.0),
        };
        let bucket = self.calls.entry(call.action().into());
        bucket.or_insert_with(|| Bucket::full(capacity, refill)).take(1)
    }

    /// A launch pays for all that it asks for, even as a repeat: the strictest reading of the docs.
    fn admit_instances(&mut self, call: &Call) -> bool {
        let (count, refill) = match call.action() {
            "RunInstances" => (call.number("MaxCount").unwrap_or(0), 2.0),
            "TerminateInstances" => (call.list("InstanceId").len(), 20.0),
            _ => return true,
        };
        let bucket = self.instances.entry(call.action().into());
        bucket.or_insert_with(|| Bucket::full(1000.0, refill)).take(count)
    }
}

#[derive(Debug)]
struct Bucket {
    capacity: f64,
    refill_per_second: f64,
    tokens: f64,
    counted_at: Instant,
}

impl Bucket {
    fn full(capacity: f64, refill_per_second: f64) -> Self {
        Self { capacity, refill_per_second, tokens: capacity, counted_at: Instant::now() }
    }

    fn take(&mut self, count: usize) -> bool {
        let now = Instant::now();
        let gained = (now - self.counted_at).as_secs_f64() * self.refill_per_second;
        (self.tokens, self.counted_at) = (self.capacity.min(self.tokens + gained), now);
        let has_enough = self.tokens >= count as f64;
        if has_enough {
            self.tokens -= count as f64;
        }
        has_enough
    }
}
