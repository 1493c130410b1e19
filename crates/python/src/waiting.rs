//! Waiting for other threads without the GIL, and without missing Ctrl-C.

use std::{
    sync::Arc,
    task::{Context, Poll, Wake, Waker},
    thread::{self, Thread},
    time::Duration,
};

use pyo3::prelude::*;

const SIGNAL_CHECK: Duration = Duration::from_millis(50);

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

thread_local! {
    static WAKER: Waker = Arc::new(Unpark(thread::current())).into();
}

/// Polls until it is ready, or a signal's handler raises.
pub(crate) fn wait<T>(
    py: Python<'_>,
    mut poll: impl FnMut(&mut Context<'_>) -> PyResult<Poll<T>>,
) -> PyResult<T> {
    loop {
        if let Poll::Ready(value) = WAKER.with(|waker| poll(&mut Context::from_waker(waker)))? {
            return Ok(value);
        }
        py.detach(|| thread::park_timeout(SIGNAL_CHECK));
        py.check_signals()?;
    }
}
