//! Compares the records, the provider's listing and the agents, and decides what happens next.
//! The main type is [`Reconciler`].
//!
//! It makes no call and reads no clock. What it remembers between passes is only what a new leader
//! can safely start without: the last listing, idle times, pauses and measurements.

mod adapting;
mod agents;
mod arrivals;
mod boots;
mod controllers;
mod decisions;
mod departures;
mod launches;
mod lessons;
mod listing;
mod money;
mod obstacles;
mod pass;
mod polling;
mod scaling;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use neap_cloud::{Grants, Machine, Offering};
use neap_types::{AccountId, AgentId, MachineId, Money, OfferingId, RequestId, Time};

use crate::{
    BootNews, Mix, Observation, Policy, Standing, Timing, UnmetDemand,
    instances::{Entry, Instance, InstanceId, Records, Update},
    sizing::{Load, Memo},
};
use adapting::Pace;
use agents::Presence;
pub(crate) use decisions::Decisions;
use launches::Launches;
use lessons::Lessons;
use obstacles::Obstacles;
use pass::{Concern, Pass};
use polling::Poll;

/// An answer from the provider or the workload.
#[derive(Debug)]
pub(crate) enum Report {
    Offerings(Result<Vec<Offering>, String>),
    Listing(Result<Vec<Machine>, String>),
    Launch(RequestId, LaunchOutcome),
    TerminationFailed(Vec<InstanceId>, String),
    Retirement { instance: InstanceId, is_retired: bool },
    Boot(MachineId, BootNews),
}

#[derive(Debug)]
pub(crate) enum LaunchOutcome {
    Answered(Grants),
    /// Nothing was ever launched under this request, and it will not be repeated.
    Refused(String),
    /// It may have launched machines, and will be repeated.
    Unknown(String),
    /// It may have launched machines, and will not be repeated.
    Abandoned(String),
}

/// A call to make. Launches and terminations are not steps: they follow from the records.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Step {
    ReadOfferings,
    List,
    Prefer { agent: AgentId, mix: Mix },
    Evict { agent: AgentId, reason: Arc<str> },
    Drain { agent: AgentId },
    Retire { instance: InstanceId, agent: AgentId },
    Restrict { account: AccountId, standing: Standing },
}

/// What one pass has decided.
#[derive(Debug)]
pub(crate) struct Plan {
    /// To be committed as one batch before the next pass.
    pub(crate) updates: Vec<Update>,
    /// Part of the same batch.
    pub(crate) entries: Vec<Entry>,
    pub(crate) steps: Vec<Step>,
    /// When to make another pass if nothing happens.
    pub(crate) wake_at: Time,
    pub(crate) problem: Option<String>,
    pub(crate) outlook: Outlook,
    /// Whether the last order to end every machine is met, once the updates are durable.
    pub(crate) all_ended: bool,
}

/// The part of the fleet's status that the records do not tell.
#[derive(Debug, Default)]
pub(crate) struct Outlook {
    pub(crate) price_per_hour: Money,
    pub(crate) unmet: Vec<UnmetDemand>,
    pub(crate) decisions: Decisions,
}

pub(crate) struct Reconciler {
    timing: Timing,
    policy: Policy,
    is_ending: bool,
    took_over: Time,
    first_own_instance: InstanceId,
    offerings: Poll<BTreeMap<OfferingId, Offering>>,
    listing: Poll<BTreeMap<MachineId, Machine>>,
    launches: Launches,
    obstacles: Obstacles,
    lessons: Lessons,
    memo: Memo,
    /// The waiting tasks that are planned on each machine.
    loads: BTreeMap<InstanceId, Load>,
    paces: BTreeMap<OfferingId, Pace>,
    decisions: Decisions,
    /// The agents whose mix the workload has been told.
    greeted: BTreeSet<AgentId>,
    /// Since when each idle machine has had waiting tasks planned on it.
    unused_since: BTreeMap<InstanceId, Time>,
    presences: BTreeMap<InstanceId, Presence>,
    /// Passes in a row for which the workload could not be observed.
    blind_passes: u32,
    told_to_drain: BTreeSet<AgentId>,
    /// The last word to each account that has a budget.
    standings: BTreeMap<AccountId, Standing>,
    retirements: BTreeMap<InstanceId, bool>,
    failed_terminations: BTreeMap<InstanceId, Arc<str>>,
    boot_news: BTreeMap<MachineId, BootNews>,
    /// The machine that the fleet itself runs on.
    own_machine: Option<(MachineId, OfferingId)>,
}

impl Reconciler {
    pub(crate) fn new(timing: Timing, inherited: &Records, now: Time) -> Self {
        Self {
            obstacles: Obstacles::new(&timing),
            timing,
            policy: Policy::default(),
            is_ending: false,
            took_over: now,
            first_own_instance: inherited.next_id(),
            offerings: Poll::default(),
            listing: Poll::default(),
            launches: Launches::default(),
            lessons: Lessons::default(),
            memo: Memo::default(),
            loads: BTreeMap::new(),
            paces: BTreeMap::new(),
            decisions: Decisions::default(),
            greeted: BTreeSet::new(),
            unused_since: BTreeMap::new(),
            presences: BTreeMap::new(),
            blind_passes: 0,
            told_to_drain: BTreeSet::new(),
            standings: BTreeMap::new(),
            retirements: BTreeMap::new(),
            failed_terminations: BTreeMap::new(),
            boot_news: BTreeMap::new(),
            own_machine: None,
        }
    }

    pub(crate) fn on(self, own_machine: Option<(MachineId, OfferingId)>) -> Self {
        Self { own_machine, ..self }
    }

    pub(crate) fn set_policy(&mut self, policy: Policy) {
        if policy != self.policy {
            self.policy = policy;
            // A new pool may have come with offerings of its own.
            self.offerings.outdate();
        }
    }

    pub(crate) fn end_all(&mut self) {
        self.is_ending = true;
        self.listing.outdate();
    }

    /// Takes note of an answer, for the next pass to act on.
    pub(crate) fn hear(&mut self, report: Report, now: Time) {
        match report {
            Report::Offerings(answer) => {
                let correct = |it: Offering| (it.id.clone(), self.lessons.correct(it));
                let answer = answer.map(|all| all.into_iter().map(correct));
                self.offerings.hear(answer.map(Iterator::collect), now);
            }
            Report::Listing(answer) => {
                let answer = answer.map(|all| all.into_iter().map(|it| (it.id.clone(), it)));
                self.listing.hear(answer.map(Iterator::collect), now);
            }
            Report::Launch(request, outcome) => self.launches.hear(request, outcome),
            Report::TerminationFailed(instances, error) => {
                let error = Arc::<str>::from(error);
                self.failed_terminations
                    .extend(instances.into_iter().map(|it| (it, error.clone())));
            }
            Report::Boot(machine, news) => drop(self.boot_news.insert(machine, news)),
            Report::Retirement { instance, is_retired } => {
                self.retirements.insert(instance, is_retired);
            }
        }
    }

    /// Makes one pass. `records` must have been read after every report so far was heard, so that
    /// a machine without a record is truly a stray.
    pub(crate) fn reconcile(
        &mut self,
        records: Arc<Records>,
        observation: Option<&Observation>,
        now: Time,
    ) -> Plan {
        let mut pass = Pass::new(records, observation, now, now + self.timing.listing_interval);
        self.obstacles.expire(now);
        self.settle_launches(&mut pass);
        self.take_boot_news(&mut pass);
        self.mind_controllers(&mut pass);
        self.read_listing(&mut pass);
        self.expire_launches(&mut pass);
        self.greet_agents(&mut pass);
        self.follow_agents(&mut pass);
        self.settle_departures(&mut pass);
        self.mind_money(&mut pass);
        if self.is_ending {
            self.end_every_machine(&mut pass);
        } else {
            self.scale(&mut pass);
        }
        self.open_bills(&mut pass);
        self.ask_to_leave(&mut pass);
        self.terminate(&mut pass);
        self.evict(&mut pass);
        self.report_launches(&mut pass);
        self.obstacles.report(&mut pass);
        self.poll(&mut pass);
        pass.outlook.price_per_hour = self.price_per_hour(&pass);
        pass.outlook.decisions = self.decisions.clone();
        let all_ended = self.is_ending && self.confirms_all_ended(&pass);
        pass.finish(all_ended)
    }

    fn offering_of(&self, instance: &Instance) -> Option<&Offering> {
        self.offerings.value()?.get(instance.offering.as_ref()?)
    }

    /// Whether the instance is from before this leader, which still waits for its agent to return.
    fn is_awaited(&self, instance: &Instance, pass: &mut Pass<'_>) -> bool {
        (instance.id < self.first_own_instance || instance.request.is_none())
            && instance.machine.is_some()
            && !pass.is_due(self.took_over + self.timing.rejoin_grace)
    }

    fn poll(&mut self, pass: &mut Pass<'_>) {
        let timing = &self.timing;
        if !self.is_ending && self.offerings.ask(timing.offerings_interval, timing.retry, pass) {
            pass.step(Step::ReadOfferings);
        }
        // Half the age of the newest doubt: quick while it is fresh, and cheap if it lasts.
        let gap = pass.newest_doubt().map_or(timing.listing_interval, |since| {
            let age = self.listing.answered_at().since(since);
            (age / 2).max(timing.listing_gap).min(timing.listing_interval)
        });
        if self.listing.ask(gap, timing.retry, pass) {
            pass.step(Step::List);
        }
        if let Some(error) = self.listing.error() {
            pass.complain(Concern::Provider, || format!("cannot list the machines: {error}"));
        }
        if let Some(error) = self.offerings.error().filter(|_| !self.is_ending) {
            pass.complain(Concern::Provider, || format!("cannot read the offerings: {error}"));
        }
    }
}
