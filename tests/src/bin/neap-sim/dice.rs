//! The only source of chance. The main type is [`Dice`].

use std::{ops::RangeInclusive, sync::Mutex, time::Duration};

use fastrand::Rng;

use crate::runtime::lock;

#[derive(Debug)]
pub(crate) struct Dice(Mutex<Rng>);

impl Dice {
    pub(crate) fn new(seed: u64) -> Self {
        Self(Mutex::new(Rng::with_seed(seed)))
    }

    pub(crate) fn seed(&self) -> u64 {
        lock(&self.0).u64(..)
    }

    /// From 0 to 1.
    pub(crate) fn fraction(&self) -> f64 {
        lock(&self.0).f64()
    }

    pub(crate) fn chance(&self, rate: f64) -> bool {
        rate > 0.0 && self.fraction() < rate
    }

    pub(crate) fn count(&self, range: RangeInclusive<u32>) -> u32 {
        lock(&self.0).u32(range)
    }

    pub(crate) fn seconds(&self, least: f64, most: f64) -> Duration {
        Duration::from_millis(((least + (most - least) * self.fraction()) * 1000.0) as u64)
    }

    pub(crate) fn up_to(&self, longest: Duration) -> Duration {
        self.seconds(0.0, longest.as_secs_f64())
    }

    pub(crate) fn pick<'a, T>(&self, choices: &'a [T]) -> Option<&'a T> {
        lock(&self.0).choice(choices)
    }

    pub(crate) fn one_of<T: Copy, const N: usize>(&self, choices: [T; N]) -> T {
        choices[lock(&self.0).usize(..N)]
    }
}
