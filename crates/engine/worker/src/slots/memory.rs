//! How much memory a task's processes use. Only Linux tells; elsewhere it reads as none.

use std::fs;

use rustix::process::Pid;

use crate::process_tree;

/// The bytes that the slot's descendants use, and the slot itself if `with_slot`, if that is more than
/// `limit`. Pages of files do not count, since the kernel can drop them, and shared pages count once.
pub(super) fn excess(slot: Pid, with_slot: bool, limit: u64) -> Option<u64> {
    let family = process_tree::family(slot);
    let total = |file, fields: &[&str]| -> u64 {
        let members = family.iter().skip(usize::from(!with_slot));
        members.filter_map(|&pid| bytes(pid, file, fields)).sum()
    };
    // The first sum counts shared pages many times, but the kernel need not walk any page for it.
    if total("status", &["RssAnon:", "RssShmem:"]) <= limit {
        return None;
    }
    Some(total("smaps_rollup", &["Pss_Anon:", "Pss_Shmem:"])).filter(|&used| used > limit)
}

fn bytes(pid: Pid, file: &str, fields: &[&str]) -> Option<u64> {
    let text = fs::read(format!("/proc/{}/{file}", pid.as_raw_nonzero())).ok()?;
    let kibibytes = |line: &str| {
        let mut words = line.split_whitespace();
        fields.contains(&words.next()?).then(|| words.next()?.parse::<u64>().ok())?
    };
    Some(String::from_utf8_lossy(&text).lines().filter_map(kibibytes).sum::<u64>() * 1024)
}
