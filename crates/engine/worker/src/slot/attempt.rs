//! One attempt, from its scratch folder to its staged files.

use std::{
    fs::File,
    io,
    os::fd::OwnedFd,
    path::Path,
    process::Stdio,
    sync::{Arc, atomic::AtomicU64},
    time::Duration,
};

use neap_data::{Answer, encode_schema};
use neap_protocol::{StageInput, layout};
use neap_scheduler::{AttemptId, Failure, Opaque, Outcome, Product};
use neap_types::describe;
use tokio::{net::unix::pipe::Receiver, time::timeout};

use super::{
    command::{Launcher, Process, Streams, describe_exit},
    log::Log,
    pipes::{Flow, Pipes},
    rewrite::rewrite,
    staging::{self, Left},
};
use crate::{Work, scratch::Scratch};

/// A bad answer is often the first sign of a crash, whose exit status and log say more.
const BAD_ANSWER_GRACE: Duration = Duration::from_secs(1);
/// Only a process outside the task's tree can hold its log open for longer.
const LOG_GRACE: Duration = Duration::from_secs(1);

pub(super) struct Attempt<'a> {
    pub(super) id: AttemptId,
    pub(super) launcher: &'a Launcher,
    pub(super) rows_read: Arc<AtomicU64>,
}

/// What an attempt has left in its scratch folder.
#[derive(Default)]
struct Made {
    files: Vec<Left>,
    rows: u64,
    schema: Option<Arc<str>>,
}

fn set_up_failed(error: io::Error) -> String {
    format!("the worker cannot set the task up: {error}")
}

impl Attempt<'_> {
    pub(super) async fn run(self, work: Work, slot_folder: &Path) -> Outcome {
        let mut log = Log::new(&self.launcher.context.artifacts, self.id);
        let result = self.produce(work, slot_folder, &mut log).await;
        let log_tail = log.close(result.as_ref().err().map(String::as_str));
        result.map_or_else(|cause| Outcome::Failed(Failure { cause, log_tail }), Outcome::Succeeded)
    }

    async fn produce(
        &self,
        work: Work,
        slot_folder: &Path,
        log: &mut Log,
    ) -> Result<Option<Product>, String> {
        let context = &*self.launcher.context;
        let (job, position, index, number) = self.id.into();
        let scratch =
            Scratch::create(slot_folder.join(format!("{job}-{position}-{index}-{number}")))
                .map_err(set_up_failed)?;
        let made = match (work, &context.input) {
            (Work::Shard(shard), Some(input)) => {
                self.map(input, &shard, scratch.path(), log).await?
            }
            (Work::Rewrite(schema), Some(input)) => {
                self.rewrite(input, schema, scratch.path()).await?
            }
            (Work::Plain, None) => self.run_plain(scratch.path(), log).await?,
            _ => return Err("the order does not match its stage".into()),
        };
        let Some(output) = &context.output else { return Ok(None) };
        let files = staging::stage(context, Path::new(output), self.id, &made.files)?;
        Ok(Some(Product { term: context.term, files, rows: made.rows, schema: made.schema }))
    }

    async fn run_plain(&self, scratch: &Path, log: &mut Log) -> Result<Made, String> {
        let (log_pipe, error) = log_pipe()?;
        let output = error.try_clone().map_err(set_up_failed)?.into();
        let streams = Streams { input: Stdio::null(), output, error: error.into() };
        let process = self.launcher.spawn(self.id, Some(scratch), streams)?;
        self.supervise(process, log, log_pipe, exit_of).await?;
        let files = self.launcher.context.output.as_ref().map(|_| staging::collect(scratch));
        Ok(Made { files: files.transpose()?.unwrap_or_default(), ..Made::default() })
    }

    async fn map(
        &self,
        input: &StageInput,
        shard: &Opaque,
        scratch: &Path,
        log: &mut Log,
    ) -> Result<Made, String> {
        let (left, part) = self.create_part(input, scratch)?;
        let (threads, rows_read) = (self.launcher.threads(), self.rows_read.clone());
        let flow = Flow { input, shard, threads, rows_read, spool: scratch.to_owned(), part };
        let (pipes, stdin, stdout) = Pipes::open(flow).map_err(|error| describe(&*error))?;
        let (log_pipe, error) = log_pipe()?;
        let streams = Streams { input: stdin.into(), output: stdout.into(), error: error.into() };
        let process = self.launcher.spawn(self.id, None, streams)?;
        let verdict = async |process: &mut Process| answer_of(process, pipes).await;
        let answer = self.supervise(process, log, log_pipe, verdict).await?;
        let schema = Some(encode_schema(&answer.schema).into());
        Ok(Made { files: vec![left], rows: answer.rows, schema })
    }

    async fn rewrite(
        &self,
        input: &StageInput,
        schema: Arc<str>,
        scratch: &Path,
    ) -> Result<Made, String> {
        let (left, copy) = self.create_part(input, scratch)?;
        let output = Path::new(self.launcher.context.output.as_deref().unwrap_or_default());
        let rows = rewrite(output, &left.name, &schema, copy).await.map_err(|error| {
            format!(
                "cannot rewrite {} to the schema of all parts: {}. Remove that file, and its task \
                 runs again",
                left.name,
                describe(&*error)
            )
        })?;
        Ok(Made { files: vec![left], rows, schema: Some(schema) })
    }

    fn create_part(&self, input: &StageInput, scratch: &Path) -> Result<(Left, File), String> {
        let name = layout::part(self.id.task.index, input.shards);
        // The scratch folder may be inside the user's project, where no glob should find this.
        let path = scratch.join("answer.partial");
        let file = File::create(&path).map_err(set_up_failed)?;
        Ok((Left { path, name }, file))
    }

    /// Keeps the log and the time until there is a verdict, and then ends the command's tree.
    async fn supervise<T>(
        &self,
        mut process: Process,
        log: &mut Log,
        mut log_pipe: Receiver,
        verdict: impl AsyncFnOnce(&mut Process) -> Result<T, String>,
    ) -> Result<T, String> {
        let keep_log = async {
            log.follow(&mut log_pipe).await;
            std::future::pending().await
        };
        let limit = self.launcher.context.timeout.unwrap_or(Duration::MAX);
        let result = tokio::select! {
            biased;
            result = timeout(limit, verdict(&mut process)) => result.unwrap_or_else(|_| {
                Err(format!("the command ran past its time-out of {limit:?}"))
            }),
            never = keep_log => never,
        };
        process.end().await;
        let _ = timeout(LOG_GRACE, log.follow(&mut log_pipe)).await;
        result
    }
}

fn log_pipe() -> Result<(Receiver, io::PipeWriter), String> {
    let (reader, writer) = io::pipe().map_err(set_up_failed)?;
    Ok((Receiver::from_owned_fd(OwnedFd::from(reader)).map_err(set_up_failed)?, writer))
}

async fn exit_of(process: &mut Process) -> Result<(), String> {
    match process.wait().await {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => Err(format!("the command {}", describe_exit(status))),
        Err(error) => Err(format!("the command was lost: {error}")),
    }
}

/// When several things go wrong, an unreadable input is the cause before the command's exit status,
/// and that is before its answer.
async fn answer_of(
    process: &mut Process,
    Pipes { fed, mut answered }: Pipes,
) -> Result<Answer, String> {
    const CRASHED: &str = "the worker crashed while streaming the task's data";
    let feeding = async { fed.await.unwrap_or_else(|_| Err(CRASHED.into())) };
    let answering = async {
        let early = tokio::select! {
            biased;
            answer = &mut answered => Some(answer.unwrap_or_else(|_| Err(CRASHED.into()))),
            _ = process.wait() => None,
        };
        match &early {
            Some(Err(_)) => timeout(BAD_ANSWER_GRACE, exit_of(process)).await.unwrap_or(Ok(()))?,
            _ => exit_of(process).await?,
        }
        // A child that the command left behind would keep the pipes open.
        process.end().await;
        match early {
            Some(answer) => answer,
            None => answered.await.unwrap_or_else(|_| Err(CRASHED.into())),
        }
    };
    tokio::try_join!(biased; feeding, answering).map(|((), answer)| answer)
}
