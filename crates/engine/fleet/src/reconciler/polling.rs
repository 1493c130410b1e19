//! The last answer to a repeated question, and when to ask again. The main type is [`Poll`].

use std::time::Duration;

use neap_types::Time;

use super::Pass;
use crate::{Backoff, instances::Stamp};

#[derive(Default)]
pub(super) struct Poll<T> {
    /// The last good answer, and when it was asked for.
    last: Option<(T, Stamp)>,
    under_way: Option<Stamp>,
    answered_at: Time,
    failures: u32,
    error: Option<String>,
    freshness: Freshness,
}

#[derive(Default, PartialEq)]
enum Freshness {
    #[default]
    Outdated,
    /// The call under way began after the last answer was outdated.
    Renewing,
    Current,
}

impl<T> Poll<T> {
    pub(super) fn value(&self) -> Option<&T> {
        self.last.as_ref().map(|(value, _)| value)
    }

    pub(super) fn value_mut(&mut self) -> Option<&mut T> {
        self.last.as_mut().map(|(value, _)| value)
    }

    pub(super) fn stamped(&self) -> Option<(&T, Stamp)> {
        self.last.as_ref().map(|(value, asked)| (value, *asked))
    }

    /// The last answer, if it was asked for after the last call of [`Poll::outdate`].
    pub(super) fn current(&self) -> Option<&T> {
        self.value().filter(|_| self.freshness == Freshness::Current)
    }

    pub(super) fn answered_at(&self) -> Time {
        self.answered_at
    }

    pub(super) fn error(&self) -> Option<&str> {
        self.error.as_deref()
    }

    /// Asks again without waiting for the gap.
    pub(super) fn outdate(&mut self) {
        self.freshness = Freshness::Outdated;
    }

    /// Whether to ask now. If so, the question counts as under way until its answer is heard.
    pub(super) fn ask(&mut self, gap: Duration, retry: Backoff, pass: &mut Pass<'_>) -> bool {
        let pause = match self.freshness {
            _ if self.failures > 0 => retry.after(self.failures),
            Freshness::Current => gap,
            _ => Duration::ZERO,
        };
        if self.under_way.is_some() || !pass.is_due(self.answered_at + pause) {
            return false;
        }
        self.under_way = Some(Stamp { at: pass.now, version: pass.records().version() });
        if self.freshness == Freshness::Outdated {
            self.freshness = Freshness::Renewing;
        }
        true
    }

    pub(super) fn hear(&mut self, answer: Result<T, String>, now: Time) {
        let Some(asked) = self.under_way.take() else { return };
        self.answered_at = now;
        match answer {
            Ok(value) => {
                (self.last, self.failures, self.error) = (Some((value, asked)), 0, None);
                if self.freshness == Freshness::Renewing {
                    self.freshness = Freshness::Current;
                }
            }
            Err(error) => (self.failures, self.error) = (self.failures + 1, Some(error)),
        }
    }
}
