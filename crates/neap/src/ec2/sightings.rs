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
/// Several launches' worth, and a bound on what made-up ids can take.
const MISSED_MAX: usize = 4096;

/// What the fleet's own calls have shown, so that a booting machine causes no call of its own.
#[derive(Debug, Default)]
pub(super) struct Sightings(Mutex<Known>);

#[derive(Debug, Default)]
struct Known {
    machines: BTreeMap<MachineId, (Sighting, Instant)>,
    /// Since when each machine that no call has shown has been asked about.
    missed: BTreeMap<MachineId, Instant>,
    last_listing: Option<Instant>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Sighting {
    Alive(RequestId),
    Ended,
}

impl Sightings {
    pub(super) fn get(&self, machine: &MachineId) -> Option<Sighting> {
        self.lock().machines.get(machine).map(|(sighting, _)| sighting.clone())
    }

    /// For how long listings have been without a machine, since this was first asked.
    pub(super) fn missed_for(&self, machine: &MachineId) -> Duration {
        let mut known = self.lock();
        if known.missed.len() < MISSED_MAX {
            known.missed.entry(machine.clone()).or_insert_with(Instant::now);
        }
        let times = known.last_listing.zip(known.missed.get(machine));
        times.map_or(Duration::ZERO, |(listed, since)| listed.saturating_duration_since(*since))
    }

    /// An end is final, whatever an old listing says later.
    pub(super) fn note(&self, machine: &MachineId, sighting: Sighting) {
        let all = &mut self.lock().machines;
        let has_ended = all.get(machine).is_some_and(|(known, _)| *known == Sighting::Ended);
        let sighting = if has_ended { Sighting::Ended } else { sighting };
        all.insert(machine.clone(), (sighting, Instant::now()));
    }

    pub(super) fn note_listing(&self, listing: &[Machine]) {
        for Machine { id, request, state, .. } in listing {
            let is_alive = *state != MachineState::Terminated;
            self.note(
                id,
                if is_alive { Sighting::Alive(request.clone()) } else { Sighting::Ended },
            );
        }
        let mut known = self.lock();
        known.machines.retain(|_, (_, seen)| seen.elapsed() < MEMORY);
        known.missed.retain(|_, since| since.elapsed() < MEMORY);
        known.last_listing = Some(Instant::now());
    }

    fn lock(&self) -> MutexGuard<'_, Known> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
