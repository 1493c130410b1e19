//! Keeps the machine that the fleet itself runs on in the books, and ends those of its predecessors.

use neap_types::MachineId;

use super::{Pass, Reconciler};
use crate::instances::{Change, Instance, Kind, Status};

impl Reconciler {
    pub(super) fn is_own(&self, machine: Option<&MachineId>) -> bool {
        self.own_machine.as_ref().is_some_and(|(own, _)| Some(own) == machine)
    }

    pub(super) fn mind_controllers(&self, pass: &mut Pass<'_>) {
        if let Some((machine, offering)) = self.own_machine.clone().filter(|_| !self.is_ending)
            && pass.instance_of(&machine).is_none_or(|it| it.status().is_final())
        {
            const REASON: &str = "it runs the controller";
            let (id, agent) = (pass.records().next_id(), machine.as_str().into());
            pass.insert(Change::Allocated { machine, offering, kind: Kind::Controller }, REASON);
            pass.update(id, Change::Running { agent }, REASON);
        }
        let is_rival =
            |it: &Instance| it.kind == Kind::Controller && !self.is_own(it.machine.as_ref());
        let rivals: Vec<_> =
            pass.records().instances().filter(|it| is_rival(it)).cloned().collect();
        for instance in rivals.iter().filter(|it| it.status() == Status::Running) {
            // A leader that only stands in for a moment must not end the one that will be back.
            if self.listing.value().is_some() && !self.is_awaited(instance, pass) {
                pass.end(instance, "another controller leads");
            }
        }
    }

    /// The fleet's own machine must outlive the others, and is then its owner's to end.
    pub(super) fn end_every_machine(&self, pass: &mut Pass<'_>) {
        let alive = pass.select(|status| !status.is_final());
        for instance in &alive {
            if !self.is_own(instance.machine.as_ref()) {
                pass.end(instance, "the fleet is ending");
            } else if alive.len() == 1 {
                pass.update(instance.id, Change::Terminated, "it ends itself");
            }
        }
    }
}
