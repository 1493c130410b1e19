//! Running as a child of the Python package, which draws the progress bar itself.

use std::{
    io,
    sync::atomic::{AtomicBool, Ordering},
    thread,
};

use rustix::process::{Signal, getpid, kill_process};
use serde_json::Value;

use super::display::say;

/// Starts a line of JSON among the messages, in which control characters are spelt out.
const EVENT_MARK: char = '\x1e';

static IS_EMBEDDED: AtomicBool = AtomicBool::new(false);

/// From now on, the end of standard input means that the parent is gone, and counts as an interrupt.
pub(super) fn begin() {
    IS_EMBEDDED.store(true, Ordering::Relaxed);
    thread::spawn(|| {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        let _ = kill_process(getpid(), Signal::TERM);
    });
}

pub(super) fn announce(event: impl FnOnce() -> Value) {
    if IS_EMBEDDED.load(Ordering::Relaxed) {
        say(format_args!("{EVENT_MARK}{}", event()));
    }
}
