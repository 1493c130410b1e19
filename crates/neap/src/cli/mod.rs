//! The `neap` command, for binaries that embed it. The main type is [`Builder`].

mod action_flags;
mod args;
mod attach;
mod builder;
mod commands;
mod delegation;
mod display;
mod dry_run;
mod embedded;
mod forecast;
mod heap;
mod interrupts;
mod job_flags;
mod loading;
mod local;
mod logging;
mod programs;
mod ready_work;
mod sample;
mod service;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches};

use crate::error::{Error, Exit};
use args::{Cli, Command, DataCommand, FleetCommand};
pub use builder::Builder;

pub use crate::state::{Backends, StateRequest};

fn run(binary: Builder) -> ExitCode {
    let matches = Cli::command().long_version(&*binary.version().leak()).try_get_matches();
    let Cli { mut global, command } =
        matches.and_then(|it| Cli::from_arg_matches(&it)).unwrap_or_else(|it| misused(&it));
    global.binary = binary;
    if global.embedded {
        embedded::begin();
    }
    neap_data::internal::silence_caught_panics();
    logging::begin(global.log_format.as_deref() == Some("json") && !global.embedded);
    // Any other command may lead. These read data on many threads, which must not wait for each other.
    if !matches!(command, Command::Data(_) | Command::Worker(_) | Command::Slot { .. }) {
        heap::keep_compact();
    }

    let result = match command {
        Command::Map(args) => block_on(commands::job::map(&global, args)),
        Command::Run(args) => block_on(commands::job::run(&global, args)),
        Command::Plan(args) => block_on(commands::plan::plan(&global, args)),
        Command::Submit(args) => block_on(commands::submit::submit(&global, args)),
        Command::Wait(args) => block_on(commands::wait::wait(&global, args)),
        Command::Why { job } => block_on(commands::why::why(&global, job)),
        Command::Cancel { job } => block_on(commands::cancel::cancel(&global, job)),
        Command::Retry(args) => block_on(commands::submit::retry(&global, args)),
        Command::Update(args) => block_on(commands::update::update(&global, args)),
        Command::Controller(args) => block_on(commands::controller::controller(&global, args)),
        Command::Token(args) => block_on(commands::token::token(&global, args)),
        Command::Fleet(FleetCommand::List { all }) => {
            block_on(commands::fleet_list::list(&global, all))
        }
        Command::Fleet(FleetCommand::Scale { pool, size }) => {
            block_on(commands::fleet_scale::scale(&global, pool.into(), size))
        }
        Command::Fleet(FleetCommand::Purge { cluster }) => {
            block_on(commands::fleet_purge::purge(&global, cluster.map(Into::into)))
        }
        Command::Fleet(FleetCommand::Check) => block_on(commands::fleet_check::check(&global)),
        Command::Status { job: Some(job), failed: true } => {
            block_on(commands::status::failed(&global, job))
        }
        Command::Status { job, .. } => block_on(commands::status::status(&global, job)),
        Command::Dashboard(args) => block_on(commands::dashboard::dashboard(&global, args)),
        Command::Logs(args) => block_on(commands::logs::logs(&global, args)),
        Command::Data(DataCommand::Info(args)) => block_on(commands::data::info(&global, args)),
        Command::Data(DataCommand::Bench(args)) => block_on(commands::data::bench(&global, args)),
        Command::Data(DataCommand::Cat(args)) => block_on(commands::data::cat(&global, args)),
        Command::Completions { shell } => commands::completions::completions(shell),
        Command::Worker(args) => commands::worker::worker(&global, args),
        Command::Slot { scratch, channel, board } => {
            commands::worker::slot(&global, &scratch, channel, board)
        }
    };
    ExitCode::from(result.unwrap_or_else(|error| display::report(&error, global.json)) as u8)
}

/// Also how the help and the version are printed.
fn misused(error: &clap::Error) -> ! {
    let mut own_words = std::env::args_os().take_while(|word| word != "--");
    if error.use_stderr() && own_words.any(|word| word == "--json") {
        let message = error.to_string();
        let message = message.trim_start_matches("error: ").trim_end();
        let _ = display::print_json(&serde_json::json!({ "error": message }));
    }
    error.exit()
}

/// Spawned tasks get a thread apart from the command's, so a stalled terminal stalls no controller.
fn block_on(command: impl Future<Output = Result<Exit, Error>>) -> Result<Exit, Error> {
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
    let runtime = runtime.map_err(Error::failed)?;
    let result = runtime.block_on(command);
    runtime.shutdown_background();
    result
}
