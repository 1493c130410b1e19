//! Without `/proc`, a machine is only its main process's group.

use std::{
    io::{self, Cursor, Write},
    os::fd::BorrowedFd,
    path::Path,
};

use neap_types::MachineId;
use rustix::process::{
    Pid, Signal, getpid, kill_process, kill_process_group, test_kill_process,
    test_kill_process_group,
};

use super::Target;

/// The process that a machine was started as.
#[derive(Clone, Copy, Debug)]
pub(in crate::provider) struct MainProcess(Pid);

impl MainProcess {
    /// Writes a line for [`Self::parse`]. It runs between fork and exec, so it must not allocate.
    pub(in crate::provider) fn describe_self(record: BorrowedFd<'_>) -> io::Result<()> {
        let mut line = Cursor::new([0; 16]);
        writeln!(line, "{}", getpid().as_raw_nonzero())?;
        let line = &line.get_ref()[..line.position() as usize];
        if rustix::io::write(record, line)? < line.len() {
            return Err(io::ErrorKind::WriteZero.into());
        }
        Ok(())
    }

    pub(in crate::provider) fn parse(line: &[u8]) -> Option<Self> {
        let pid = str::from_utf8(line).ok()?.trim().parse().ok().filter(|&pid| pid > 1)?;
        Pid::from_raw(pid).map(Self)
    }

    pub(in crate::provider) fn is_running(self) -> io::Result<bool> {
        Ok(test_kill_process(self.0).is_ok())
    }

    pub(in crate::provider) fn ask_to_end(self) {
        let _ = kill_process(self.0, Signal::TERM);
    }
}

/// Finds none, as only its record tells of a machine.
pub(in crate::provider) fn find_machines(
    _holds_our_disks: impl Fn(&Path) -> bool,
) -> io::Result<Vec<(MachineId, MainProcess)>> {
    Ok(Vec::new())
}

/// Kills the groups of some machines, and waits for them to empty.
pub(in crate::provider) struct Sweep(Vec<(MachineId, Pid)>);

impl Sweep {
    pub(in crate::provider) fn new(targets: Vec<Target>) -> Self {
        let running = targets.into_iter().filter(|target| target.main_is_running);
        let groups: Vec<_> = running.filter_map(|it| Some((it.id, it.main?.0))).collect();
        for (_, group) in &groups {
            let _ = kill_process_group(*group, Signal::KILL);
        }
        Self(groups)
    }

    /// Says whether nothing is left.
    pub(in crate::provider) fn pass(&mut self) -> io::Result<bool> {
        self.0.retain(|(_, group)| test_kill_process_group(*group).is_ok());
        Ok(self.0.is_empty())
    }

    pub(in crate::provider) fn has_survivors(&self, machine: &MachineId) -> bool {
        self.0.iter().any(|(id, _)| id == machine)
    }
}
