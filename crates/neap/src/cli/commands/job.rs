//! `neap map` and `neap run`.

use std::{
    env,
    time::{Duration, Instant},
};

use neap_fleet::instances::InstanceManager;
use neap_protocol::{AttachRequest, Environment, Given, PROTOCOL, WorkerRange};
use neap_scheduler::{JobId, JobKey, JobState};
use neap_types::{Clock, Money};
use tokio::time::timeout;

use crate::{
    cli::{
        args::{Global, MapArgs, RunArgs},
        attach::{Ending, see_through},
        delegation::Delegation,
        display::{Progress, Resume, print_json, summarize},
        job_flags,
        programs::check_job,
    },
    cluster::Cluster,
    error::{Error, Exit},
    given_job::GivenJob,
    random,
    state::{Place, State},
};

/// For the last look at a state, which may be down when the user interrupts.
const LAST_LOOK: Duration = Duration::from_secs(5);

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
    let cluster = global.cluster()?;
    check_job(global, &job, &cluster, !matches!(global.place(), Place::Folder(_)))?;
    let state = global.open(&cluster).await?;
    let cluster = cluster.connect(&state).await?;
    job.ship(&state).await?;
    if let Some(delegation) = Delegation::of(&state, &cluster) {
        return delegation.run(global, &job.spec).await.map_err(|error| job.explain(error));
    }
    let ending = attend(global, &state, cluster, Given::Job(job.spec.clone()), workers).await;
    ending.map_err(|error| job.explain(error))
}

/// Has the job run for as long as this command does, and says how it ended.
pub(super) async fn attend(
    global: &Global,
    state: &State,
    cluster: Cluster,
    given: Given,
    workers: Option<WorkerRange>,
) -> Result<Exit, Error> {
    let (started, cluster) = (Instant::now(), cluster.with_pool_for(workers));
    let request = AttachRequest {
        protocol: PROTOCOL,
        key: JobKey::random(random()),
        given,
        standing: false,
        environment: Environment(env::vars_os().collect()),
        workers,
    };

    let mut progress = Progress::new();
    workers.and(cluster.workers_note()).inspect(|note| progress.note(note));
    let ending = see_through(state, &cluster, &global.port()?, &request, &mut progress).await;
    drop(progress);
    let Ending { last, interrupted } = ending?;
    let mut status = last.status;
    if let Some(backend) = &state.backend
        && status.state == JobState::Running
        && !last.settled
    {
        // The controller went before it could confirm the stop.
        match timeout(LAST_LOOK, backend.ledger()).await {
            Ok(stored) => {
                let (stored, now) = (stored?, Clock::system().now());
                status = stored.find(&status.job).map_or(status, |job| job.stored_status(now));
            }
            // No command runs a job whose state is down.
            Err(_) if !status.standing => status.state = JobState::Paused,
            Err(_) => {}
        }
    }
    if cluster.has_prices() || status.spent > Money::ZERO {
        // Machines cost money until they have ended, which is after the job's last update.
        status.spent = recorded_spend(state, &status.job).await.unwrap_or(status.spent);
    }
    summarize(&status, started.elapsed(), &global.place(), Resume::SameCommand);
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
    let records = InstanceManager::inspect(&*state.backend.as_ref()?.storage);
    let records = timeout(LAST_LOOK, records).await.ok()?.ok()?;
    Some(records.spent(&job.parse::<JobId>().ok()?.account(), Clock::system().now()))
}
