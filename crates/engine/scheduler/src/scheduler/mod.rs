//! The state machine. Each file beside this one adds the decisions of one subject.

mod budgets;
mod effect;
mod jobs;
mod outcomes;
mod placement;
mod publishing;
#[cfg(test)]
mod tests;
mod workers;

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    mem,
    time::Duration,
};

use neap_storage::State;
use neap_types::{AgentId, MachineId, Time};

use crate::{Event, JobId, Ledger, StageId};
pub use budgets::Restriction;
pub use effect::{Effect, Order, Publication, PublishOutcome, Work};
pub use placement::Waiting;
use publishing::Desk;
use workers::Worker;
pub use workers::{Running, WorkerView};

/// Decides what runs where, and which attempt of each task counts.
///
/// Its methods take in what happened. [`Scheduler::advance`] then decides what follows; call it
/// after every batch of calls and at [`Scheduler::next_deadline`].
#[derive(Debug)]
pub struct Scheduler {
    ledger: Ledger,
    silence: Duration,
    workers: BTreeMap<AgentId, Worker>,
    /// The jobs that may run, because a command waits for them.
    attached: BTreeSet<JobId>,
    /// Jobs that are not attached but have attempts, with the time at which those are stopped.
    winding_down: BTreeMap<JobId, Time>,
    /// For each job that has heard what its budget allows, the only machines that it may use.
    confinements: BTreeMap<JobId, Option<BTreeSet<MachineId>>>,
    preparing: BTreeSet<StageId>,
    desks: BTreeMap<StageId, Desk>,
    took_over: Time,
    advanced: Time,
    events: Vec<Event>,
    effects: VecDeque<Effect>,
}

impl Scheduler {
    /// Takes over `ledger`. A worker or a command that stays away for `silence` is given up.
    /// `random` becomes the state's id if it has none.
    pub fn new(ledger: Ledger, silence: Duration, random: u64, now: Time) -> Self {
        let with_attempts = ledger.jobs().filter(|job| job.running_tasks() > 0);
        let mut scheduler = Self {
            winding_down: with_attempts.map(|job| (job.id, now + silence)).collect(),
            ledger,
            silence,
            workers: BTreeMap::new(),
            attached: BTreeSet::new(),
            preparing: BTreeSet::new(),
            desks: BTreeMap::new(),
            confinements: BTreeMap::new(),
            took_over: now,
            advanced: now,
            events: Vec::new(),
            effects: VecDeque::new(),
        };
        if scheduler.ledger.id().is_none() {
            scheduler.record(Event::Founded { id: random });
        }
        scheduler.expect_members(now);
        scheduler
    }

    /// The state, with events that may not be durable yet.
    pub fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    /// Emits an event that changes nothing. Once it is durable, nobody had taken over before it.
    pub fn confirm_lead(&mut self) {
        self.record(Event::StillLeading);
    }

    /// Makes every decision that is due.
    pub fn advance(&mut self, now: Time) {
        self.give_up_silent_workers(now);
        self.advanced = now;
        // A stage's success readies others, and a counted stage needs no driver to be planned.
        self.prepare_stages();
        while self.tend_outputs(now) {
            self.prepare_stages();
        }
        self.stop_unwanted_attempts(now);
        self.place(now);
    }

    /// When [`Scheduler::advance`] is next due, if nothing else happens.
    pub fn next_deadline(&self) -> Option<Time> {
        let now = self.advanced;
        let retries = self.running_stages().filter_map(|(_, _, stage)| stage.next_retry(now));
        let stops = self.winding_down.values().copied().filter(|&at| at > now);
        let roll_call = (!self.workers.is_empty()).then(|| now + self.roll_call_interval());
        retries.chain(stops).chain(roll_call).min()
    }

    /// The events since the last call, for the journal.
    pub fn take_events(&mut self) -> Vec<Event> {
        mem::take(&mut self.events)
    }

    /// The next thing to do.
    pub fn poll_effect(&mut self) -> Option<Effect> {
        self.effects.pop_front()
    }

    fn record(&mut self, event: Event) {
        self.ledger.apply(&event);
        self.events.push(event);
    }

    fn order(&mut self, agent: &AgentId, order: Order) {
        self.effects.push_back(Effect::Order(agent.clone(), order));
    }
}
