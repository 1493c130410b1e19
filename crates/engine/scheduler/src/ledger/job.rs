//! The record of one job.

use std::sync::Arc;

use neap_types::{Money, Time};
use serde::{Deserialize, Serialize};

use super::Stage;
use crate::{JobId, JobKey, JobSpec, StageId, StageSpec, StageState};

/// Enough for every command that may be attached to one job at once.
const KEYS_MAX: usize = 64;

/// The record of one job.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    /// Its number.
    pub id: JobId,
    /// The key that it was first submitted under, by which its output folders know it.
    pub key: JobKey,
    /// What was last asked for.
    pub spec: Arc<JobSpec>,
    /// When it was first submitted.
    pub submitted: Time,
    /// When it was cancelled.
    pub cancelled: Option<Time>,
    /// The spec's, unless it has been updated since.
    pub budget: Option<Money>,
    /// Whether it has stopped because its budget pays for no more.
    pub over_budget: bool,
    /// One for each stage of the spec.
    pub stages: Vec<Stage>,
    /// The latest keys that it was given under.
    pub(super) keys: Vec<JobKey>,
}

impl Job {
    pub(super) fn new(id: JobId, key: JobKey, spec: Arc<JobSpec>, submitted: Time) -> Self {
        let stages = vec![Stage::default(); spec.stages.len()];
        let (budget, over_budget) = (spec.budget, false);
        Self {
            id,
            key,
            spec,
            submitted,
            budget,
            over_budget,
            cancelled: None,
            stages,
            keys: vec![key],
        }
    }

    pub(super) fn resume(&mut self, key: JobKey, spec: Arc<JobSpec>) {
        if self.keys.len() == KEYS_MAX {
            self.keys.remove(0);
        }
        self.keys.push(key);
        // Repeating the old figure must not undo an update.
        let budget = if spec.budget == self.spec.budget { self.budget } else { spec.budget };
        self.set_budget(budget);
        self.spec = spec;
        self.stages.iter_mut().for_each(Stage::resume);
    }

    pub(super) fn set_budget(&mut self, budget: Option<Money>) {
        (self.budget, self.over_budget) = (budget, false);
    }

    /// Each stage: its id, what was asked for, and how far it is.
    pub fn each_stage(&self) -> impl Iterator<Item = (StageId, &StageSpec, &Stage)> {
        let stages = self.spec.stages.iter().zip(&self.stages).zip(0..);
        stages.map(|((spec, stage), position)| (StageId { job: self.id, position }, spec, stage))
    }

    /// Whether every stage has succeeded.
    pub fn has_succeeded(&self) -> bool {
        self.stages.iter().all(Stage::has_succeeded)
    }

    /// Whether giving it again would go on with it.
    pub fn is_resumable(&self) -> bool {
        self.cancelled.is_none() && !self.has_succeeded()
    }

    /// Its tasks that have a winner.
    pub fn committed_tasks(&self) -> u64 {
        self.stages.iter().map(|stage| u64::from(stage.succeeded)).sum()
    }

    pub(crate) fn running_tasks(&self) -> u32 {
        self.stages.iter().map(|stage| stage.running).sum()
    }

    /// Whether the stage is unfinished and all that it waits for have succeeded.
    pub(crate) fn is_ready(&self, position: usize) -> bool {
        self.cancelled.is_none()
            && self.stages[position].ended.is_none()
            && self.spec.predecessors(position).all(|it| self.stages[it].has_succeeded())
    }

    pub(crate) fn stage_states(&self) -> Vec<StageState> {
        let own_state = |(position, stage): (usize, &Stage)| match stage.ended {
            Some(_) if stage.failure.is_some() => StageState::Failed,
            Some(_) => StageState::Succeeded,
            None if self.cancelled.is_some() => StageState::Skipped,
            None if self.is_ready(position) => StageState::Running,
            None => StageState::Waiting,
        };
        let mut states: Vec<_> = self.stages.iter().enumerate().map(own_state).collect();
        let mut doomed: Vec<_> =
            (0..states.len()).filter(|&it| states[it] == StageState::Failed).collect();
        while let Some(position) = doomed.pop() {
            let name = &self.spec.stages[position].name;
            for (other, spec) in self.spec.stages.iter().enumerate() {
                if states[other] == StageState::Waiting && spec.after.contains(name) {
                    states[other] = StageState::Skipped;
                    doomed.push(other);
                }
            }
        }
        states
    }
}
