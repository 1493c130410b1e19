//! `neap logs`.

use std::{
    collections::BTreeMap,
    io::{self, BufWriter, ErrorKind, IsTerminal, Write},
    time::{Duration, Instant},
};

use neap_protocol::Environment;
use neap_scheduler::AttemptId;
use serde::{
    Serialize, Serializer,
    ser::{self, SerializeSeq},
};
use serde_json::json;
use tokio::time::sleep;

use super::open_for;
use crate::{
    cli::{
        args::{Global, LogsArgs},
        display::{print_json, printable, say},
        interrupts::Interrupts,
    },
    error::{Error, Exit},
    jobs::{self, LogChoice, LogFile, Watch, find_logs},
};

const LOOK_INTERVAL: Duration = Duration::from_millis(100);
/// Looking through very many logs takes at most one part in so many of the time.
const LOOK_SHARE: u32 = 10;

pub(in crate::cli) async fn logs(global: &Global, args: LogsArgs) -> Result<Exit, Error> {
    let state = open_for(global, &args.job)?;
    let job = jobs::status(&state, &args.job).await?;
    let choice = LogChoice { stage: args.stage, task: args.task, attempt: args.attempt };
    let find = || find_logs(&state, &job, &choice);
    let mut printer = Printer { is_terminal: io::stdout().is_terminal(), ..Printer::default() };
    let mut exit = Exit::Success;
    if args.follow {
        let mut interrupts = Interrupts::listen().map_err(Error::failed)?;
        let watch = Watch { state: &state, job: &job.job, secrets: &Environment::default() };
        let keep_printing = async {
            loop {
                let (started, logs) = (Instant::now(), find()?);
                // One document cannot be printed in pieces, so it waits for the end.
                if !global.json && !printer.print(&logs, Extent::WholeLines)? {
                    return Ok::<_, Error>(());
                }
                sleep(LOOK_INTERVAL.max(started.elapsed() * LOOK_SHARE)).await;
            }
        };
        tokio::select! {
            biased;
            () = interrupts.next() => exit = Exit::Interrupted,
            settled = watch.until_settled(None, |_| {}) => drop(settled?),
            reader_left = keep_printing => return reader_left.map(|()| exit),
        }
    }
    let logs = find()?;
    if global.json {
        print_json(&Document { job: &job.job, logs: &logs })?;
    } else if job.stages.is_empty() {
        say(format_args!("job {} is old, and its logs have been dropped", job.job));
    } else if logs.is_empty() {
        say(format_args!("job {} has logged nothing there", job.job));
    } else {
        printer.print(&logs, Extent::All)?;
    }
    Ok(exit)
}

#[derive(Serialize)]
struct Document<'a> {
    job: &'a str,
    #[serde(serialize_with = "one_at_a_time")]
    logs: &'a [LogFile<'a>],
}

/// A job's logs together may be far larger than memory.
fn one_at_a_time<S: Serializer>(logs: &[LogFile<'_>], serializer: S) -> Result<S::Ok, S::Error> {
    let mut list = serializer.serialize_seq(Some(logs.len()))?;
    for log in logs {
        let bytes = log.read_from(0).map_err(ser::Error::custom)?;
        let (task, attempt) = (log.attempt.task.index, log.attempt.number);
        let text = String::from_utf8_lossy(&bytes);
        let entry = json!({ "stage": log.stage, "task": task, "attempt": attempt, "text": text });
        list.serialize_element(&entry)?;
    }
    list.end()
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
    fn print(&mut self, logs: &[LogFile<'_>], extent: Extent) -> Result<bool, Error> {
        let mut out = BufWriter::new(io::stdout().lock());
        let printed = logs.iter().try_for_each(|log| self.print_one(&mut out, log, extent));
        match printed.and_then(|()| out.flush()) {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
            printed => printed.map(|()| true).map_err(Error::failed),
        }
    }

    fn print_one(
        &mut self,
        out: &mut dyn Write,
        log: &LogFile<'_>,
        extent: Extent,
    ) -> io::Result<()> {
        let printed = self.printed.entry(log.attempt).or_default();
        let mut gained = log.read_from(*printed)?;
        if extent == Extent::WholeLines {
            // A progress bar ends its lines with a carriage return.
            let end = gained.iter().rposition(|byte| matches!(byte, b'\n' | b'\r'));
            gained.truncate(end.map_or(0, |end| end + 1));
        }
        *printed += gained.len() as u64;
        let Some(&last) = gained.last() else { return Ok(()) };
        if self.current.replace(log.attempt) != Some(log.attempt) {
            let (stage, task) = (printable(log.stage), log.attempt.task.index);
            writeln!(out, "==> {stage}, task {task}, attempt {} <==", log.attempt.number)?;
        }
        // A pipe gets the bytes as they were written, and a terminal nothing that it would obey.
        if self.is_terminal {
            gained = printable(&String::from_utf8_lossy(&gained)).into_bytes();
        }
        out.write_all(&gained)?;
        if last == b'\n' || (last == b'\r' && self.is_terminal) { Ok(()) } else { writeln!(out) }
    }
}
