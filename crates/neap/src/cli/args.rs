//! The command line. The comments here are its help text.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    time::Duration,
};

use bytesize::ByteSize;
use clap::{Args, Parser, Subcommand};
use neap_cloud::{MACHINE_DIR_VARIABLE, MACHINE_VARIABLE, RESOURCES_VARIABLE};
use neap_data::Format;
use neap_protocol::WorkerRange;
use neap_types::{Money, Resources};

/// Each local worker is a few processes, so this is already past what one machine bears.
pub(super) const WORKERS_MAX: u32 = 10_000;

/// Elastic batch compute: run a command over a data set, on workers that exist only while there is
/// work, and get each output exactly once.
#[derive(Debug, Parser)]
#[command(name = "neap", version, max_term_width = 100)]
#[command(after_help = "Exit status: 0 success, 1 failed or paused, 2 refused, 130 interrupted.")]
pub(super) struct Cli {
    #[command(flatten)]
    pub(super) global: Global,
    #[command(subcommand)]
    pub(super) command: Command,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Everywhere")]
pub(super) struct Global {
    /// The folder that holds the jobs' state and logs
    #[arg(long, global = true, env = "NEAP_STATE", value_name = "WHERE", default_value = ".neap")]
    pub(super) state: PathBuf,
    /// The cluster file [default: one pool of 1-CPU workers, at most one for each core]
    #[arg(long, global = true, env = "NEAP_CONFIG", value_name = "FILE")]
    config: Option<OsString>,
    /// Print one JSON document on standard output
    #[arg(long, global = true)]
    pub(super) json: bool,
}

impl Global {
    /// An empty name means none, so that `NEAP_CONFIG=` turns it off.
    pub(super) fn config(&self) -> Option<&Path> {
        self.config.as_ref().filter(|name| !name.is_empty()).map(Path::new)
    }
}

#[derive(Debug, Subcommand)]
pub(super) enum Command {
    /// Stream each shard of a data set through a command, and publish the answers as Parquet
    #[command(
        after_help = "Example: neap map flights/ --out late/ --format csv -- awk -F, 'NR == 1 || $6 > 60'"
    )]
    Map(MapArgs),
    /// Run a job file, or a command a number of times
    #[command(
        after_help = "Examples:\n  neap run job.toml\n  neap run --count 8 --out out/ -- sh -c 'date > $NEAP_OUTPUT/$NEAP_INDEX.txt'"
    )]
    Run(RunArgs),
    /// Show the cheapest fleet that holds a job's ready tasks at once. Launches nothing
    #[command(after_help = "Example: neap plan job.toml --config cluster.toml")]
    Plan(PlanArgs),
    /// Change an unfinished job's budget
    Update {
        /// A job's number or name
        job: String,
        /// The most that its machines may cost in all, what is spent included; or `none`
        #[arg(long, value_name = "N", value_parser = parse_new_budget, allow_negative_numbers = true)]
        budget: NewBudget,
    },
    /// Look at the machines, resize a pool, or end them all
    #[command(subcommand)]
    Fleet(FleetCommand),
    /// List the jobs, or show one
    Status {
        /// A job's number or name
        job: Option<String>,
    },
    /// Print what a job's tasks have logged
    Logs(LogsArgs),
    /// Look at a data set
    #[command(subcommand)]
    Data(DataCommand),
    /// Work for the state's controller. `map` and `run` start their own workers
    Worker(WorkerArgs),
    /// Run a worker's attempts
    #[command(hide = true)]
    Slot { scratch: PathBuf },
}

#[derive(Debug, Args)]
pub(super) struct MapArgs {
    /// Parquet files, folders or globs
    #[arg(required = true, value_name = "INPUT")]
    pub(super) inputs: Vec<String>,
    /// The folder to publish to
    #[arg(long, value_name = "URL")]
    pub(super) out: String,
    /// How the command reads and answers: arrow (the IPC stream format), csv or jsonl
    #[arg(long, default_value = "arrow")]
    pub(super) format: Format,
    /// How many tasks to cut the input into [default: by its size and the workers]
    #[arg(long, value_name = "N")]
    pub(super) shards: Option<u32>,
    /// Rows in each batch that the command gets [default: 8192]
    #[arg(long, value_name = "N")]
    pub(super) batch_size: Option<usize>,
    /// Read only these columns
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub(super) columns: Vec<String>,
    #[command(flatten)]
    pub(super) job: JobArgs,
    /// The program and its arguments, never passed through a shell
    #[arg(last = true, required = true)]
    pub(super) command: Vec<String>,
}

#[derive(Debug, Args)]
pub(super) struct RunArgs {
    /// A job file
    #[arg(value_name = "JOB.toml", required_unless_present = "command", conflicts_with_all = ["count", "out", "command"])]
    pub(super) file: Option<PathBuf>,
    /// How many tasks to run; each sees its number in $NEAP_INDEX [default: 1]
    #[arg(long, value_name = "N")]
    pub(super) count: Option<u32>,
    /// Publish the files that tasks leave in $NEAP_OUTPUT to this folder
    #[arg(long, value_name = "URL")]
    pub(super) out: Option<String>,
    #[command(flatten)]
    pub(super) job: JobArgs,
    /// The program and its arguments, never passed through a shell
    #[arg(last = true)]
    pub(super) command: Vec<String>,
}

/// What `map` and `run` share. With a job file these take the place of its keys.
#[derive(Debug, Args)]
pub(super) struct JobArgs {
    /// The fewest and the most workers of the local pool [default: the cluster file's, or 0..CORES]
    #[arg(long, value_name = "MIN..MAX", value_parser = parse_range)]
    pub(super) workers: Option<WorkerRange>,
    /// The most that its machines may cost in all, in the currency of the cluster file's prices
    #[arg(long, value_name = "N", value_parser = parse_money, allow_negative_numbers = true)]
    pub(super) budget: Option<Money>,
    /// What to call the job [default: its program]
    #[arg(long)]
    pub(super) name: Option<String>,
    /// What each task needs, as in cpu=0.5,memory=1GiB [default: cpu=1]
    #[arg(long)]
    pub(super) resources: Option<Resources>,
    /// How often a failed task is tried again [default: 3]
    #[arg(long, value_name = "N")]
    pub(super) retries: Option<u32>,
    /// How long one attempt may run, as in 90s or 20m
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    pub(super) timeout: Option<Duration>,
    /// Start afresh, removing the files that Neap wrote to the output before
    #[arg(long)]
    pub(super) overwrite: bool,
}

#[derive(Debug, Args)]
pub(super) struct PlanArgs {
    /// A job file
    #[arg(value_name = "JOB.toml")]
    pub(super) file: PathBuf,
    #[command(flatten)]
    pub(super) job: JobArgs,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct NewBudget(pub(super) Option<Money>);

#[derive(Debug, Subcommand)]
pub(super) enum FleetCommand {
    /// List the machines and what they cost
    List {
        /// Also list the last machines that have ended
        #[arg(long, short)]
        all: bool,
    },
    /// Give a pool another size, until its min or max changes in the cluster file
    Scale {
        /// The pool's name
        pool: String,
        /// The fewest and the most machines
        #[arg(value_name = "MIN..MAX", value_parser = parse_size)]
        size: WorkerRange,
    },
    /// End all of the cluster's machines at once, even if the state is lost
    Purge,
}

#[derive(Debug, Args)]
pub(super) struct LogsArgs {
    /// A job's number or name
    pub(super) job: String,
    /// Only this stage
    #[arg(long, value_name = "NAME")]
    pub(super) stage: Option<String>,
    /// Only the task with this index
    #[arg(long, value_name = "N")]
    pub(super) task: Option<u32>,
}

#[derive(Debug, Subcommand)]
pub(super) enum DataCommand {
    /// Count the rows and list the columns
    Info {
        /// Parquet files, folders or globs
        #[arg(required = true, value_name = "INPUT")]
        inputs: Vec<String>,
    },
    /// Write the rows to standard output
    Cat(CatArgs),
}

#[derive(Debug, Args)]
pub(super) struct CatArgs {
    /// Parquet files, folders or globs
    #[arg(required = true, value_name = "INPUT")]
    pub(super) inputs: Vec<String>,
    /// arrow (the IPC stream format), csv or jsonl [default: arrow, and text on a terminal]
    #[arg(long)]
    pub(super) format: Option<Format>,
    /// Rows in each batch but the last [default: as they are decoded]
    #[arg(long, value_name = "N")]
    pub(super) batch_size: Option<usize>,
    /// Leave out a last batch that is short
    #[arg(long, requires = "batch_size")]
    pub(super) drop_last: bool,
    /// Read only these columns
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub(super) columns: Vec<String>,
    /// The most memory to read ahead with, as in 256MiB
    #[arg(long, value_name = "SIZE")]
    pub(super) memory: Option<ByteSize>,
}

#[derive(Debug, Args)]
pub(super) struct WorkerArgs {
    /// What it offers, as in cpu=32,memory=64GiB [default: this machine]
    #[arg(long, env = RESOURCES_VARIABLE, hide_env = true)]
    pub(super) resources: Option<Resources>,
    /// Set by the provider that launched it
    #[arg(long, env = MACHINE_VARIABLE, hide = true)]
    pub(super) machine: Option<String>,
    /// Set by the provider that launched it
    #[arg(long, env = MACHINE_DIR_VARIABLE, hide = true)]
    pub(super) machine_dir: Option<PathBuf>,
    /// Set by the controller that launched it
    #[arg(long, hide = true, value_parser = humantime::parse_duration)]
    pub(super) alone_limit: Option<Duration>,
}

fn parse_money(text: &str) -> Result<Money, String> {
    text.parse().ok().and_then(Money::from_units).ok_or_else(|| {
        format!("give a number from 0 to {} with no currency, as in 40 or 2.5", Money::MAX_UNITS)
    })
}

fn parse_new_budget(text: &str) -> Result<NewBudget, String> {
    (text != "none").then(|| parse_money(text)).transpose().map(NewBudget)
}

fn parse_range(text: &str) -> Result<WorkerRange, String> {
    match parse_size(text)? {
        WorkerRange { max: 0, .. } => {
            Err("with no worker nothing would run: allow at least 1".into())
        }
        range => Ok(range),
    }
}

/// Reads `MIN..MAX`, and `MAX` or `..MAX` for a minimum of zero.
fn parse_size(text: &str) -> Result<WorkerRange, String> {
    let (min, max) = text.split_once("..").unwrap_or(("", text));
    let min = if min.is_empty() { Ok(0) } else { min.parse() };
    match (min, max.parse()) {
        (Ok(_), Ok(WORKERS_MAX..)) => Err(format!("the limit is under {WORKERS_MAX} workers")),
        (Ok(min), Ok(max)) if min <= max => Ok(WorkerRange { min, max }),
        (Ok(min), Ok(max)) => Err(format!("the minimum is above the maximum: write {max}..{min}")),
        _ => Err("give two whole numbers, as in 0..8".into()),
    }
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn the_definition_is_consistent() {
        Cli::command().debug_assert();
    }

    #[test]
    fn ranges_are_read_or_refused() {
        for (text, min, max) in [("2..8", 2, 8), ("4", 0, 4), ("..3", 0, 3), ("5..5", 5, 5)] {
            assert_eq!(parse_range(text), Ok(WorkerRange { min, max }));
        }
        for text in ["", "..", "0..0", "8..2", "1..", "a..b", "-1..2", "1...3", "0..99999"] {
            assert!(parse_range(text).is_err(), "{text}");
        }
    }
}
