//! Decides whether a request resumes a job, starts a new one or is refused, and claims its outputs.

mod verdict;

use std::{collections::BTreeMap, io, sync::Arc, time::Duration};

use neap_protocol::{AttachRequest, Attached, CallError};
use neap_scheduler::{JobId, JobKey, JobSpec, Plan, StageId};
use neap_types::describe;

use crate::{
    Capacity, Folder, PlanError,
    leader::{Leader, stepped_down},
    output::{Owner, Survey},
};
use verdict::{Case, Verdict, earlier_job};

const PUBLISHER_POLL: Duration = Duration::from_millis(5);

/// Each stage's plan, by position, where its input could be looked at.
type Plans = BTreeMap<usize, Result<Plan, PlanError>>;

/// One stage's output folder.
struct Output {
    position: usize,
    location: String,
    folder: Arc<dyn Folder>,
    survey: Survey,
}

fn unusable(location: &str, error: &io::Error) -> CallError {
    let remedy = "give a folder that you may write to";
    CallError::Refused(format!("cannot use the output {location} ({}): {remedy}", describe(error)))
}

/// The caller must hold the leader's turn to admit. A refusal changes nothing.
pub(crate) async fn admit(
    leader: &Leader,
    request: &AttachRequest,
) -> Result<(JobId, Attached), CallError> {
    let AttachRequest { key, given: neap_protocol::Given::Job(spec), .. } = request else {
        return Err(CallError::Refused("only a job can be given".into()));
    };
    if let Some(job) = leader.read(|core| Some(core.scheduler.ledger().job_with_key(*key)?.id))? {
        return Ok((job, Attached::Resumed));
    }
    let plans = check_and_plan(leader, spec, request).await?;
    let mut outputs = survey(leader, spec).await?;
    let verdict = leader.read(|core| {
        Case { scheduler: &core.scheduler, spec, plans: &plans }.judge(&mut outputs)
    })?;
    let spec = Arc::new(spec.clone());
    match verdict.map_err(CallError::Refused)? {
        Verdict::Resume { job, first_key, attached } => {
            check_finished_stages(leader, job, &outputs).await?;
            let unclaimed = outputs.iter().filter(|output| output.survey.owner.is_none());
            claim(leader, first_key, unclaimed).await?;
            leader.with(|core| core.scheduler.resume(job, *key, spec))?;
            record_plans(leader, job, plans)?;
            Ok((job, attached))
        }
        Verdict::Start { replacing } => {
            cancel(leader, &replacing).await?;
            if !replacing.is_empty() {
                // They may have published more before they stopped.
                outputs = survey(leader, &spec).await?;
                leader.read(|core| outputs.iter_mut().for_each(|it| it.credit(&core.scheduler)))?;
            }
            if outputs.iter().any(|output| output.survey.needs_clearing()) {
                // What a stale leader takes for leftovers may be the work of its successor.
                leader.with(|core| core.scheduler.confirm_lead())?;
                leader.settle().await?;
            }
            // An earlier leader may have got as far as the claim with this very request.
            let state = leader.read(|core| core.scheduler.ledger().id())?;
            let own_claim = state.map(|state| Owner::new(state, *key));
            outputs.retain(|output| output.survey.owner != own_claim);
            for Output { location, folder, survey, .. } in &outputs {
                survey.clear(&**folder).await.map_err(|error| unusable(location, &error))?;
            }
            claim(leader, *key, outputs.iter()).await?;
            let job = leader.with(|core| core.scheduler.submit(leader.now(), *key, spec))?;
            record_plans(leader, job, plans)?;
            Ok((job, Attached::New))
        }
    }
}

/// Plans the stages that are ready from the start, and those that an earlier job has planned, whose
/// input must be compared.
async fn check_and_plan(
    leader: &Leader,
    spec: &JobSpec,
    request: &AttachRequest,
) -> Result<Plans, CallError> {
    let setup = &leader.setup;
    spec.validate().map_err(|error| CallError::Refused(error.message))?;
    let offerings = setup.provider.offerings().await;
    let offerings = offerings.map_err(|error| CallError::Unavailable(describe(&error)))?;
    let pools = leader.read(|core| core.scales.pools())?;
    let capacity = Capacity::new(&pools, &offerings, request.workers);
    let planned: Vec<_> = leader.read(|core| {
        let stages = earlier_job(&core.scheduler, spec).into_iter().flat_map(|job| &job.stages);
        stages.map(|stage| stage.plan.is_some()).collect()
    })?;
    let mut plans = Plans::new();
    for (position, stage) in spec.stages.iter().enumerate() {
        setup.data.check(stage).and_then(|()| capacity.check(stage)).map_err(CallError::Refused)?;
        let is_first = stage.after.is_empty();
        if let Some(source) =
            stage.data().filter(|_| is_first || planned.get(position) == Some(&true))
        {
            match setup.data.plan(source, capacity.slots(&stage.resources)).await {
                Err(PlanError::Refused(reason)) if is_first => {
                    return Err(CallError::Refused(reason));
                }
                plan => plans.insert(position, plan),
            };
        }
        if let Some(Ok(plan)) = plans.get(&position).filter(|_| is_first) {
            let mut outputs = spec.outputs().map(|(_, output)| output);
            outputs
                .try_for_each(|it| setup.data.check_apart(plan, it))
                .map_err(CallError::Refused)?;
        }
    }
    Ok(plans)
}

/// The records of a stage that has succeeded no longer have its tasks, so none of them can run again.
async fn check_finished_stages(
    leader: &Leader,
    job: JobId,
    outputs: &[Output],
) -> Result<(), CallError> {
    for Output { position, location, folder, survey } in outputs {
        let stage = StageId { job, position: *position as u16 };
        if !leader.read(|core| {
            core.scheduler.ledger().stage(stage).is_some_and(|it| it.1.has_succeeded())
        })? {
            continue;
        }
        if let Some(name) =
            survey.first_missing(&**folder).await.map_err(|it| unusable(location, &it))?
        {
            return Err(CallError::Refused(format!(
                "job {job} cannot resume, because {name:?} is gone from the finished output \
                 {location}: put it back, or remove the job's output folders to start afresh"
            )));
        }
    }
    Ok(())
}

async fn survey(leader: &Leader, spec: &JobSpec) -> Result<Vec<Output>, CallError> {
    let mut outputs = Vec::new();
    for (position, location) in spec.outputs() {
        let folder = leader.setup.data.folder(location);
        let survey = Survey::of(&*folder).await.map_err(|error| unusable(location, &error))?;
        outputs.push(Output { position, location: location.to_owned(), folder, survey });
    }
    Ok(outputs)
}

/// Returns once the jobs can publish nothing more.
async fn cancel(leader: &Leader, jobs: &[JobId]) -> Result<(), CallError> {
    leader.with(|core| jobs.iter().for_each(|&job| core.scheduler.cancel(leader.now(), job)))?;
    // This also makes a new state's id durable before any folder names it.
    leader.settle().await?;
    while leader.read(|core| jobs.iter().any(|&job| core.scheduler.is_publishing(job)))? {
        tokio::time::sleep(PUBLISHER_POLL).await;
    }
    Ok(())
}

async fn claim(
    leader: &Leader,
    key: JobKey,
    outputs: impl Iterator<Item = &Output>,
) -> Result<(), CallError> {
    let state = leader.read(|core| core.scheduler.ledger().id())?.ok_or_else(stepped_down)?;
    for Output { location, folder, .. } in outputs {
        let claimed = Owner::new(state, key).claim(&**folder).await;
        if !claimed.map_err(|error| unusable(location, &error))? {
            return Err(CallError::Refused(format!(
                "the output {location} is in use by a job that has just started: choose another folder"
            )));
        }
    }
    Ok(())
}

/// A stage that waits for others is planned when they have succeeded.
fn record_plans(leader: &Leader, job: JobId, plans: Plans) -> Result<(), CallError> {
    leader.with(|core| {
        for (position, plan) in plans {
            let stage = StageId { job, position: position as u16 };
            if core.scheduler.ledger().stage(stage).is_some_and(|(spec, _)| spec.after.is_empty()) {
                core.scheduler.planned(leader.now(), stage, plan.map_err(|it| it.to_string()));
            }
        }
    })
}
