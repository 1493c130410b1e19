//! Holds traffic or a whole process back for a while. The main type is [`Gate`].

use std::{future::poll_fn, pin::pin, sync::Mutex, time::Duration};

use tokio::time::{Instant, sleep, sleep_until};

use crate::runtime::lock;

/// Open, except for the times for which it is closed.
#[derive(Debug, Default)]
pub(super) struct Gate(Mutex<Option<Instant>>);

impl Gate {
    pub(super) fn close_for(&self, time: Duration) {
        let mut opens = lock(&self.0);
        *opens = (*opens).max(Some(Instant::now() + time));
    }

    pub(super) fn is_open(&self) -> bool {
        self.closed_until().is_none()
    }

    pub(super) async fn pass(&self) {
        while let Some(opens) = self.closed_until() {
            sleep_until(opens).await;
        }
    }

    /// Holds back a call on its way out, and again its reply.
    pub(super) async fn around<T>(&self, call: impl Future<Output = T>) -> T {
        self.pass().await;
        let reply = call.await;
        self.pass().await;
        reply
    }

    /// Runs `process` only while the gate is open.
    pub(super) async fn freezing<T>(&self, process: impl Future<Output = T>) -> T {
        let (mut process, mut thaw) = (pin!(process), pin!(sleep(Duration::ZERO)));
        poll_fn(|context| {
            if let Some(opens) = self.closed_until() {
                thaw.as_mut().reset(opens);
                std::task::ready!(thaw.as_mut().poll(context));
            }
            process.as_mut().poll(context)
        })
        .await
    }

    fn closed_until(&self) -> Option<Instant> {
        lock(&self.0).filter(|&opens| opens > Instant::now())
    }
}
