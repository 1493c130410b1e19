//! Workers joining, returning, falling silent and leaving.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use neap_types::{AgentId, MachineId, Resources, Time};

use super::{Order, Scheduler};
use crate::{AttemptId, Event, Member, StageId, ledger::TaskStatus};

/// The fleet says it within milliseconds, unless it is in trouble.
const MIX_PATIENCE: Duration = Duration::from_secs(2);

/// What the leader alone knows of a member.
#[derive(Debug)]
pub(super) struct Worker {
    pub(super) machine: Option<MachineId>,
    pub(super) total: Resources,
    pub(super) free: Resources,
    attempts: BTreeMap<AttemptId, Holding>,
    /// Refused attempts that it has yet to stop. They use an unknown share of it.
    strays: BTreeSet<AttemptId>,
    /// How many tasks of each size its machine was bought for, once that has been said.
    mix: Option<Vec<(Resources, u64)>>,
    joined: Time,
    connected: bool,
    interrupted: bool,
    draining: bool,
    retired: bool,
    heard: Time,
}

#[derive(Debug)]
struct Holding {
    /// Kept here because resuming may change the stage's request.
    resources: Resources,
    since: Time,
    rows_read: u64,
    stopping: bool,
}

/// A worker that is not retired, as the fleet sees it.
#[derive(Clone, Copy, Debug)]
pub struct WorkerView<'a> {
    /// Names this life of the process.
    pub agent: &'a AgentId,
    /// Its machine and what it offers.
    pub member: &'a Member,
    /// What no task is using.
    pub free: &'a Resources,
    /// Whether it has any attempt.
    pub busy: bool,
    /// Whether it is in touch.
    pub connected: bool,
    /// Whether its machine is about to be taken back.
    pub interrupted: bool,
}

/// An attempt on a worker.
#[derive(Clone, Copy, Debug)]
pub struct Running<'a> {
    /// Whose it is.
    pub stage: StageId,
    /// What it uses.
    pub resources: &'a Resources,
    /// When it started.
    pub since: Time,
    /// How long the stage's tasks have taken on average.
    pub duration: Option<Duration>,
}

impl Worker {
    fn expected(member: &Member, now: Time) -> Self {
        Self {
            machine: member.machine.clone(),
            mix: None,
            joined: now,
            interrupted: false,
            total: member.resources.clone(),
            free: member.resources.clone(),
            attempts: BTreeMap::new(),
            strays: BTreeSet::new(),
            connected: false,
            draining: false,
            retired: member.retired,
            heard: now,
        }
    }

    pub(super) fn takes_work(&self) -> bool {
        self.connected && !self.draining && !self.retired && self.strays.is_empty()
    }

    pub(super) fn is_busy(&self) -> bool {
        !self.attempts.is_empty()
    }

    pub(super) fn attempts(&self) -> impl Iterator<Item = AttemptId> {
        self.attempts.keys().copied()
    }

    /// Whether it has just come from a launch, and has yet to hear what it was bought for.
    pub(super) fn awaits_mix(&self, now: Time) -> bool {
        self.machine.is_some() && self.mix.is_none() && now < self.joined + MIX_PATIENCE
    }

    /// Whether it was bought for more tasks of this size than it has.
    pub(super) fn has_planned_room(&self, need: &Resources) -> bool {
        let planned =
            self.mix.iter().flatten().filter(|(size, _)| size == need).map(|(_, count)| count);
        let held = || self.attempts.values().filter(|it| it.resources == *need).count() as u64;
        let planned: u64 = planned.sum();
        planned > 0 && planned > held()
    }

    pub(super) fn hold(&mut self, attempt: AttemptId, resources: &Resources, since: Time) {
        let holding =
            Holding { resources: resources.clone(), since, rows_read: 0, stopping: false };
        self.attempts.insert(attempt, holding);
        self.free.subtract(resources, 1);
    }

    /// Whether it held the attempt.
    pub(super) fn release(&mut self, attempt: AttemptId) -> bool {
        self.strays.remove(&attempt);
        let Some(holding) = self.attempts.remove(&attempt) else { return false };
        if self.free.iter().count() == self.total.iter().count() {
            self.free.add(&holding.resources, 1);
        } else {
            // A resource ran out, perhaps past zero if a request grew under running attempts.
            self.free.clone_from(&self.total);
            self.attempts.values().for_each(|other| self.free.subtract(&other.resources, 1));
        }
        true
    }

    /// Whether the worker has yet to be told to stop the attempt.
    pub(super) fn begin_stopping(&mut self, attempt: AttemptId) -> bool {
        let holding = self.attempts.get_mut(&attempt).filter(|_| self.connected);
        holding.is_some_and(|holding| !std::mem::replace(&mut holding.stopping, true))
    }
}

impl Scheduler {
    /// Takes in a worker that has connected, for the first time or again. `held` is every attempt
    /// that it is running or whose outcome it has not had acknowledged.
    pub fn join(
        &mut self,
        now: Time,
        agent: &AgentId,
        machine: Option<MachineId>,
        resources: Resources,
        held: &BTreeSet<AttemptId>,
    ) {
        let member = Member { machine, resources, retired: false };
        let mut worker = self.workers.remove(agent).unwrap_or_else(|| {
            self.record(Event::Joined { agent: agent.clone(), member: member.clone() });
            Worker::expected(&member, now)
        });
        (worker.connected, worker.heard) = (true, now);
        worker.strays.clear();
        worker.attempts.values_mut().for_each(|holding| holding.stopping = false);

        let undelivered = worker.attempts.keys().filter(|attempt| !held.contains(attempt));
        for attempt in undelivered.copied().collect::<Vec<_>>() {
            worker.release(attempt);
            self.record(Event::Lost { attempt, charged: false });
        }
        for &attempt in held {
            if worker.attempts.contains_key(&attempt) {
                continue;
            }
            match self.adoptable(attempt).filter(|need| !worker.retired && need.fits(&worker.free))
            {
                Some(need) => {
                    worker.hold(attempt, need, now);
                    self.record(Event::Started { attempt, agent: agent.clone(), at: now });
                    let job = attempt.task.stage.job;
                    if !self.is_attached(job) {
                        self.winding_down.entry(job).or_insert(now);
                    }
                }
                None => {
                    worker.strays.insert(attempt);
                    self.order(agent, Order::Stop(attempt));
                }
            }
        }
        if worker.retired {
            self.order(agent, Order::Leave);
        }
        self.workers.insert(agent.clone(), worker);
    }

    /// Notes a sign of life, and the input rows that running attempts have been given so far. False
    /// if the worker has been given up and must join again.
    pub fn heard(&mut self, now: Time, agent: &AgentId, rows_read: &[(AttemptId, u64)]) -> bool {
        let Some(worker) = self.workers.get_mut(agent) else { return false };
        worker.heard = now;
        for (attempt, rows) in rows_read {
            worker.attempts.entry(*attempt).and_modify(|holding| holding.rows_read = *rows);
        }
        true
    }

    /// Gives the worker nothing more until it joins again. Its attempts stay its own for now.
    pub fn disconnect(&mut self, agent: &AgentId) {
        self.workers.entry(agent.clone()).and_modify(|worker| worker.connected = false);
    }

    /// Notes that the worker's machine is about to be taken back, through no fault of its tasks. Says
    /// whether that is news.
    pub fn interrupt(&mut self, agent: &AgentId) -> bool {
        self.drain(agent);
        self.workers.get_mut(agent).is_some_and(|it| !std::mem::replace(&mut it.interrupted, true))
    }

    /// Notes how many tasks of each size the worker's machine was bought for.
    pub fn prefer(&mut self, agent: &AgentId, mix: Vec<(Resources, u64)>) {
        self.workers.entry(agent.clone()).and_modify(|worker| worker.mix = Some(mix));
    }

    /// Gives the worker no new tasks, so that it can be retired once it has finished its own.
    pub fn drain(&mut self, agent: &AgentId) {
        self.workers.entry(agent.clone()).and_modify(|worker| worker.draining = true);
    }

    /// Closes the worker to work unless it has some, and says whether it is closed.
    pub fn retire(&mut self, agent: &AgentId) -> bool {
        let Some(worker) = self.workers.get_mut(agent).filter(|it| !it.retired) else {
            return true;
        };
        if worker.is_busy() {
            return false;
        }
        worker.retired = true;
        self.record(Event::Retired { agent: agent.clone() });
        self.order(agent, Order::Leave);
        true
    }

    /// Takes the worker's attempts away and closes it to work.
    pub fn evict(&mut self, now: Time, agent: &AgentId) {
        let Some(worker) = self.workers.get_mut(agent) else { return };
        worker.free.clone_from(&worker.total);
        // One that is still in touch is being ended on purpose.
        let is_blameless = worker.interrupted || worker.connected;
        let attempts = std::mem::take(&mut worker.attempts);
        self.lose_all(now, attempts, is_blameless);
        self.retire(agent);
    }

    /// The workers that are not retired.
    pub fn workers(&self) -> impl Iterator<Item = WorkerView<'_>> {
        self.workers.iter().filter(|(_, worker)| !worker.retired).filter_map(|(agent, worker)| {
            Some(WorkerView {
                agent,
                member: self.ledger.members().get(agent)?,
                free: &worker.free,
                busy: worker.is_busy(),
                connected: worker.connected,
                interrupted: worker.interrupted,
            })
        })
    }

    /// The attempts on one worker.
    pub fn running_on(&self, agent: &AgentId) -> impl Iterator<Item = Running<'_>> {
        let attempts = self.workers.get(agent).into_iter().flat_map(|worker| &worker.attempts);
        attempts.map(|(attempt, holding)| Running {
            stage: attempt.task.stage,
            resources: &holding.resources,
            since: holding.since,
            duration: self.ledger.stage(attempt.task.stage).and_then(|(_, it)| it.mean_duration()),
        })
    }

    /// Gives the last leader's workers time to return, with their attempts.
    pub(super) fn expect_members(&mut self, now: Time) {
        for (agent, member) in self.ledger.members().clone() {
            if member.retired {
                self.record(Event::Left { agent });
            } else {
                self.workers.insert(agent, Worker::expected(&member, now));
            }
        }
        for (id, spec, stage) in self.ledger.jobs().flat_map(|job| job.each_stage()) {
            for (&index, task) in &stage.open {
                if let TaskStatus::Running { agent, since } = &task.status
                    && let Some(worker) = self.workers.get_mut(agent)
                {
                    worker.hold(id.task(index).attempt(task.attempts), &spec.resources, *since);
                }
            }
        }
    }

    pub(super) fn roll_call_interval(&self) -> Duration {
        self.silence / 10
    }

    pub(super) fn give_up_silent_workers(&mut self, now: Time) {
        // A missed roll call means that the leader itself was frozen, and could hear nobody.
        let was_frozen = now.since(self.advanced) > 3 * self.roll_call_interval();
        let mut silent = Vec::new();
        for (agent, worker) in &mut self.workers {
            if was_frozen {
                worker.heard = now;
            } else if now.since(worker.heard) >= self.silence {
                silent.push(agent.clone());
            }
        }
        for agent in silent {
            if let Some(worker) = self.workers.remove(&agent) {
                self.lose_all(now, worker.attempts, worker.interrupted);
            }
            self.record(Event::Left { agent });
        }
    }

    fn lose_all(&mut self, now: Time, attempts: BTreeMap<AttemptId, Holding>, is_blameless: bool) {
        for (attempt, holding) in attempts {
            self.lose_with_worker(now, attempt, !is_blameless && !holding.stopping);
        }
    }

    pub(super) fn rows_in_progress(&self, stage: StageId) -> u64 {
        let Some((_, record)) = self.ledger.stage(stage).filter(|(_, it)| it.running > 0) else {
            return 0;
        };
        let rows = record.open.iter().filter_map(|(&index, task)| {
            let TaskStatus::Running { agent, .. } = &task.status else { return None };
            let attempt = stage.task(index).attempt(task.attempts);
            Some(self.workers.get(agent)?.attempts.get(&attempt)?.rows_read)
        });
        rows.sum()
    }

    /// What a lost attempt needs, if no other has been started since.
    fn adoptable(&self, attempt: AttemptId) -> Option<&Resources> {
        let (spec, stage) = self.ledger.stage(attempt.task.stage)?;
        let task = stage.open.get(&attempt.task.index)?;
        let is_last = task.attempts == attempt.number
            && matches!(task.status, TaskStatus::Queued { adoptable: true, .. });
        (is_last && self.is_unfinished(attempt.task.stage)).then_some(&spec.resources)
    }
}
