//! What a job would ask of the fleet if it were given now. The main type is [`ReadyWork`].

use std::path::Path;

use neap_controller::{Capacity, DataPlane, Files, PlanError};
use neap_data::Bucket;
use neap_scheduler::{Job, JobSpec, JobStatus, Source, SpecError, StageSpec, StageState};
use neap_types::{Clock, Money};

use crate::{error::Error, state::State};

pub(super) struct ReadyWork<'a> {
    /// Each stage that could start, with its uncommitted tasks.
    pub(super) ready: Vec<(&'a StageSpec, u64)>,
    /// The stages that wait for those.
    pub(super) later: Vec<&'a StageSpec>,
    /// What is left of the budget.
    pub(super) remaining: Option<Money>,
    /// The unfinished job that it would resume.
    pub(super) resumes: Option<String>,
}

impl<'a> ReadyWork<'a> {
    pub(super) async fn of(
        spec: &'a JobSpec,
        state: Option<&State>,
        capacity: &Capacity,
    ) -> Result<Self, Error> {
        let earlier = match state {
            Some(state) => earlier_job(spec, state).await?,
            None => None,
        };
        let mut work = Self {
            ready: Vec::new(),
            later: Vec::new(),
            remaining: match &earlier {
                Some(job) => job.budget.map(|budget| budget.saturating_sub(job.spent)),
                None => spec.budget,
            },
            resumes: earlier.as_ref().map(|job| job.job.clone()),
        };
        let before = earlier.iter().flat_map(|job| &job.stages);
        let is_done = |name: &String| {
            before.clone().any(|stage| stage.name == *name && stage.state == StageState::Succeeded)
        };
        for (position, stage) in spec.stages.iter().enumerate().filter(|it| !is_done(&it.1.name)) {
            Files.check(stage).map_err(|why| SpecError::in_stage(position, "output", why))?;
            if !stage.after.iter().all(is_done) {
                work.later.push(stage);
                continue;
            }
            let count = match before.clone().find(|it| it.name == stage.name && it.tasks.total > 0)
            {
                Some(before) => before.tasks.total.saturating_sub(before.tasks.succeeded),
                None => tasks(position, stage, capacity).await?,
            };
            work.ready.push((stage, count));
        }
        Ok(work)
    }
}

/// An input is cut as the controller would cut it.
async fn tasks(position: usize, stage: &StageSpec, capacity: &Capacity) -> Result<u64, Error> {
    match &stage.source {
        Source::Count(count) => Ok((*count).into()),
        Source::Data(source) => match Files.plan(source, capacity.slots(&stage.resources)).await {
            Ok(plan) => Ok(plan.tasks.into()),
            Err(PlanError::Refused(reason)) => {
                Err(SpecError::in_stage(position, "input", reason).into())
            }
            Err(PlanError::Unreadable(reason) | PlanError::Unreachable(reason)) => {
                Err(Error::failure(reason))
            }
        },
    }
}

/// The job that `spec` would resume, with the budget that it would then have.
async fn earlier_job(spec: &JobSpec, state: &State) -> Result<Option<JobStatus>, Error> {
    let Some(backend) = &state.backend else { return Ok(None) };
    let ledger = backend.ledger().await?;
    let is_same = |job: &&Job| job.is_resumable() && job.spec.difference(spec).is_none();
    let has_outputs =
        spec.outputs().all(|(_, output)| Bucket::is_url(output) || Path::new(output).exists());
    let goes_on = |job: &&Job| has_outputs && (!spec.overwrite || job.spec.overwrite);
    let Some(job) = ledger.jobs().rev().find(is_same).filter(goes_on) else { return Ok(None) };
    let budget = if spec.budget == job.spec.budget { job.budget } else { spec.budget };
    let statuses = backend.stored().statuses([job], Clock::system().now()).await;
    Ok(statuses.map_err(Error::failed)?.pop().map(|status| JobStatus { budget, ..status }))
}
