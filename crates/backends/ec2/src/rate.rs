//! Keeps calls within the rates that EC2 allows an account in a region. The main type is [`Rates`].

use std::{sync::Mutex, time::Duration};

use tokio::time::{Instant, sleep};

/// How long a call waits to be allowed all of its machines, before it goes with fewer.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub(crate) struct Rates {
    pub(crate) reads: Bucket,
    pub(crate) launch_calls: Bucket,
    pub(crate) launched_machines: Bucket,
    pub(crate) terminate_calls: Bucket,
    pub(crate) terminated_machines: Bucket,
}

impl Rates {
    /// Buckets of calls stay below EC2's, since calls that leave evenly do not arrive evenly.
    pub(crate) fn new() -> Self {
        Self {
            reads: Bucket::new(50, 10.0),
            launch_calls: Bucket::new(4, 1.8),
            launched_machines: Bucket::new(1000, 1.9),
            terminate_calls: Bucket::new(50, 4.0),
            terminated_machines: Bucket::new(1000, 19.0),
        }
    }
}

/// A token bucket. Callers are served in order, and one that stops waiting takes nothing.
#[derive(Debug)]
pub(crate) struct Bucket {
    capacity: f64,
    per_second: f64,
    level: Mutex<(f64, Instant)>,
    queue: tokio::sync::Mutex<()>,
}

impl Bucket {
    fn new(capacity: u32, per_second: f64) -> Self {
        let capacity = f64::from(capacity);
        let level = Mutex::new((capacity, Instant::now()));
        Self { capacity, per_second, level, queue: tokio::sync::Mutex::new(()) }
    }

    pub(crate) async fn take_one(&self) {
        self.take_up_to(1).await;
    }

    /// Takes as many as can be had soon, and at least one.
    pub(crate) async fn take_up_to(&self, most: usize) -> usize {
        let deadline = Instant::now() + PATIENCE;
        let _turn = self.queue.lock().await;
        let level = self.add(0.0);
        let coming = (deadline - Instant::now()).as_secs_f64() * self.per_second;
        let count = ((level + coming).min(self.capacity) as usize).min(most).max(1);
        let lacking = count as f64 - level;
        if lacking > 0.0 {
            sleep(Duration::from_secs_f64(lacking / self.per_second)).await;
        }
        self.add(-(count as f64));
        count
    }

    pub(crate) fn give_back(&self, count: usize) {
        self.add(count as f64);
    }

    fn add(&self, tokens: f64) -> f64 {
        let mut level = self.level.lock().unwrap();
        let now = Instant::now();
        let refilled = level.0 + (now - level.1).as_secs_f64() * self.per_second;
        *level = ((refilled.min(self.capacity) + tokens).min(self.capacity), now);
        level.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn launch_calls_stay_within_five_at_once_and_two_a_second() {
        let (rates, began) = (Rates::new(), Instant::now());
        for calls in 1..=100 {
            rates.launch_calls.take_one().await;
            assert!(f64::from(calls) <= 5.0 + 2.0 * began.elapsed().as_secs_f64());
        }
        assert!(began.elapsed() < Duration::from_secs(55));
    }

    #[tokio::test(start_paused = true)]
    async fn a_thousand_machines_go_at_once_and_more_go_in_part() {
        let (machines, began) = (Rates::new().launched_machines, Instant::now());
        assert_eq!(machines.take_up_to(5000).await, 1000);
        assert_eq!(began.elapsed(), Duration::ZERO);
        assert_eq!(machines.take_up_to(4000).await, 9);
        machines.give_back(500);
        assert_eq!(machines.take_up_to(500).await, 500);
        assert!(began.elapsed() <= PATIENCE);
    }
}
