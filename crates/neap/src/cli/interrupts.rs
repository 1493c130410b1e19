//! The signals that ask a command to stop.

use std::io::{self, IsTerminal};

use futures::future::select_all;
use tokio::signal::unix::{Signal, SignalKind, signal};

/// Ctrl-C, a polite kill, or the closing of the terminal.
pub(super) struct Interrupts(Vec<Signal>);

impl Interrupts {
    pub(super) fn listen() -> io::Result<Self> {
        // Listening would undo `nohup`, which always takes standard error off the terminal.
        let hang_up = io::stderr().is_terminal().then(SignalKind::hangup);
        let kinds = [SignalKind::interrupt(), SignalKind::terminate()].into_iter().chain(hang_up);
        kinds.map(signal).collect::<Result<_, _>>().map(Self)
    }

    pub(super) async fn next(&mut self) {
        select_all(self.0.iter_mut().map(|signal| Box::pin(signal.recv()))).await;
    }
}
