//! Keeps a controller's memory near what it uses.

/// glibc gives threads up to eight arenas for each core, and each keeps the most that it ever held. As
/// snapshots and files pass through one blocking thread after another, the memory in use is held several
/// times over. It also learns to put ever larger blocks in them, where each snapshot outgrows the hole
/// that the last one left.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[allow(unsafe_code, reason = "rustix has no `mallopt`")]
pub(super) fn keep_compact() {
    let settings = [
        ("MALLOC_ARENA_MAX", libc::M_ARENA_MAX, 2),
        ("MALLOC_MMAP_THRESHOLD_", libc::M_MMAP_THRESHOLD, 2 << 20),
        // Twice the other, as glibc itself would have it. Its default would trim after every record.
        ("MALLOC_TRIM_THRESHOLD_", libc::M_TRIM_THRESHOLD, 4 << 20),
    ];
    for (variable, setting, value) in settings {
        if std::env::var_os(variable).is_none() {
            // SAFETY: it takes no pointer, and sets a limit that only later allocations read.
            unsafe { libc::mallopt(setting, value) };
        }
    }
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub(super) fn keep_compact() {}
