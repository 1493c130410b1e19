//! Draws conclusions from the provider's listing: which machines are new, strays or gone.

use neap_cloud::{Machine, MachineState};

use super::{Concern, Pass, Reconciler, launches::Vacancies, obstacles::Fault};
use crate::instances::{Change, Kind, Stamp, Status};

impl Reconciler {
    pub(super) fn read_listing(&mut self, pass: &mut Pass<'_>) {
        let Some((machines, asked)) = self.listing.stamped() else { return };
        let mut vacancies = Vacancies::of(pass);
        for machine in machines.values().filter(|it| !self.is_own(Some(&it.id))) {
            self.put_on_record(machine, asked, &mut vacancies, pass);
        }
        for instance in pass.select(|status| !status.is_final()) {
            let Some((id, allocated)) = instance.machine.as_ref().zip(instance.allocated) else {
                continue;
            };
            match machines.get(id) {
                _ if self.is_own(Some(id)) => continue,
                Some(machine) if machine.state == MachineState::Terminated => {}
                None if self.would_show(asked, allocated) => {
                    if pass.agent_on(id).is_some_and(|agent| agent.connected) {
                        pass.complain(Concern::Oddity, || {
                            format!("the provider does not list {id}, but its agent is connected")
                        });
                        continue;
                    }
                }
                _ => continue,
            }
            pass.update(instance.id, Change::Terminated, "its machine is gone");
            let offering = self.offerings.value().zip(instance.offering.as_ref());
            if instance.status().is_booting()
                && let Some(offering) = offering.and_then(|(all, id)| all.get(id))
            {
                let why = format!("{id} ended before its agent joined");
                self.obstacles.strike(&offering.pool, Fault::Start, instance.id, &why, pass);
            }
        }
    }

    fn put_on_record(
        &self,
        machine: &Machine,
        asked: Stamp,
        vacancies: &mut Vacancies,
        pass: &mut Pass<'_>,
    ) {
        let Machine { id, request, offering, state, .. } = machine;
        let is_alive = *state != MachineState::Terminated;
        if let Some(instance) = pass.instance_of(id) {
            if is_alive
                && instance.status() == Status::Terminated
                && self.would_show(asked, instance.since())
            {
                tracing::warn!("the provider lists {id} again after it was gone");
                pass.insert(Change::Terminating { machine: id.clone() }, "it is listed again");
            }
            return;
        }
        if vacancies.fill(request, offering, id, pass) || !is_alive {
            return;
        }
        let may_have_agent = pass.agent_on(id).is_some()
            || pass.observation.is_none()
            || pass.now < self.took_over + self.timing.rejoin_grace;
        let machine = id.clone();
        let change = if may_have_agent && !self.is_ending {
            Change::Allocated { machine, offering: offering.clone(), kind: Kind::Worker }
        } else {
            Change::Terminating { machine }
        };
        pass.insert(change, "the provider lists it, and it had no record");
    }

    /// Whether a listing that was asked for at `asked` must reflect what was recorded at `event`.
    fn would_show(&self, asked: Stamp, event: Stamp) -> bool {
        // An earlier leader's clock may have been behind ours, so its times prove nothing.
        let event_at = event.at.max(self.took_over);
        asked.version >= event.version && asked.at.since(event_at) >= self.timing.listing_lag
    }

    pub(super) fn confirms_all_ended(&self, pass: &Pass<'_>) -> bool {
        let is_gone =
            |it: &Machine| it.state == MachineState::Terminated || self.is_own(Some(&it.id));
        self.listing.current().is_some_and(|machines| machines.values().all(is_gone))
            && pass.records().instances().all(|instance| instance.status().is_final())
    }
}
