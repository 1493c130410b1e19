//! Starts a machine's main process, and reaps it. The main type is [`Program`].

use std::{
    ffi::OsString,
    io,
    os::{fd::AsFd, unix::process::CommandExt},
    path::PathBuf,
    process::{Child, Command},
    sync::mpsc,
    thread,
};

use neap_cloud::{MACHINE_DIR_VARIABLE, MACHINE_VARIABLE, RESOURCES_VARIABLE};
use neap_types::{MachineId, Resources};
use rustix::{
    io::retry_on_intr,
    process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, setsid, waitid},
};

use super::{host::MainProcess, registry::Berth};

/// What every machine runs.
#[derive(Debug)]
pub(super) struct Program {
    pub(super) path: PathBuf,
    pub(super) args: Vec<OsString>,
}

impl Program {
    /// Nothing runs if this fails.
    pub(super) fn start(
        &self,
        id: &MachineId,
        resources: &Resources,
        berth: Berth,
    ) -> io::Result<()> {
        let Berth { record, disk, log } = berth;
        let mut command = Command::new(&self.path);
        command
            .args(&self.args)
            .env(MACHINE_VARIABLE, id.as_str())
            .env(MACHINE_DIR_VARIABLE, disk)
            .env(RESOURCES_VARIABLE, resources.to_string())
            .stdin(record.try_clone()?)
            .stdout(log.try_clone()?)
            .stderr(log);
        // The child signs its own record, since the launcher may be killed right after the fork.
        let settle_in = move || {
            setsid()?;
            MainProcess::describe_self(record.as_fd())
        };
        #[allow(unsafe_code)]
        // SAFETY: Between fork and exec, the closure only makes system calls that are
        // async-signal-safe, with buffers on its stack. It neither allocates nor takes a lock.
        unsafe {
            command.pre_exec(settle_in);
        }
        // A thread works under any runtime, and outlives it. It comes first because it can fail.
        let (sender, receiver) = mpsc::channel();
        thread::Builder::new().name("neap-reaper".into()).spawn(move || {
            if let Ok(child) = receiver.recv() {
                reap(child);
            }
        })?;
        // The reaper waits for exactly this.
        let _ = sender.send(command.spawn()?);
        Ok(())
    }
}

fn reap(mut child: Child) {
    let pid = Pid::from_child(&child);
    let exited = || waitid(WaitId::Pid(pid), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT);
    if retry_on_intr(exited).is_ok() {
        // Until it is reaped, the child keeps the id of its group from being reused.
        let _ = kill_process_group(pid, Signal::KILL);
    }
    let _ = child.wait();
}
