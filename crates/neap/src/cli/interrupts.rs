//! The signals that ask a command to stop.

use tokio::signal::unix::{Signal, SignalKind, signal};

/// Ctrl-C, or a polite kill.
pub(super) struct Interrupts([Signal; 2]);

impl Interrupts {
    pub(super) fn listen() -> std::io::Result<Self> {
        Ok(Self([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]))
    }

    pub(super) async fn next(&mut self) {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! {
            biased;
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
}
