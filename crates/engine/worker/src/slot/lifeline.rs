//! Ends a slot and all below it when its channel closes. The main type is [`Lifeline`].

use std::{
    io,
    os::unix::net::UnixStream,
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex, MutexGuard,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::Duration,
};

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    process::{Pid, Signal, kill_process_group},
};

use crate::{lock, process_tree, scratch};

/// How long an idle slot may take to drop a function's state.
const DROP_GRACE: Duration = Duration::from_secs(2);
/// Other systems do not wake a poll for a hang-up alone.
const POLL_TIMEOUT: Option<Timespec> = if cfg!(target_os = "linux") {
    None
} else {
    Some(Timespec { tv_sec: 0, tv_nsec: 100_000_000 })
};

pub(super) struct Lifeline {
    folder: PathBuf,
    /// The running command's process group.
    group: Mutex<Option<Pid>>,
    is_busy: AtomicBool,
}

impl Lifeline {
    /// Watches from a thread of its own, so that it works while a function is stuck.
    pub(super) fn watch(channel: UnixStream, folder: &Path) -> io::Result<Arc<Self>> {
        let (group, is_busy) = Default::default();
        let lifeline = Arc::new(Self { folder: folder.into(), group, is_busy });
        let watcher = lifeline.clone();
        thread::Builder::new().name("neap-lifeline".into()).spawn(move || {
            let mut hang_up = [PollFd::new(&channel, PollFlags::HUP)];
            while !matches!(poll(&mut hang_up, POLL_TIMEOUT.as_ref()), Ok(1..)) {}
            if !watcher.is_busy.load(Ordering::SeqCst) {
                thread::sleep(DROP_GRACE);
            }
            let _held = watcher.tidy_up();
            // Exit handlers could wait for the very function that is stuck.
            signal_hook::low_level::exit(1)
        })?;
        Ok(lifeline)
    }

    pub(super) fn set_busy(&self, is_busy: bool) {
        self.is_busy.store(is_busy, Ordering::SeqCst);
    }

    /// Keeps the slot from being ended, for a step that would leave something behind if it were cut.
    pub(super) fn hold(&self) -> MutexGuard<'_, Option<Pid>> {
        lock(&self.group)
    }

    /// Nothing can start for as long as the guard is kept.
    pub(super) fn tidy_up(&self) -> MutexGuard<'_, Option<Pid>> {
        let mut group = self.hold();
        group.take().map(|group| kill_process_group(group, Signal::KILL));
        process_tree::end_children();
        scratch::remove(&self.folder);
        group
    }
}
