//! `neap map` and `neap run`.

use std::{env, path::Path, time::Instant};

use neap_fleet::instances::InstanceManager;
use neap_protocol::{AttachRequest, Environment, Given, PROTOCOL, WorkerRange};
use neap_scheduler::{JobId, JobKey, JobSpec, JobState, SpecError};
use neap_types::{Clock, Money};
use neap_worker::slot::find_program;

use crate::cli::{
    Error, Exit,
    args::{Global, MapArgs, RunArgs},
    attach::{Ending, see_through},
    cluster::Cluster,
    display::{Progress, print_json, summarize},
    given_job::GivenJob,
    job_flags, random,
    state::State,
};

pub(in crate::cli) async fn map(global: &Global, args: MapArgs) -> Result<Exit, Error> {
    carry_out(global, job_flags::map_job(global, &args)?, args.job.workers).await
}

pub(in crate::cli) async fn run(global: &Global, args: RunArgs) -> Result<Exit, Error> {
    carry_out(global, job_flags::run_job(global, &args)?, args.job.workers).await
}

async fn carry_out(
    global: &Global,
    job: GivenJob,
    workers: Option<WorkerRange>,
) -> Result<Exit, Error> {
    let started = Instant::now();
    let cluster = Cluster::load(global)?;
    check_programs(&job.spec).map_err(|error| job.locate(error))?;
    let state = State::open(&global.state)?;
    job.ship(&state.folder)?;
    let environment = Environment(env::vars_os().collect());
    let request = AttachRequest {
        protocol: PROTOCOL,
        key: JobKey::random(random()),
        given: Given::Job(job.spec.clone()),
        standing: false,
        environment,
        workers,
    };

    let mut progress = Progress::new();
    workers.and(cluster.workers_note()).inspect(|note| progress.note(note));
    let ending = see_through(&state, &cluster, &request, &mut progress).await;
    drop(progress);
    let Ending { last, interrupted } = ending.map_err(|error| job.explain(error))?;
    let mut status = last.status;
    if status.state == JobState::Running && !last.settled {
        // The controller went before it could confirm the stop.
        let stored = state.ledger().await?;
        status =
            stored.find(&status.job).map_or(status, |job| job.stored_status(Clock::system().now()));
    }
    if cluster.has_prices() || status.spent > Money::ZERO {
        // Machines cost money until they have ended, which is after the job's last update.
        status.spent = recorded_spend(&state, &status.job).await.unwrap_or(status.spent);
    }
    summarize(&status, started.elapsed(), &global.state);
    if global.json {
        print_json(&status)?;
    }
    Ok(match status.state {
        JobState::Succeeded => Exit::Success,
        _ if interrupted => Exit::Interrupted,
        _ => Exit::Failed,
    })
}

/// None if the records cannot be read, which is no reason to fail a job that has ended.
async fn recorded_spend(state: &State, job: &str) -> Option<Money> {
    let records = InstanceManager::inspect(&*state.storage).await.ok()?;
    Some(records.spent(&job.parse::<JobId>().ok()?.account(), Clock::system().now()))
}

/// A program that a later stage gives by its path may be made by an earlier one.
fn check_programs(spec: &JobSpec) -> Result<(), SpecError> {
    for (position, stage) in spec.stages.iter().enumerate() {
        let search_path = stage.env.get("PATH").map(Into::into).or_else(|| env::var_os("PATH"));
        let Some([program, ..]) = stage.action.command() else { continue };
        if stage.after.is_empty() || !program.contains('/') {
            find_program(program, search_path.as_ref(), Path::new(&spec.folder))
                .map_err(|why| SpecError::in_stage(position, "command", why))?;
        }
    }
    Ok(())
}
