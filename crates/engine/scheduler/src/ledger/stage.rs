//! The record of one stage. Tasks that have never run, and finished ones with no files, cost nothing.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use neap_types::{AgentId, Time};
use serde::{Deserialize, Serialize};

use crate::{AttemptId, Failure, Plan, Product};

/// How far one stage is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stage {
    /// Its tasks, once it has become ready.
    pub plan: Option<Plan>,
    /// When it succeeded or failed.
    pub ended: Option<Time>,
    /// Why it failed.
    pub failure: Option<Failure>,
    /// The winners that have files, by index, until the stage succeeds.
    pub parts: BTreeMap<u32, Part>,
    /// The schema that parts are being rewritten to. An open task that has a part is such a rewrite.
    pub united: Option<Arc<str>>,
    /// The first task that has never been started. One below it has a winner unless it is open.
    next: u32,
    /// The tasks that have been started and have more to do.
    pub(crate) open: BTreeMap<u32, Task>,
    /// The open tasks that are waiting, by the time from which they may run.
    queue: BTreeSet<(Time, u32)>,
    pub(crate) running: u32,
    pub(crate) succeeded: u32,
    pub(crate) failed: u32,
    pub(crate) rows_read: u64,
    pub(crate) rows_written: u64,
    /// The time that all winners took.
    busy_millis: u64,
}

/// A task's winner.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Part {
    /// The number of the attempt.
    pub attempt: u32,
    /// What it staged.
    pub product: Product,
    /// Whether it is a rewrite, which takes the place of a published file.
    pub replaces: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Task {
    pub(crate) attempts: u32,
    pub(crate) failures: u32,
    pub(crate) losses: u32,
    pub(crate) status: TaskStatus,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum TaskStatus {
    Running {
        agent: AgentId,
        since: Time,
    },
    /// `adoptable` says that the last attempt may still be running somewhere, and may come back.
    Queued {
        from: Time,
        adoptable: bool,
    },
    /// It has no retries left.
    Failed,
}

impl TaskStatus {
    const QUEUED: Self = Self::Queued { from: Time::from_millis(0), adoptable: false };
}

impl Stage {
    /// Whether it has ended well.
    pub fn has_succeeded(&self) -> bool {
        self.ended.is_some() && self.failure.is_none()
    }

    pub(crate) fn tasks(&self) -> u32 {
        self.plan.as_ref().map_or(0, |plan| plan.tasks)
    }

    /// Whether every task has a winner and none is being rewritten.
    pub(crate) fn is_complete(&self) -> bool {
        self.plan.is_some() && self.next == self.tasks() && self.open.is_empty()
    }

    /// The task to start next and its next attempt. Retries go first, so that a doomed stage ends soon.
    pub(crate) fn next_to_start(&self, now: Time) -> Option<(u32, u32)> {
        match self.queue.first() {
            Some(&(from, index)) if from <= now => Some((index, self.open[&index].attempts + 1)),
            _ => (self.next < self.tasks()).then_some((self.next, 1)),
        }
    }

    /// How many tasks could start now.
    pub(crate) fn startable(&self, now: Time) -> u64 {
        u64::from(self.tasks() - self.next) + self.queue.range(..=(now, u32::MAX)).count() as u64
    }

    /// When the next back-off ends.
    pub(crate) fn next_retry(&self, now: Time) -> Option<Time> {
        self.queue.range((now + Duration::from_millis(1), 0)..).next().map(|&(from, _)| from)
    }

    pub(crate) fn mean_duration(&self) -> Option<Duration> {
        self.busy_millis.checked_div(self.succeeded.into()).map(Duration::from_millis)
    }

    /// The number of the task's latest attempt, where that is still known.
    pub(crate) fn latest_attempt(&self, index: u32) -> Option<u32> {
        let open = self.open.get(&index).map(|task| task.attempts);
        open.or(self.parts.get(&index).map(|part| part.attempt))
    }

    pub(super) fn start(&mut self, attempt: AttemptId, agent: AgentId, since: Time) {
        let index = attempt.task.index;
        self.next = self.next.max(index + 1);
        self.open_task(index, attempt.number).attempts = attempt.number;
        self.set_status(index, Some(TaskStatus::Running { agent, since }));
    }

    pub(super) fn accept(&mut self, attempt: AttemptId, product: Option<&Product>, at: Time) {
        let index = attempt.task.index;
        let status = self.set_status(index, None);
        let replaces = self.parts.contains_key(&index);
        if let (false, Some(TaskStatus::Running { since, .. })) = (replaces, status) {
            self.succeeded += 1;
            self.busy_millis += at.since(since).as_millis() as u64;
            self.rows_read += self.shard_rows(index);
            self.rows_written += product.map_or(0, |product| product.rows);
        }
        if let Some(mut product) = product.cloned() {
            // Nearly all parts have one schema of some kilobytes, so neighbours share its text.
            let neighbour = self.parts.range(..index).next_back().or(self.parts.first_key_value());
            if let Some((_, part)) = neighbour.filter(|(_, it)| it.product.schema == product.schema)
            {
                product.schema.clone_from(&part.product.schema);
            }
            self.parts.insert(index, Part { attempt: attempt.number, product, replaces });
        }
    }

    pub(super) fn fail(&mut self, index: u32, retry_at: Option<Time>) {
        let queued = retry_at.map(|from| TaskStatus::Queued { from, adoptable: false });
        self.set_status(index, Some(queued.unwrap_or(TaskStatus::Failed)));
        self.open.entry(index).and_modify(|task| task.failures += 1);
    }

    pub(super) fn lose(&mut self, index: u32, charged: bool) {
        self.set_status(index, Some(TaskStatus::Queued { from: Time::default(), adoptable: true }));
        self.open.entry(index).and_modify(|task| task.losses += u32::from(charged));
    }

    pub(super) fn revoke(&mut self, index: u32) {
        let Some(part) = self.parts.remove(&index) else { return };
        self.succeeded -= 1;
        self.rows_read -= self.shard_rows(index);
        self.rows_written = self.rows_written.saturating_sub(part.product.rows);
        self.open_task(index, part.attempt);
        self.set_status(index, Some(TaskStatus::QUEUED));
    }

    pub(super) fn unite(&mut self, schema: Arc<str>, tasks: &[u32]) {
        self.united = Some(schema);
        for &index in tasks {
            if let Some(attempts) = self.latest_attempt(index) {
                self.open_task(index, attempts);
                self.set_status(index, Some(TaskStatus::QUEUED));
            }
        }
    }

    /// The manifest now holds the detail, so the record shrinks to its counts.
    pub(super) fn succeed(&mut self, at: Time) {
        self.ended = Some(at);
        self.parts.clear();
        self.united = None;
        if let Some(plan) = &mut self.plan {
            plan.schema = None;
            plan.shards = Vec::new();
        }
    }

    pub(super) fn resume(&mut self) {
        if self.failure.take().is_some() {
            self.ended = None;
        }
        let mut held_back = Vec::new();
        for (&index, task) in &mut self.open {
            (task.failures, task.losses) = (0, 0);
            if matches!(
                task.status,
                TaskStatus::Failed | TaskStatus::Queued { adoptable: false, .. }
            ) {
                held_back.push(index);
            }
        }
        for index in held_back {
            self.set_status(index, Some(TaskStatus::QUEUED));
        }
    }

    fn shard_rows(&self, index: u32) -> u64 {
        let shard = self.plan.as_ref().and_then(|plan| plan.shards.get(index as usize));
        shard.map_or(0, |shard| shard.rows)
    }

    fn open_task(&mut self, index: u32, attempts: u32) -> &mut Task {
        let task = Task { attempts, failures: 0, losses: 0, status: TaskStatus::QUEUED };
        self.open.entry(index).or_insert(task)
    }

    /// Moves or closes an open task, keeping the queue and the counts in step. Gives the old status.
    fn set_status(&mut self, index: u32, status: Option<TaskStatus>) -> Option<TaskStatus> {
        let old = self.open.get(&index)?.status.clone();
        match old {
            TaskStatus::Running { .. } => self.running -= 1,
            TaskStatus::Queued { from, .. } => drop(self.queue.remove(&(from, index))),
            TaskStatus::Failed => self.failed -= 1,
        }
        match status {
            Some(TaskStatus::Running { .. }) => self.running += 1,
            Some(TaskStatus::Queued { from, .. }) => drop(self.queue.insert((from, index))),
            Some(TaskStatus::Failed) => self.failed += 1,
            None => drop(self.open.remove(&index)),
        }
        if let Some((task, status)) = self.open.get_mut(&index).zip(status) {
            task.status = status;
        }
        Some(old)
    }
}
