//! The closing words on a job.

use std::time::Duration;

use console::style;
use indicatif::HumanCount;
use neap_scheduler::{JobState, JobStatus};

use super::{counted, date, length_of_time, money, printable, say};
use crate::state::Place;

/// What the user is told to do to go on with an unfinished job.
#[derive(Clone, Copy)]
pub(in crate::cli) enum Resume {
    SameCommand,
    Retry,
}

pub(in crate::cli) fn summarize(
    status: &JobStatus,
    elapsed: Duration,
    state: &Place,
    resume: Resume,
) {
    let JobStatus { job, name, tasks, rows, .. } = status;
    let (elapsed, total) = (length_of_time(elapsed), counted(tasks.total, "task"));
    let committed = committed(status);
    let (verdict, detail) = match status.state {
        JobState::Succeeded if rows.total + rows.written > 0 => {
            let (read, written) = (counted(rows.read, "row"), HumanCount(rows.written));
            (style("succeeded").green(), format!("{total}, {read} in, {written} out"))
        }
        JobState::Succeeded => (style("succeeded").green(), total),
        JobState::Failed => (style("failed").red(), committed),
        JobState::Cancelled => (style("was cancelled").red(), committed),
        JobState::Paused if status.over_budget => (style("paused over budget").yellow(), committed),
        JobState::Paused => (style("was interrupted").yellow(), committed),
        JobState::Running if status.standing => {
            (style("goes on under the service").yellow(), committed)
        }
        JobState::Running => (style("goes on for another command").yellow(), committed),
    };
    failures(status).for_each(|failure| say(format_args!("error: {failure}")));
    say(format_args!(
        "job {job} ({name}) {} after {elapsed}: {detail}",
        verdict.bold().for_stderr()
    ));
    if let Some(spend) = money::spend(status) {
        say(format_args!("spent: {spend}, {}", money::ESTIMATE));
    }
    if let Some(deadline) = status.deadline.filter(|_| status.late) {
        say(format_args!("warning: it has missed its deadline, {}", date(deadline)));
    }
    let flag = state.flag();
    let resume = match resume {
        Resume::SameCommand => "the same command resumes the job".to_owned(),
        Resume::Retry => format!("`neap retry {job}{flag}` runs what is missing"),
    };
    match status.state {
        JobState::Succeeded => {
            for output in status.stages.iter().flat_map(|stage| &stage.output) {
                say(format_args!("result: {}", printable(output)));
            }
        }
        JobState::Failed => {
            say(format_args!("`neap logs {job}{flag}` shows the logs; {resume}"));
        }
        JobState::Paused if status.over_budget => {
            say(format_args!("{}", money::over_budget(status, &flag)));
        }
        JobState::Paused => say(format_args!("{resume}")),
        JobState::Cancelled => say(format_args!("{}", printable(&status.why))),
        JobState::Running => {}
    }
}

/// As in "4 of 15 tasks committed".
pub(in crate::cli) fn committed(JobStatus { tasks, .. }: &JobStatus) -> String {
    format!("{} of {} committed", HumanCount(tasks.succeeded), counted(tasks.total, "task"))
}

/// Each failed stage's cause, with the end of the log under it.
pub(in crate::cli) fn failures(status: &JobStatus) -> impl Iterator<Item = String> {
    status.stages.iter().filter_map(|stage| {
        let failure = stage.failure.as_ref()?;
        let mut text = printable(&format!("stage `{}` failed: {}", stage.name, failure.cause));
        for line in printable(&failure.log_tail).lines() {
            text += &format!("\n  | {line}");
        }
        Some(text)
    })
}
