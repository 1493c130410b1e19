//! `neap status`.

use std::{io::Write, time::Duration};

use indicatif::HumanCount;
use neap_protocol::Locator;
use neap_scheduler::{Job, JobStatus, RowCounts, TaskCounts};
use tokio::time::timeout;

use super::no_such_job;
use crate::cli::{
    Error, Exit,
    args::Global,
    display::{failures, length_of_time, print, print_json, table},
    state::State,
};

/// After this the stored state answers for a controller that is suspended.
const CONTROLLER_TIMEOUT: Duration = Duration::from_secs(2);

pub(in crate::cli) async fn status(global: &Global, job: Option<String>) -> Result<Exit, Error> {
    let statuses = match State::open_existing(&global.state)? {
        Some(state) => fetch(&state, &job).await?,
        None => Vec::new(),
    };
    match (job, statuses.first()) {
        (Some(job), None) => Err(no_such_job(global, &job)),
        (Some(_), Some(status)) if global.json => print_json(status),
        (Some(_), Some(status)) => print(|out| show_job(out, status)),
        (None, _) if global.json => print_json(&serde_json::json!({ "jobs": statuses })),
        (None, None) => print(|out| writeln!(out, "no jobs in {}", global.state.display())),
        (None, Some(_)) => print(|out| list_jobs(out, &statuses)),
    }
}

async fn fetch(state: &State, job: &Option<String>) -> Result<Vec<JobStatus>, Error> {
    let ask_leader = async {
        let api = state.discovery(&state.credentials.client).locate().await.ok()??;
        api.status(job.clone()).await.ok()
    };
    if let Ok(Some(statuses)) = timeout(CONTROLLER_TIMEOUT, ask_leader).await {
        return Ok(statuses);
    }
    let ledger = state.ledger().await?;
    Ok(match job {
        Some(job) => ledger.find(job).map(Job::stored_status).into_iter().collect(),
        None => ledger.jobs().map(Job::stored_status).collect(),
    })
}

fn tasks(counts: TaskCounts) -> String {
    let mut text = format!("{}/{}", HumanCount(counts.succeeded), HumanCount(counts.total));
    for (count, what) in [(counts.running, "running"), (counts.failed, "failed")] {
        if count > 0 {
            text += &format!(", {} {what}", HumanCount(count));
        }
    }
    text
}

fn rows(counts: RowCounts) -> String {
    if counts.total == 0 { "-".into() } else { HumanCount(counts.written).to_string() }
}

fn submitted(status: &JobStatus) -> String {
    humantime::format_rfc3339_seconds(status.submitted.into()).to_string()
}

fn took(status: &JobStatus) -> Option<String> {
    status.ended.map(|ended| length_of_time(ended.since(status.submitted)))
}

fn list_jobs(out: &mut dyn Write, statuses: &[JobStatus]) -> std::io::Result<()> {
    let lines = statuses.iter().map(|job| {
        let (name, state, took) = (job.name.clone(), job.state.to_string(), took(job));
        [
            job.job.clone(),
            name,
            state,
            tasks(job.tasks),
            rows(job.rows),
            submitted(job),
            took.unwrap_or("-".into()),
        ]
    });
    writeln!(
        out,
        "{}",
        table(["JOB", "NAME", "STATE", "TASKS", "ROWS OUT", "SUBMITTED", "TOOK"], lines)
    )
}

fn show_job(out: &mut dyn Write, status: &JobStatus) -> std::io::Result<()> {
    let took = took(status).map(|took| format!(", took {took}")).unwrap_or_default();
    let JobStatus { job, name, state, .. } = status;
    writeln!(out, "job {job} ({name}): {state}, submitted {}{took}\n", submitted(status))?;
    let lines = status.stages.iter().map(|stage| {
        let output = stage.output.clone().unwrap_or("-".into());
        [stage.name.clone(), stage.state.to_string(), tasks(stage.tasks), rows(stage.rows), output]
    });
    writeln!(out, "{}", table(["STAGE", "STATE", "TASKS", "ROWS OUT", "OUTPUT"], lines))?;
    failures(status).try_for_each(|failure| writeln!(out, "\n{failure}"))
}
