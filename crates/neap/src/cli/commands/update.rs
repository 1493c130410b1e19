//! `neap update`.

use neap_scheduler::{Change, JobState, JobStatus};

use super::open_for;
use crate::{
    cli::{
        args::{Global, UpdateArgs},
        display::{awaited, date, money, print, print_json, printable, say},
    },
    error::{Error, Exit},
    jobs,
};

pub(in crate::cli) async fn update(global: &Global, args: UpdateArgs) -> Result<Exit, Error> {
    let (state, changes) = (open_for(global, &args.job).await?, args.changes());
    let status = awaited(jobs::update(&state, &args.job, &changes)).await?;
    let JobStatus { job, name, spent, .. } = &status;
    if changes.iter().any(|it| matches!(it, Change::Budget(Some(budget)) if budget <= spent)) {
        say(format_args!(
            "warning: that is used up already, since a budget includes what is spent"
        ));
    } else if status.state != JobState::Running && !(status.standing && status.ended.is_none()) {
        let flag = global.place().flag();
        say(format_args!("the job's own command resumes it, and so does `neap retry {job}{flag}`"));
    }
    if global.json {
        return print_json(&status);
    }
    let changed: Vec<_> = changes.iter().map(|change| describe(change, &status)).collect();
    print(|out| writeln!(out, "job {job} ({}) has {}", printable(name), changed.join("; ")))
}

fn describe(change: &Change, status: &JobStatus) -> String {
    match change {
        Change::Budget(budget) => format!(
            "{}, and has spent about {}",
            budget.map_or("no budget".into(), |it| format!("a budget of {}", money::amount(it))),
            money::amount(status.spent)
        ),
        Change::Deadline(_) => {
            status.deadline.map_or("no deadline".into(), |it| format!("the deadline {}", date(it)))
        }
        Change::Priority(priority) => format!("priority {priority}"),
    }
}
