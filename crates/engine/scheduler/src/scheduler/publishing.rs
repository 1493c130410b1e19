//! Getting each stage's winners published, and the stage sealed.
//!
//! Publishing is not journalled. A new leader, or a resumed job, goes over every winner again,
//! which finishes what a crash cut short and finds what has gone missing.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    sync::Arc,
};

use neap_types::Time;

use super::{Effect, Publication, PublishOutcome, Scheduler};
use crate::{Event, Failure, JobId, Product, Stage, StageId, TaskId, ledger::TaskStatus};

/// The leader's work in progress on one stage's output.
#[derive(Debug)]
pub(super) struct Desk {
    check: Check,
    busy: bool,
    unpublished: BTreeSet<u32>,
    /// Which task left each file.
    names: BTreeMap<Arc<str>, u32>,
    schemas: Vec<Arc<str>>,
}

/// No task starts until the folder and the earlier winners have been gone over.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Check {
    Due,
    UnderWay,
    Done,
}

impl Desk {
    fn new(stage: &Stage) -> Self {
        let mut desk = Self {
            check: Check::Due,
            busy: false,
            unpublished: BTreeSet::new(),
            names: BTreeMap::new(),
            schemas: Vec::new(),
        };
        stage.parts.iter().for_each(|(&index, part)| desk.enter(index, &part.product));
        desk
    }

    fn enter(&mut self, index: u32, product: &Product) {
        self.unpublished.insert(index);
        self.names.extend(product.files.iter().map(|file| (file.name.clone(), index)));
        if let Some(schema) = product.schema.as_ref().filter(|it| !self.schemas.contains(it)) {
            self.schemas.push(schema.clone());
        }
    }

    fn next_publication(
        &mut self,
        id: StageId,
        stage: &Stage,
        may_seal: bool,
    ) -> Option<Publication> {
        let seal = may_seal && stage.is_complete();
        if self.busy || !(seal || self.check == Check::Due || !self.unpublished.is_empty()) {
            return None;
        }
        let mut indexes = mem::take(&mut self.unpublished);
        if seal {
            indexes.extend(stage.parts.keys());
            // Rewrites have put some schemas out of use.
            let in_use: BTreeSet<_> =
                stage.parts.values().flat_map(|it| &it.product.schema).collect();
            self.schemas.retain(|schema| in_use.contains(schema));
        }
        // A running rewrite may have been accepted and published by a later leader.
        let is_rewriting = |index: &u32| {
            stage
                .open
                .get(index)
                .is_some_and(|task| matches!(task.status, TaskStatus::Running { .. }))
        };
        let parts = indexes.into_iter().filter(|index| !is_rewriting(index));
        let parts = parts.filter_map(|index| Some((index, stage.parts.get(&index)?.clone())));
        self.busy = true;
        self.check = if self.check == Check::Due { Check::UnderWay } else { self.check };
        Some(Publication { stage: id, parts: parts.collect(), schemas: self.schemas.clone(), seal })
    }
}

impl Scheduler {
    /// Takes in how the stage's publication went.
    pub fn published(&mut self, now: Time, stage: StageId, outcome: PublishOutcome) {
        let Some(desk) = self.desks.get_mut(&stage) else { return };
        desk.busy = false;
        desk.check = if desk.check == Check::UnderWay { Check::Done } else { desk.check };
        match outcome {
            PublishOutcome::Published => {}
            PublishOutcome::Sealed if self.is_unfinished(stage) => {
                self.record(Event::StageSucceeded { stage, at: now });
                self.desks.remove(&stage);
            }
            PublishOutcome::Sealed => {}
            PublishOutcome::Missing(tasks) => self.revoke(stage, tasks),
            PublishOutcome::Differing(schema) => {
                let tasks = self.tasks_whose_schema(stage, |theirs| *theirs != schema);
                self.record(Event::Uniting { stage, schema, tasks });
            }
            PublishOutcome::Conflict(schema, cause) => {
                // Left as winners, they would fail every resume, even with a corrected command.
                let tasks = self.tasks_whose_schema(stage, |theirs| *theirs == schema);
                let cause = format!(
                    "task {}: {cause}. If it is the earlier parts that are wrong, remove the output \
                     folder to start afresh",
                    tasks.first().unwrap_or(&0)
                );
                self.revoke(stage, tasks);
                self.fail_stage(now, stage, Failure::new(cause));
            }
            PublishOutcome::Failed(cause) => self.fail_stage(now, stage, Failure::new(cause)),
        }
    }

    /// Whether any of the job's winners are being published, or are about to be.
    pub fn is_publishing(&self, job: JobId) -> bool {
        self.desks.range(job.stages()).any(|(_, desk)| desk.busy || !desk.unpublished.is_empty())
    }

    /// Notes a winner to be published, unless another task has left a file of the same name.
    pub(super) fn enter_part(&mut self, task: TaskId, product: &Product) -> Result<(), String> {
        let Some(desk) = self.desk(task.stage).filter(|_| !product.files.is_empty()) else {
            return Ok(());
        };
        for file in &product.files {
            if let Some(other) = desk.names.get(&file.name).filter(|&&other| other != task.index) {
                return Err(format!(
                    "it left the file {:?}, and so did task {other}; put $NEAP_INDEX in the name",
                    file.name
                ));
            }
        }
        desk.enter(task.index, product);
        Ok(())
    }

    pub(super) fn is_checked(&self, stage: StageId) -> bool {
        self.desks.get(&stage).is_some_and(|desk| desk.check == Check::Done)
    }

    pub(super) fn recheck_outputs(&mut self, job: JobId) {
        for (&id, desk) in self.desks.iter_mut().filter(|(id, _)| id.job == job) {
            if let Some((_, stage)) = self.ledger.stage(id) {
                *desk = Desk { busy: desk.busy, ..Desk::new(stage) };
            }
        }
    }

    /// Starts the publications that are due. Says whether a stage with no output has succeeded.
    pub(super) fn tend_outputs(&mut self, now: Time) -> bool {
        let planned = self.running_stages().filter(|(_, _, stage)| stage.plan.is_some());
        let planned =
            planned.map(|(id, spec, stage)| (id, spec.output.is_some(), stage.is_complete()));
        let mut any_succeeded = false;
        for (stage, has_output, is_complete) in planned.collect::<Vec<_>>() {
            if has_output {
                self.desk(stage);
            } else if is_complete {
                self.record(Event::StageSucceeded { stage, at: now });
                any_succeeded = true;
            }
        }
        self.desks.retain(|&id, desk| {
            let job = self.ledger.job(id.job).filter(|job| job.cancelled.is_none());
            let Some((_, stage)) = job.and(self.ledger.stage(id)) else { return desk.busy };
            let is_wanted = stage.ended.is_none() && self.active.contains(&id.job);
            self.effects.extend(desk.next_publication(id, stage, is_wanted).map(Effect::Publish));
            is_wanted || desk.busy || stage.running > 0
        });
        any_succeeded
    }

    fn desk(&mut self, id: StageId) -> Option<&mut Desk> {
        let (_, stage) = self.ledger.stage(id)?;
        Some(self.desks.entry(id).or_insert_with(|| Desk::new(stage)))
    }

    fn tasks_whose_schema(&self, stage: StageId, test: impl Fn(&Arc<str>) -> bool) -> Vec<u32> {
        let parts = self.ledger.stage(stage).into_iter().flat_map(|(_, stage)| &stage.parts);
        let chosen = parts.filter(|(_, part)| part.product.schema.as_ref().is_some_and(&test));
        chosen.map(|(&index, _)| index).collect()
    }

    fn revoke(&mut self, stage: StageId, tasks: Vec<u32>) {
        for task in tasks.into_iter().map(|index| stage.task(index)) {
            let Some((_, record)) = self.ledger.stage(stage) else { return };
            let status = record.open.get(&task.index).map(|task| &task.status);
            let is_running = matches!(status, Some(TaskStatus::Running { .. }));
            if let Some(part) = record.parts.get(&task.index).filter(|_| !is_running).cloned() {
                self.record(Event::Revoked { task });
                self.effects.push_back(Effect::Discard(task.attempt(part.attempt), part.product));
            }
        }
        // The names and schemas of the revoked parts are free again.
        if let Some((desk, (_, record))) = self.desks.get_mut(&stage).zip(self.ledger.stage(stage))
        {
            *desk = Desk { check: desk.check, ..Desk::new(record) };
        }
    }
}
