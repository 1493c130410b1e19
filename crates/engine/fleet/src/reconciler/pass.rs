//! The working state of one pass. The main type is [`Pass`].

use std::{collections::BTreeMap, sync::Arc};

use neap_types::{AccountId, MachineId, Time};

use super::{Outlook, Plan, Step};
use crate::{
    Agent, Observation,
    instances::{Change, Entry, Instance, InstanceId, Records, Status, Update},
    sizing::Allowance,
};

#[allow(clippy::disallowed_types, reason = "it is asked many times a machine, and never walked")]
type Index<K, V> = std::collections::HashMap<K, V>;

/// What a problem is about, the most pressing first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Concern {
    Provider,
    Setup,
    Quota,
    Workload,
    Demand,
    Oddity,
}

/// Each update is applied to a draft of the records, so later stages build on earlier ones.
pub(super) struct Pass<'a> {
    pub(super) now: Time,
    pub(super) observation: Option<&'a Observation>,
    /// Worked out before scaling, for each account that has a budget.
    pub(super) allowances: BTreeMap<AccountId, Allowance>,
    /// Scaling names the accounts that each instance it queues is for, with their weights.
    pub(super) sponsors: BTreeMap<InstanceId, BTreeMap<AccountId, u64>>,
    pub(super) outlook: Outlook,
    draft: Arc<Records>,
    /// The newest record of each machine.
    instances: Index<MachineId, InstanceId>,
    agents: Index<&'a MachineId, &'a Agent>,
    updates: Vec<Update>,
    entries: Vec<Entry>,
    steps: Vec<Step>,
    wake_at: Time,
    newest_doubt: Option<Time>,
    problem: Option<(Concern, String)>,
}

impl<'a> Pass<'a> {
    pub(super) fn new(
        draft: Arc<Records>,
        observation: Option<&'a Observation>,
        now: Time,
        wake_at: Time,
    ) -> Self {
        let instances = draft.instances().filter_map(|it| Some((it.machine.clone()?, it.id)));
        // A restarted agent shares its machine with its former self, and the later entry wins.
        let all = observation.iter().flat_map(|it| &it.agents);
        let agents = all.clone().filter(|it| !it.connected).chain(all.filter(|it| it.connected));
        let mut instance_index = Index::with_capacity(draft.instances().size_hint().0);
        instance_index.extend(instances);
        let mut agent_index = Index::with_capacity(observation.map_or(0, |it| it.agents.len()));
        agent_index.extend(agents.filter_map(|it| Some((it.machine.as_ref()?, it))));
        Self {
            now,
            observation,
            allowances: BTreeMap::new(),
            sponsors: BTreeMap::new(),
            outlook: Outlook::default(),
            instances: instance_index,
            agents: agent_index,
            draft,
            updates: Vec::new(),
            entries: Vec::new(),
            steps: Vec::new(),
            wake_at,
            newest_doubt: None,
            problem: None,
        }
    }

    pub(super) fn records(&self) -> &Records {
        &self.draft
    }

    pub(super) fn select(&self, wanted: impl Fn(Status) -> bool) -> Vec<Arc<Instance>> {
        self.draft.instances().filter(|it| wanted(it.status())).cloned().collect()
    }

    pub(super) fn instance_of(&self, machine: &MachineId) -> Option<&Arc<Instance>> {
        self.draft.get(*self.instances.get(machine)?)
    }

    pub(super) fn agent_on(&self, machine: &MachineId) -> Option<&'a Agent> {
        self.agents.get(machine).copied()
    }

    pub(super) fn agent_of(&self, instance: &Instance) -> Option<&'a Agent> {
        self.agent_on(instance.machine.as_ref()?)
    }

    pub(super) fn insert(&mut self, change: Change, reason: impl Into<Arc<str>>) {
        self.push(Update::insert(self.draft.next_id(), change, reason));
    }

    pub(super) fn update(&mut self, id: InstanceId, change: Change, reason: impl Into<Arc<str>>) {
        self.push(Update::new(id, change, reason));
    }

    /// Takes the shortest way out. A requested instance has none until its launch is settled.
    pub(super) fn end(&mut self, instance: &Instance, reason: &str) {
        let (id, status) = (instance.id, instance.status());
        match instance.machine.clone() {
            None if status == Status::Queued => self.update(id, Change::Terminated, reason),
            Some(machine) if !matches!(status, Status::Terminating | Status::TerminationFailed) => {
                if status == Status::StopRequested {
                    self.update(id, Change::Draining, reason);
                }
                self.update(id, Change::Terminating { machine }, reason);
            }
            _ => {}
        }
    }

    /// An update that cannot apply is left out, so that it does not take the whole batch with it.
    fn push(&mut self, update: Update) {
        if let Err(error) = Arc::make_mut(&mut self.draft).stage(&update, self.now) {
            tracing::error!("cannot record that {}: {error}", update.reason);
            return self.complain(Concern::Oddity, || error.to_string());
        }
        tracing::debug!(instance = %update.instance, change = ?update.change, "{}", update.reason);
        if let Some(machine) = update.change.machine() {
            self.instances.insert(machine.clone(), update.instance);
        }
        self.updates.push(update);
    }

    /// Entries do not show in the draft.
    pub(super) fn enter(&mut self, entry: Entry) {
        self.entries.push(entry);
    }

    pub(super) fn step(&mut self, step: Step) {
        self.steps.push(step);
    }

    /// Whether the deadline has come. If not, there will be a pass when it does.
    pub(super) fn is_due(&mut self, deadline: Time) -> bool {
        if deadline > self.now {
            self.wake_at = self.wake_at.min(deadline);
        }
        deadline <= self.now
    }

    /// Notes that only a listing can explain something, which began at `since`.
    pub(super) fn doubt(&mut self, since: Time) {
        // A time ahead of ours is from another leader's clock, and would stay fresh for too long.
        let since = if since > self.now { Time::default() } else { since };
        self.newest_doubt = self.newest_doubt.max(Some(since));
    }

    pub(super) fn newest_doubt(&self) -> Option<Time> {
        self.newest_doubt
    }

    pub(super) fn complain(&mut self, concern: Concern, sentence: impl FnOnce() -> String) {
        if self.problem.as_ref().is_none_or(|(worst, _)| concern < *worst) {
            self.problem = Some((concern, sentence()));
        }
    }

    pub(super) fn finish(self, all_ended: bool) -> Plan {
        let Self { updates, entries, steps, wake_at, problem, outlook, .. } = self;
        Plan {
            updates,
            entries,
            steps,
            wake_at,
            problem: problem.map(|(_, sentence)| sentence),
            outlook,
            all_ended,
        }
    }
}
