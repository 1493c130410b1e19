//! On Linux, `/proc` shows every process of a machine, even one that left its session.

use std::{
    collections::BTreeSet,
    ffi::OsStr,
    fs::{self, File},
    io::{self, ErrorKind, Read},
    os::{fd::BorrowedFd, unix::ffi::OsStrExt},
    path::Path,
    thread,
    time::Duration,
};

use neap_cloud::{MACHINE_DIR_VARIABLE, MACHINE_VARIABLE};
use neap_types::MachineId;
use rustix::{
    fs::{Mode, OFlags},
    io::Errno,
    process::{
        Pid, PidfdFlags, Signal, kill_process, kill_process_group, pidfd_open, pidfd_send_signal,
    },
};

use super::Target;
use crate::files::FileId;

/// Room for the 52 numbers of `/proc/PID/stat` at their longest.
const STAT_BYTES_MAX: usize = 2048;
/// Holds most environments, so that one read takes them whole.
const ENVIRONMENT_BYTES: usize = 16 * 1024;
/// How often, and how far apart, a process in the middle of an exec is asked for its environment.
const EXEC_TRIES: u32 = 100;
const EXEC_PAUSE: Duration = Duration::from_micros(200);

/// One life of a process: a later one with the same id has another start time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Process {
    pid: Pid,
    started: u64,
}

impl Process {
    fn is_running(self) -> io::Result<bool> {
        Ok(Status::of_running(self.pid)?.is_some_and(|status| status.process == self))
    }

    /// A failure shows in the next pass, as a survivor.
    fn signal(self, signal: Signal) {
        // The handle pins the process, so its id cannot be reused between the check and the signal.
        let handle = pidfd_open(self.pid, PidfdFlags::empty());
        if self.is_running().unwrap_or(false) {
            let _ = match handle {
                Ok(handle) => pidfd_send_signal(handle, signal),
                // Old kernels and some sandboxes have no such handles.
                Err(_) => kill_process(self.pid, signal),
            };
        }
    }
}

/// What `/proc/PID/stat` says.
struct Status {
    process: Process,
    is_dead: bool,
    group: u64,
    /// Whether it has memory of its own, and an environment there that is not known to be empty.
    may_have_environment: bool,
}

impl Status {
    fn of_running(pid: Pid) -> io::Result<Option<Self>> {
        let mut line = [0; STAT_BYTES_MAX];
        let read = File::open(format!("/proc/{pid}/stat")).and_then(|mut it| it.read(&mut line));
        let status = if_visible(read)?.and_then(|length| Self::parse(&line[..length]));
        Ok(status.filter(|status| !status.is_dead))
    }

    fn parse(line: &[u8]) -> Option<Self> {
        // The second field is the program's name in brackets, which may hold anything.
        let line = String::from_utf8_lossy(line);
        let pid = line.split_once(' ')?.0.parse().ok().filter(|&pid| pid > 1)?;
        let fields: Vec<_> = line.rsplit_once(')')?.1.split_whitespace().collect();
        // Numbered as in proc_pid_stat(5).
        let number = |field: usize| fields.get(field - 3)?.parse::<u64>().ok();
        let (memory, environment_start, environment_end) = (number(23)?, number(50), number(51));
        Some(Self {
            process: Process { pid: Pid::from_raw(pid)?, started: number(22)? },
            is_dead: matches!(fields[0], "Z" | "X"),
            group: number(5)?,
            may_have_environment: memory > 0
                && (environment_end == Some(0) || environment_start != environment_end),
        })
    }
}

/// The process that a machine was started as.
#[derive(Clone, Copy, Debug)]
pub(in crate::provider) struct MainProcess(Process);

impl MainProcess {
    /// Writes a line for [`Self::parse`]. It runs between fork and exec, so it must not allocate.
    pub(in crate::provider) fn describe_self(record: BorrowedFd<'_>) -> io::Result<()> {
        let flags = OFlags::RDONLY | OFlags::CLOEXEC;
        let stat = rustix::fs::open(c"/proc/self/stat", flags, Mode::empty())?;
        let mut line = [0; STAT_BYTES_MAX];
        let length = rustix::io::read(stat, &mut line)?;
        if rustix::io::write(record, &line[..length])? < length {
            return Err(ErrorKind::WriteZero.into());
        }
        Ok(())
    }

    pub(in crate::provider) fn parse(line: &[u8]) -> Option<Self> {
        Status::parse(line).map(|status| Self(status.process))
    }

    pub(in crate::provider) fn is_running(self) -> io::Result<bool> {
        self.0.is_running()
    }

    pub(in crate::provider) fn ask_to_end(self) {
        self.0.signal(Signal::TERM);
    }

    fn leads_group_of(self, status: &Status) -> bool {
        status.group == self.0.pid.as_raw_nonzero().get() as u64
    }
}

/// The machines whose disk is in a folder that `holds_our_disks`, by their processes' environment.
///
/// A machine may come several times. Its oldest process is first, and stands in for the main one.
pub(in crate::provider) fn find_machines(
    holds_our_disks: impl Fn(&Path) -> bool,
) -> io::Result<Vec<(MachineId, MainProcess)>> {
    let all = all_processes()?;
    let sessions: Vec<_> = all.iter().filter_map(|&pid| Some((pid, session_of(pid)?))).collect();
    let leaders = sessions.iter().filter(|(pid, session)| pid == session);
    let mut led = BTreeSet::new();
    let mut found = Vec::new();
    let mut examine = |pid| -> io::Result<bool> {
        let environment = settled_environment_of(pid)?;
        if let Some(id) = machine_named_in(&environment, &holds_our_disks)
            && shares_our_root(pid)
            && let Some(status) = Status::of_running(pid)?
        {
            found.push((id, MainProcess(status.process)));
        }
        Ok(!environment.is_empty())
    };
    // Reading environments is what costs. A machine's sessions are all its own, so a leader speaks
    // for its whole session, unless it has died.
    for &(leader, _) in leaders {
        if examine(leader)? || Status::of_running(leader)?.is_some() {
            led.insert(leader.as_raw_nonzero());
        }
    }
    for &(pid, session) in &sessions {
        if pid != session && !led.contains(&session.as_raw_nonzero()) {
            examine(pid)?;
        }
    }
    found.sort_by_key(|(_, main)| (main.0.started, main.0.pid.as_raw_nonzero()));
    Ok(found)
}

fn machine_named_in(
    environment: &[u8],
    holds_our_disks: impl Fn(&Path) -> bool,
) -> Option<MachineId> {
    let value = |name: &str| {
        let mut entries = environment.split(|&byte| byte == 0);
        entries.find_map(|entry| entry.strip_prefix(name.as_bytes())?.strip_prefix(b"="))
    };
    let disk = Path::new(OsStr::from_bytes(value(MACHINE_DIR_VARIABLE)?));
    let id = str::from_utf8(value(MACHINE_VARIABLE)?).ok()?;
    (disk.is_absolute() && disk.file_name()? == id && holds_our_disks(disk.parent()?))
        .then(|| id.into())
}

/// In a container, the same path names another folder.
fn shares_our_root(pid: Pid) -> bool {
    fs::metadata(format!("/proc/{pid}/root"))
        .is_ok_and(|root| FileId::of(&root).is_at("/".as_ref()))
}

/// None for the kernel's threads and for init's session, which no machine is in.
#[allow(unsafe_code, reason = "rustix's `getsid` assumes that no session is 0")]
fn session_of(pid: Pid) -> Option<Pid> {
    // SAFETY: The call takes and gives plain numbers, and touches no memory.
    let session = unsafe { libc::getsid(pid.as_raw_nonzero().get()) };
    if session > 1 { Pid::from_raw(session) } else { None }
}

fn all_processes() -> io::Result<Vec<Pid>> {
    let mut all = Vec::new();
    for entry in fs::read_dir("/proc")? {
        let pid = entry?.file_name().to_str().and_then(|name| name.parse().ok());
        all.extend(pid.and_then(Pid::from_raw));
    }
    Ok(all)
}

fn environment_of(pid: Pid) -> io::Result<Option<Vec<u8>>> {
    let mut environment = Vec::with_capacity(ENVIRONMENT_BYTES);
    let file = File::open(format!("/proc/{pid}/environ"));
    let read = file.and_then(|mut file| file.read_to_end(&mut environment));
    Ok(if_visible(read)?.map(|_| environment))
}

/// Waits out an exec, during which a process shows no environment.
fn settled_environment_of(pid: Pid) -> io::Result<Vec<u8>> {
    for _ in 0..EXEC_TRIES {
        let Some(environment) = environment_of(pid)? else { break };
        if !environment.is_empty()
            || !Status::of_running(pid)?.is_some_and(|status| status.may_have_environment)
        {
            return Ok(environment);
        }
        thread::sleep(EXEC_PAUSE);
    }
    Ok(Vec::new())
}

/// Kills the processes of some machines, pass by pass, until a pass finds none.
pub(in crate::provider) struct Sweep(Vec<Quarry>);

struct Quarry {
    id: MachineId,
    main: MainProcess,
    /// Its entry in an environment.
    mark: String,
    /// Whether the group that has the main process's id is known to be the machine's just now.
    owns_group: bool,
    /// Found in the last pass. A dying process loses its environment before it is gone.
    found: Vec<Process>,
}

impl Sweep {
    pub(in crate::provider) fn new(targets: Vec<Target>) -> Self {
        let quarries = targets.into_iter().filter_map(|target| {
            Some(Quarry {
                main: target.main?,
                mark: format!("{MACHINE_VARIABLE}={}", target.id),
                id: target.id,
                owns_group: target.main_is_running,
                found: Vec::new(),
            })
        });
        Self(quarries.collect())
    }

    /// Kills what it finds, and says whether there was surely nothing.
    pub(in crate::provider) fn pass(&mut self) -> io::Result<bool> {
        let Some(earliest) = self.0.iter().map(|quarry| quarry.main.0.started).min() else {
            return Ok(true);
        };
        // Reading all of `/proc` is costly, so it waits until those already killed are gone.
        for process in self.0.iter().flat_map(|quarry| &quarry.found) {
            if process.is_running()? {
                return Ok(false);
            }
        }
        let mut is_sure = true;
        let mut processes = Vec::new();
        for pid in all_processes()? {
            let Some(status) = Status::of_running(pid)? else { continue };
            if status.process.started < earliest {
                continue;
            }
            let environment = environment_of(pid)?;
            // In the middle of an exec, a process shows no environment.
            is_sure &= !(status.may_have_environment && environment.as_deref() == Some(&[]));
            processes.push((status, environment.unwrap_or_default()));
        }
        self.0.iter_mut().for_each(|quarry| quarry.kill_among(&processes));
        Ok(is_sure && self.0.iter().all(|quarry| quarry.found.is_empty()))
    }

    pub(in crate::provider) fn has_survivors(&self, machine: &MachineId) -> bool {
        self.0.iter().any(|quarry| quarry.id == *machine && !quarry.found.is_empty())
    }
}

impl Quarry {
    fn kill_among(&mut self, processes: &[(Status, Vec<u8>)]) {
        let is_ours = |(_, environment): &&(Status, Vec<u8>)| {
            environment.split(|&byte| byte == 0).any(|entry| entry == self.mark.as_bytes())
        };
        // The id of a group is not reused while it has a member, so one of ours vouches for it.
        let owns_group = self.owns_group
            || processes.iter().filter(is_ours).any(|(status, _)| self.main.leads_group_of(status));
        let found: Vec<_> = processes
            .iter()
            .filter(|it| is_ours(it) || (owns_group && self.main.leads_group_of(&it.0)))
            .map(|(status, _)| status.process)
            .collect();
        if owns_group {
            // Unlike signals to each member, this also reaches a child that is being forked.
            let _ = kill_process_group(self.main.0.pid, Signal::KILL);
        }
        found.iter().for_each(|process| process.signal(Signal::KILL));
        (self.found, self.owns_group) = (found, false);
    }
}

/// Gives `None` for a process that is gone or is another user's. Any other failure, such as
/// running out of descriptors, must not pass for a death.
fn if_visible<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) => match Errno::from_io_error(&error) {
            Some(Errno::NOENT | Errno::SRCH | Errno::ACCESS | Errno::PERM) => Ok(None),
            _ => Err(error),
        },
        Ok(answer) => Ok(Some(answer)),
    }
}
