//! A fleet at a glance. The main type is [`FleetStatus`].

use crate::instances::{Records, Status};

/// A fleet at a glance.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct FleetStatus {
    /// Machines that are wanted, asked for or booting.
    pub starting: u32,
    /// Machines whose agent has joined.
    pub running: u32,
    /// Machines that are leaving, but are not yet known to be gone.
    pub stopping: u32,
    /// What holds the fleet up, as a sentence for the user.
    pub problem: Option<String>,
}

impl FleetStatus {
    pub(crate) fn new(records: &Records, problem: Option<String>) -> Self {
        let mut status = Self { problem, ..Self::default() };
        for instance in records.instances() {
            match instance.status() {
                Status::Running => status.running += 1,
                starting if starting.is_starting() => status.starting += 1,
                ended if ended.is_final() => {}
                _ => status.stopping += 1,
            }
        }
        status
    }
}
