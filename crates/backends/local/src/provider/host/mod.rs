//! Finds and kills the processes of a machine, as well as the system allows.

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "portable.rs")]
mod system;

use neap_types::MachineId;

pub(super) use system::{MainProcess, Sweep, find_machines};

/// A machine to be ended.
pub(super) struct Target {
    pub(super) id: MachineId,
    /// Missing if it never started.
    pub(super) main: Option<MainProcess>,
    /// Whether it ran a moment ago. If not, its process id may be a stranger's by now.
    pub(super) main_is_running: bool,
}
