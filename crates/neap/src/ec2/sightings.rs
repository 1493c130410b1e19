//! Which launch each machine on EC2 is from. The main type is [`Sightings`].

use std::{
    collections::BTreeMap,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use neap_cloud::{Machine, MachineState};
use neap_types::{MachineId, RequestId};
use tokio::time::Instant;

/// Far longer than a listing lags.
const MEMORY: Duration = Duration::from_secs(3600);

/// What the fleet's own calls have shown, so that a booting machine causes no call of its own.
#[derive(Debug, Default)]
pub(super) struct Sightings(Mutex<BTreeMap<MachineId, (Sighting, Instant)>>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Sighting {
    Alive(RequestId),
    Ended,
}

impl Sightings {
    pub(super) fn get(&self, machine: &MachineId) -> Option<Sighting> {
        self.lock().get(machine).map(|(sighting, _)| sighting.clone())
    }

    /// An end is final, whatever an old listing says later.
    pub(super) fn note(&self, machine: &MachineId, sighting: Sighting) {
        let mut all = self.lock();
        let has_ended = all.get(machine).is_some_and(|(known, _)| *known == Sighting::Ended);
        let sighting = if has_ended { Sighting::Ended } else { sighting };
        all.insert(machine.clone(), (sighting, Instant::now()));
    }

    pub(super) fn note_listing(&self, listing: &[Machine]) {
        self.lock().retain(|_, (_, seen)| seen.elapsed() < MEMORY);
        for Machine { id, request, state, .. } in listing {
            let is_alive = *state != MachineState::Terminated;
            self.note(
                id,
                if is_alive { Sighting::Alive(request.clone()) } else { Sighting::Ended },
            );
        }
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<MachineId, (Sighting, Instant)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
