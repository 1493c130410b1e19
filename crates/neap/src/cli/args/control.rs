//! The arguments of the commands that submit a job, or act on one that the state has.

use std::time::Duration;

use clap::{ArgGroup, Args, builder::NonEmptyStringValueParser};
use neap_protocol::WorkerRange;
use neap_scheduler::{Change, Moment};
use neap_types::Money;

use super::{RunArgs, parse_money, parse_range};
use crate::moment;

#[derive(Debug, Args)]
pub(in crate::cli) struct SubmitArgs {
    /// Submitting again under this name gives the same job, for as long as the state exists
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    pub(in crate::cli) key: Option<String>,
    /// Go on as `neap wait` does
    #[arg(long)]
    pub(in crate::cli) wait: bool,
    #[command(flatten)]
    pub(in crate::cli) run: RunArgs,
}

#[derive(Debug, Args)]
pub(in crate::cli) struct WaitArgs {
    /// A job's number or name
    pub(in crate::cli) job: String,
    /// Exit with 1 after this long, as in 90s or 2h. The job goes on
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    pub(in crate::cli) timeout: Option<Duration>,
}

#[derive(Debug, Args)]
pub(in crate::cli) struct RetryArgs {
    /// A job's number or name
    pub(in crate::cli) job: String,
    /// Under a service, go on as `neap wait` does. Otherwise this command always waits
    #[arg(long)]
    pub(in crate::cli) wait: bool,
    /// With no service: the fewest and the most workers of the local pool
    #[arg(long, value_name = "MIN..MAX", value_parser = parse_range)]
    pub(in crate::cli) workers: Option<WorkerRange>,
}

#[derive(Debug, Args)]
pub(in crate::cli) struct LogsArgs {
    /// A job's number or name
    pub(in crate::cli) job: String,
    /// Go on printing what is logged until the job ends
    #[arg(long, short)]
    pub(in crate::cli) follow: bool,
    /// Only this stage
    #[arg(long, value_name = "NAME")]
    pub(in crate::cli) stage: Option<String>,
    /// Only the task with this index, from 0
    #[arg(long, value_name = "N")]
    pub(in crate::cli) task: Option<u32>,
    /// Only each task's attempt with this number, from 1
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub(in crate::cli) attempt: Option<u32>,
}

#[derive(Debug, Args)]
#[command(group = ArgGroup::new("change").required(true).multiple(true))]
pub(in crate::cli) struct UpdateArgs {
    /// A job's number or name
    pub(in crate::cli) job: String,
    /// The most that its machines may cost in all, what is spent included; or `none`
    #[arg(long, group = "change", value_name = "N", value_parser = parse_budget, allow_negative_numbers = true)]
    budget: Option<OrNone<Money>>,
    /// When it should be done: so long from now, as in 2h, or a date and time; or `none`
    #[arg(long, group = "change", value_name = "TIME", value_parser = parse_deadline)]
    deadline: Option<OrNone<Moment>>,
    /// A job with a higher one goes first. Running tasks are left alone
    #[arg(long, group = "change", value_name = "N", allow_negative_numbers = true)]
    priority: Option<i32>,
}

/// A new value, or the word to have none.
#[derive(Clone, Copy, Debug)]
struct OrNone<T>(Option<T>);

impl UpdateArgs {
    pub(in crate::cli) fn changes(&self) -> Vec<Change> {
        let budget = self.budget.map(|it| Change::Budget(it.0));
        let deadline = self.deadline.map(|it| Change::Deadline(it.0));
        [budget, deadline, self.priority.map(Change::Priority)].into_iter().flatten().collect()
    }
}

fn parse_budget(text: &str) -> Result<OrNone<Money>, String> {
    (text != "none").then(|| parse_money(text)).transpose().map(OrNone)
}

fn parse_deadline(text: &str) -> Result<OrNone<Moment>, String> {
    (text != "none").then(|| moment::parse(text)).transpose().map(OrNone)
}
