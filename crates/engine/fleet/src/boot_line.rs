//! What machines say of themselves before they have an agent. The main type is [`BootLine`].

use neap_types::MachineId;
use tokio::sync::mpsc;

use crate::reconciler::Report;

/// How a machine's boot is going.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum BootNews {
    /// Its set-up has begun.
    Installing,
    /// No agent will come. The first line says why, and a short log may follow. It goes on record.
    Failed(String),
}

/// Takes news of booting machines to a [`Fleet`](crate::Fleet), without keeping that alive.
#[derive(Clone, Debug)]
pub struct BootLine(pub(crate) mpsc::Sender<Report>);

impl BootLine {
    /// News of a machine that is past its boot changes nothing.
    pub async fn tell(&self, machine: MachineId, news: BootNews) {
        // It fails only once the fleet has stopped.
        let _ = self.0.send(Report::Boot(machine, news)).await;
    }
}
