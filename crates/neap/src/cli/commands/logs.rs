//! `neap logs`.

use std::{
    collections::BTreeMap,
    io::{self, ErrorKind, IsTerminal, Write},
    time::{Duration, Instant},
};

use neap_protocol::Environment;
use neap_scheduler::AttemptId;
use serde_json::json;
use tokio::time::sleep;

use super::open_for;
use crate::{
    cli::{
        args::{Global, LogsArgs},
        display::{printable, say},
        interrupts::Interrupts,
    },
    error::{Error, Exit},
    jobs::{self, LogChoice, LogFile, Logs, Watch},
};

const LOOK_INTERVAL: Duration = Duration::from_millis(100);
/// Each look is then a request, and workers send their logs no more often.
const LOOK_INTERVAL_REMOTE: Duration = Duration::from_secs(2);
/// Looking through very many logs takes at most one part in so many of the time.
const LOOK_SHARE: u32 = 10;

pub(in crate::cli) async fn logs(global: &Global, args: LogsArgs) -> Result<Exit, Error> {
    let state = open_for(global, &args.job).await?;
    let job = jobs::status(&state, &args.job).await?;
    let choice = LogChoice { stage: args.stage, task: args.task, attempt: args.attempt };
    let logs = Logs::of(&state, &job, choice).await?;
    let interval = if state.is_remote() { LOOK_INTERVAL_REMOTE } else { LOOK_INTERVAL };
    let mut printer = Printer { is_terminal: io::stdout().is_terminal(), ..Printer::default() };
    let mut exit = Exit::Success;
    if args.follow {
        let mut interrupts = Interrupts::listen().map_err(Error::failed)?;
        let watch = Watch { state: &state, job: &job.job, secrets: &Environment::default() };
        let keep_printing = async {
            loop {
                let started = Instant::now();
                // One document cannot be printed in pieces, so it waits for the end.
                if !global.json
                    && !printer.print(&logs, &logs.list().await?, Extent::WholeLines).await?
                {
                    return Ok::<_, Error>(());
                }
                sleep(interval.max(started.elapsed() * LOOK_SHARE)).await;
            }
        };
        tokio::select! {
            biased;
            () = interrupts.next() => exit = Exit::Interrupted,
            settled = watch.until_settled(None, |_| {}) => drop(settled?),
            reader_left = keep_printing => return reader_left.map(|()| exit),
        }
    }
    let files = logs.list().await?;
    if global.json {
        print_document(&job.job, &logs, &files).await?;
    } else if job.stages.is_empty() {
        say(format_args!("job {} is old, and its logs have been dropped", job.job));
    } else if files.is_empty() {
        say(format_args!("job {} has logged nothing there", job.job));
    } else {
        printer.print(&logs, &files, Extent::All).await?;
    }
    Ok(exit)
}

/// One log at a time, since together they may be far larger than memory.
async fn print_document(job: &str, logs: &Logs<'_>, files: &[LogFile<'_>]) -> Result<(), Error> {
    emit(format!("{{\n  \"job\": {},\n  \"logs\": [", json!(job)).as_bytes())?;
    for (position, log) in files.iter().enumerate() {
        let bytes = logs.read(log, 0).await?;
        let (task, attempt) = (log.attempt.task.index, log.attempt.number);
        let text = String::from_utf8_lossy(&bytes);
        let entry = json!({ "stage": log.stage, "task": task, "attempt": attempt, "text": text });
        if !emit(format!("{}\n    {entry}", if position == 0 { "" } else { "," }).as_bytes())? {
            break;
        }
    }
    emit(b"\n  ]\n}\n").map(drop)
}

/// Says whether the output still has a reader.
fn emit(bytes: &[u8]) -> Result<bool, Error> {
    let mut out = io::stdout().lock();
    match out.write_all(bytes).and_then(|()| out.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
        written => written.map(|()| true).map_err(Error::failed),
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Extent {
    /// The rest of a line may be on its way, and another task's heading must not come between.
    WholeLines,
    All,
}

/// Prints what logs have gained since it last did, with a heading whenever it turns to another.
#[derive(Default)]
struct Printer {
    is_terminal: bool,
    printed: BTreeMap<AttemptId, u64>,
    current: Option<AttemptId>,
}

impl Printer {
    /// Says whether the output still has a reader.
    async fn print(
        &mut self,
        logs: &Logs<'_>,
        files: &[LogFile<'_>],
        extent: Extent,
    ) -> Result<bool, Error> {
        for log in files {
            let gained =
                logs.read(log, self.printed.get(&log.attempt).copied().unwrap_or(0)).await?;
            let shown = self.show(log, &gained, extent);
            if !shown.is_empty() && !emit(&shown)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn show(&mut self, log: &LogFile<'_>, mut gained: &[u8], extent: Extent) -> Vec<u8> {
        if extent == Extent::WholeLines {
            // A progress bar ends its lines with a carriage return.
            let end = gained.iter().rposition(|byte| matches!(byte, b'\n' | b'\r'));
            gained = &gained[..end.map_or(0, |end| end + 1)];
        }
        *self.printed.entry(log.attempt).or_default() += gained.len() as u64;
        let mut shown = Vec::new();
        let Some(&last) = gained.last() else { return shown };
        if self.current.replace(log.attempt) != Some(log.attempt) {
            let (stage, task, number) =
                (printable(log.stage), log.attempt.task.index, log.attempt.number);
            shown.extend(format!("==> {stage}, task {task}, attempt {number} <==\n").bytes());
        }
        // A pipe gets the bytes as they were written, and a terminal nothing that it would obey.
        match self.is_terminal {
            true => shown.extend(printable(&String::from_utf8_lossy(gained)).bytes()),
            false => shown.extend(gained),
        }
        if last != b'\n' && !(last == b'\r' && self.is_terminal) {
            shown.push(b'\n');
        }
        shown
    }
}
