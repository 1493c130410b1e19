//! Sends a request to one member after another, until one gives a verdict.
//!
//! A frozen member cannot be told from a slow one. So a try is not given up when the next begins,
//! and the first verdict counts. Every request must therefore be safe to apply twice.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use etcd_client::Client;
use futures::{StreamExt, stream::FuturesUnordered};
use tokio::{
    select,
    time::{Instant, sleep_until},
};

use super::{Connection, member::Member, remedies};
use crate::failure::{Failure, Kind};

/// Between rounds, so that members that fail at once are not asked in a tight loop.
const ROUND_PAUSE: Duration = Duration::from_millis(100);
const QUICK_BYTES_MAX: usize = 64 << 10;

#[derive(Clone, Copy)]
pub(crate) struct Pace {
    /// How long a try has before the next begins.
    head_start: Duration,
    limit: Duration,
}

impl Pace {
    /// Several members fit in one lease, and the limit outlasts an election among them.
    pub(crate) const QUICK: Self =
        Self { head_start: Duration::from_millis(400), limit: Duration::from_secs(5) };
    /// Megabytes take longer, and sending them twice costs more.
    pub(crate) const BULK: Self =
        Self { head_start: Duration::from_secs(2), limit: Duration::from_secs(10) };

    pub(super) fn carrying(bytes: usize) -> Self {
        if bytes <= QUICK_BYTES_MAX { Self::QUICK } else { Self::BULK }
    }
}

pub(crate) struct Outcome<T> {
    pub(crate) result: Result<T, Failure>,
    /// A try that `result` does not tell of may have taken effect, or still may.
    pub(crate) is_in_doubt: bool,
}

impl Connection {
    pub(crate) async fn send<T, F>(
        &self,
        pace: Pace,
        request: impl Fn(Arc<Client>) -> F,
    ) -> Outcome<T>
    where
        F: Future<Output = Result<T, etcd_client::Error>>,
    {
        let (first, count, request) = (self.preferred(), self.members.len(), &request);
        let begin = |turn: usize| async move {
            let index = (first + turn) % count;
            (index, self.members[index].ask(request).await)
        };
        let mut tries = FuturesUnordered::new();
        tries.push(begin(0));
        let (mut begun, mut is_in_doubt) = (1, false);
        let mut failures: Vec<Option<Failure>> = vec![None; count];
        let deadline = Instant::now() + pace.limit;
        let mut next_try = Instant::now() + pace.head_start;
        loop {
            let (index, result) = select! {
                biased;
                Some(answer) = tries.next() => answer,
                () = sleep_until(deadline) => break,
                () = sleep_until(next_try) => {
                    tries.push(begin(begun));
                    begun += 1;
                    next_try = Instant::now() + pace.head_start;
                    continue;
                }
            };
            match result {
                Err(failure) if !failure.is_verdict() => {
                    is_in_doubt |= failure.leaves_doubt();
                    failures[index] = Some(failure);
                    let pause = if begun % count == 0 { ROUND_PAUSE } else { Duration::ZERO };
                    next_try = next_try.min(Instant::now() + pause);
                }
                verdict => {
                    self.preferred.store(index, Ordering::Relaxed);
                    let result = verdict.map_err(|it| remedies::for_verdict(&self.options, it));
                    return Outcome { result, is_in_doubt: is_in_doubt || !tries.is_empty() };
                }
            }
            if failures.iter().all(|it| it.as_ref().is_some_and(|it| it.kind == Kind::Tls)) {
                break;
            }
        }
        // A connection whose other end has vanished would stay silent for many minutes.
        self.members.iter().for_each(Member::disconnect);
        let failure = remedies::for_outage(&self.options, failures);
        Outcome { result: Err(failure), is_in_doubt: is_in_doubt || !tries.is_empty() }
    }

    pub(super) fn preferred(&self) -> usize {
        self.preferred.load(Ordering::Relaxed)
    }
}
