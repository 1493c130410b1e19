//! `neap status`.

use std::{io::Write, path::Path};

use indicatif::HumanCount;
use neap_scheduler::{JobStatus, RowCounts, TaskCounts};
use neap_types::Clock;

use super::no_such_job;
use crate::cli::{
    Error, Exit,
    args::Global,
    display::{failures, length_of_time, money, print, print_json, state_flag, table},
    state::State,
};

pub(in crate::cli) async fn status(global: &Global, job: Option<String>) -> Result<Exit, Error> {
    let statuses = match State::open_existing(&global.state)? {
        Some(state) => fetch(&state, &job).await?,
        None => Vec::new(),
    };
    match (job, statuses.first()) {
        (Some(job), None) => Err(no_such_job(global, &job)),
        (Some(_), Some(status)) if global.json => print_json(status),
        (Some(_), Some(status)) => print(|out| show_job(out, status, &global.state)),
        (None, _) if global.json => print_json(&serde_json::json!({ "jobs": statuses })),
        (None, None) => print(|out| writeln!(out, "no jobs in {}", global.state.display())),
        (None, Some(_)) => print(|out| list_jobs(out, &statuses)),
    }
}

async fn fetch(state: &State, job: &Option<String>) -> Result<Vec<JobStatus>, Error> {
    if let Some(statuses) = state.ask(async |api| api.status(job.clone()).await).await {
        return Ok(statuses);
    }
    let ledger = state.ledger().await?;
    let jobs: Vec<_> = match job {
        Some(job) => ledger.find(job).into_iter().collect(),
        None => ledger.jobs().collect(),
    };
    state.stored().statuses(jobs, Clock::system().now()).await.map_err(Error::failed)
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
    let has_money = statuses.iter().any(|job| money::spend(job).is_some());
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
            money::spend(job).unwrap_or(if has_money { "-" } else { "" }.into()),
        ]
    });
    let spent = if has_money { "SPENT (ESTIMATE)" } else { "" };
    let headings = ["JOB", "NAME", "STATE", "TASKS", "ROWS OUT", "SUBMITTED", "TOOK", spent];
    writeln!(out, "{}", table(headings, lines))
}

fn show_job(out: &mut dyn Write, status: &JobStatus, folder: &Path) -> std::io::Result<()> {
    let took = took(status).map(|took| format!(", took {took}")).unwrap_or_default();
    let JobStatus { job, name, state, .. } = status;
    writeln!(out, "job {job} ({name}): {state}, submitted {}{took}\n", submitted(status))?;
    let lines = status.stages.iter().map(|stage| {
        let output = stage.output.clone().unwrap_or("-".into());
        [stage.name.clone(), stage.state.to_string(), tasks(stage.tasks), rows(stage.rows), output]
    });
    writeln!(out, "{}", table(["STAGE", "STATE", "TASKS", "ROWS OUT", "OUTPUT"], lines))?;
    if let Some(spend) = money::spend(status) {
        writeln!(out, "\nspent: {spend}, {}", money::ESTIMATE)?;
    }
    if status.over_budget {
        writeln!(out, "{}", money::over_budget(status, &state_flag(folder)))?;
    }
    failures(status).try_for_each(|failure| writeln!(out, "\n{failure}"))
}
