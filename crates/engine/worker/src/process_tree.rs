//! Ending everything that a child has left behind.
//!
//! On Linux a process can adopt its orphaned descendants, so killing its children until it has none
//! ends the whole tree, `setsid` and double forks included. Elsewhere these functions do nothing, and
//! only a command's process group is ended.

use std::{fs, io, thread, time::Duration};

use rustix::process::{self, Pid, Signal, WaitOptions};

/// A child of another user, or one stuck in the kernel, cannot be ended, so the rounds are bounded.
const ROUNDS_MAX: u32 = 2000;
const ROUND_PAUSE: Duration = Duration::from_millis(1);

/// Makes this process the parent of every descendant whose own parent ends.
pub(crate) fn adopt_orphans() -> io::Result<()> {
    #[cfg(target_os = "linux")]
    process::set_child_subreaper(Some(process::getpid()))?;
    Ok(())
}

/// Ends and reaps every child. With none, it costs one system call.
pub(crate) fn end_children() {
    if !matches!(process::wait(WaitOptions::NOHANG), Err(rustix::io::Errno::CHILD)) {
        end_children_except(|_| false);
    }
}

/// Ends and reaps every child but those spared. An unreaped child's id cannot be anyone else's.
pub(crate) fn end_children_except(is_spared: impl Fn(Pid) -> bool) {
    for _ in 0..ROUNDS_MAX {
        let doomed: Vec<_> =
            children(process::getpid()).filter(|&child| !is_spared(child)).collect();
        if doomed.is_empty() {
            return;
        }
        for child in doomed {
            let _ = process::kill_process(child, Signal::KILL);
            let _ = process::waitpid(Some(child), WaitOptions::NOHANG);
        }
        thread::sleep(ROUND_PAUSE);
    }
    tracing::warn!("a task left a process that cannot be ended");
}

/// A process and all below it, as far as one look finds them.
pub(crate) fn family(root: Pid) -> Vec<Pid> {
    let (mut family, mut next) = (vec![root], 0);
    while let Some(&parent) = family.get(next) {
        family.extend(listed_children(parent).unwrap_or_else(|| children(parent).collect()));
        next += 1;
    }
    family
}

/// Quick, but it may miss one, and not every kernel keeps the list.
fn listed_children(parent: Pid) -> Option<Vec<Pid>> {
    fs::exists("/proc/thread-self/children").ok()?.then_some(())?;
    let threads = fs::read_dir(format!("/proc/{}/task", parent.as_raw_nonzero()));
    let mut children = Vec::new();
    for thread in threads.into_iter().flatten().flatten() {
        let list = fs::read_to_string(thread.path().join("children")).unwrap_or_default();
        children.extend(list.split_whitespace().filter_map(|it| Pid::from_raw(it.parse().ok()?)));
    }
    Some(children)
}

fn children(this: Pid) -> impl Iterator<Item = Pid> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = entries.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?));
    pids.filter(move |&pid| parent(pid) == Some(this))
}

fn parent(pid: Pid) -> Option<Pid> {
    // The line is `PID (NAME) STATE PARENT ...`, and the name may hold any bytes.
    let stat = fs::read(format!("/proc/{}/stat", pid.as_raw_nonzero())).ok()?;
    let after_name = str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?;
    Pid::from_raw(after_name.split_whitespace().nth(1)?.parse().ok()?)
}
