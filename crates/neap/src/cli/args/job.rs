//! The arguments that describe a job.

use std::{path::PathBuf, time::Duration};

use clap::Args;
use neap_data::Format;
use neap_protocol::WorkerRange;
use neap_types::{Money, Resources};

use super::{parse_money, parse_range};

#[derive(Debug, Args)]
pub(in crate::cli) struct MapArgs {
    /// Parquet files, folders or globs
    #[arg(required = true, value_name = "INPUT")]
    pub(in crate::cli) inputs: Vec<String>,
    /// The folder to publish to
    #[arg(long, value_name = "URL")]
    pub(in crate::cli) out: String,
    /// How the command reads and answers: arrow (the IPC stream format), csv or jsonl
    #[arg(long, default_value = "arrow")]
    pub(in crate::cli) format: Format,
    /// How many tasks to cut the input into [default: by its size and the workers]
    #[arg(long, value_name = "N")]
    pub(in crate::cli) shards: Option<u32>,
    /// Rows in each batch that the command gets [default: 8192]
    #[arg(long, value_name = "N")]
    pub(in crate::cli) batch_size: Option<usize>,
    /// Read only these columns
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub(in crate::cli) columns: Vec<String>,
    #[command(flatten)]
    pub(in crate::cli) job: JobArgs,
    /// The program and its arguments, never passed through a shell
    #[arg(last = true, required = true)]
    pub(in crate::cli) command: Vec<String>,
}

#[derive(Debug, Args)]
pub(in crate::cli) struct RunArgs {
    /// A job file
    #[arg(value_name = "JOB.toml", required_unless_present = "command", conflicts_with_all = ["count", "out", "command"])]
    pub(in crate::cli) file: Option<PathBuf>,
    /// How many tasks to run; each sees its number in $NEAP_INDEX [default: 1]
    #[arg(long, value_name = "N")]
    pub(in crate::cli) count: Option<u32>,
    /// Publish the files that tasks leave in $NEAP_OUTPUT to this folder
    #[arg(long, value_name = "URL")]
    pub(in crate::cli) out: Option<String>,
    #[command(flatten)]
    pub(in crate::cli) job: JobArgs,
    /// The program and its arguments, never passed through a shell
    #[arg(last = true)]
    pub(in crate::cli) command: Vec<String>,
}

/// What `map` and `run` share. With a job file these take the place of its keys.
#[derive(Debug, Args)]
pub(in crate::cli) struct JobArgs {
    /// The fewest and the most workers of the local pool [default: the cluster file's, or 0..CORES]
    #[arg(long, value_name = "MIN..MAX", value_parser = parse_range)]
    pub(in crate::cli) workers: Option<WorkerRange>,
    /// The most that its machines may cost in all, in the currency of the cluster file's prices
    #[arg(long, value_name = "N", value_parser = parse_money, allow_negative_numbers = true)]
    pub(in crate::cli) budget: Option<Money>,
    /// What to call the job [default: its program]
    #[arg(long)]
    pub(in crate::cli) name: Option<String>,
    /// What each task needs, as in cpu=0.5,memory=1GiB [default: cpu=1]
    #[arg(long)]
    pub(in crate::cli) resources: Option<Resources>,
    /// How often a failed task is tried again [default: 3]
    #[arg(long, value_name = "N")]
    pub(in crate::cli) retries: Option<u32>,
    /// How long one attempt may run, as in 90s or 20m
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    pub(in crate::cli) timeout: Option<Duration>,
    /// Start afresh, removing the files that Neap wrote to the output before
    #[arg(long)]
    pub(in crate::cli) overwrite: bool,
}

#[derive(Debug, Args)]
pub(in crate::cli) struct PlanArgs {
    /// A job file
    #[arg(value_name = "JOB.toml")]
    pub(in crate::cli) file: PathBuf,
    #[command(flatten)]
    pub(in crate::cli) job: JobArgs,
}
