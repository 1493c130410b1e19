//! `neap update`.

use neap_protocol::{Manage, Managed};
use neap_scheduler::JobState;
use neap_types::{Clock, Money};

use super::{no_such_job, unexpected_answer};
use crate::cli::{
    Error, Exit,
    args::Global,
    display::{money, print, print_json, say},
    election::{Authority, ask_or_lead},
    state::State,
};

pub(in crate::cli) async fn update(
    global: &Global,
    job: String,
    budget: Option<Money>,
) -> Result<Exit, Error> {
    let state = State::open_existing(&global.state)?.ok_or_else(|| no_such_job(global, &job))?;
    let status = match ask_or_lead(
        &state,
        Manage::Update { job: job.clone(), changes: vec![neap_scheduler::Change::Budget(budget)] },
    )
    .await?
    {
        Authority::Controller(Managed::Job(status)) => *status,
        Authority::Controller(_) => return Err(unexpected_answer()),
        Authority::Ours(office) => {
            let (stored, now) = (state.stored(), Clock::system().now());
            office
                .briefly(async |term| {
                    stored.update(term, &job, &[neap_scheduler::Change::Budget(budget)], now).await
                })
                .await?
        }
    };
    if budget.is_some_and(|budget| budget <= status.spent) {
        say(format_args!(
            "warning: that is used up already, since a budget includes what is spent"
        ));
    } else if status.state != JobState::Running {
        say(format_args!("the job's own command resumes it"));
    }
    if global.json {
        return print_json(&status);
    }
    let budget =
        budget.map_or("no budget".into(), |it| format!("a budget of {}", money::amount(it)));
    let (job, name, spent) = (&status.job, &status.name, money::amount(status.spent));
    print(|out| writeln!(out, "job {job} ({name}) has {budget}, and has spent about {spent}"))
}
