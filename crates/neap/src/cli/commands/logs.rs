//! `neap logs`.

use std::{
    fs,
    io::{self, IsTerminal, Write},
    path::PathBuf,
};

use neap_protocol::layout;
use neap_scheduler::{AttemptId, Job};
use serde_json::json;

use super::no_such_job;
use crate::cli::{
    Error, Exit,
    args::{Global, LogsArgs},
    display::{print, print_json, printable, say},
    state::State,
};

pub(in crate::cli) async fn logs(global: &Global, args: LogsArgs) -> Result<Exit, Error> {
    let state =
        State::open_existing(&global.state)?.ok_or_else(|| no_such_job(global, &args.job))?;
    let ledger = state.ledger().await?;
    let job = ledger.find(&args.job).ok_or_else(|| no_such_job(global, &args.job))?;
    let logs = find_logs(&state, job, &args)?;
    let stage_name = |attempt: AttemptId| {
        ledger.stage(attempt.task.stage).map_or("?", |(spec, _)| spec.name.as_str())
    };
    if global.json {
        let entries = logs.iter().map(|(attempt, path)| {
            let (stage, task, text) = (stage_name(*attempt), attempt.task.index, fs::read(path)?);
            let text = String::from_utf8_lossy(&text);
            Ok(json!({ "stage": stage, "task": task, "attempt": attempt.number, "text": text }))
        });
        let entries: Vec<_> = entries.collect::<io::Result<_>>().map_err(Error::failed)?;
        return print_json(&json!({ "job": job.id.to_string(), "logs": entries }));
    }
    if logs.is_empty() {
        say(format_args!("job {} has logged nothing there", job.id));
    }
    let is_terminal = io::stdout().is_terminal();
    print(|out| {
        logs.iter().try_for_each(|(attempt, path)| {
            let (stage, task) = (stage_name(*attempt), attempt.task.index);
            writeln!(out, "==> {stage}, task {task}, attempt {} <==", attempt.number)?;
            write_log(out, &fs::read(path)?, is_terminal)
        })
    })
}

fn find_logs(
    state: &State,
    job: &Job,
    args: &LogsArgs,
) -> Result<Vec<(AttemptId, PathBuf)>, Error> {
    let names: Vec<_> = job.spec.stages.iter().map(|stage| stage.name.as_str()).collect();
    let position = args.stage.as_deref().map(|wanted| {
        names.iter().position(|&name| name == wanted).ok_or_else(|| {
            Error::refused(format!(
                "job {} has no stage {wanted:?}, but {}",
                job.id,
                names.join(", ")
            ))
        })
    });
    let position = position.transpose()?;
    let entries = fs::read_dir(state.folder.join(layout::log_folder(job.id))).into_iter().flatten();
    let mut logs: Vec<_> = entries
        .flatten()
        .filter_map(|it| {
            Some((layout::parse_log_name(job.id, it.file_name().to_str()?)?, it.path()))
        })
        .filter(|(attempt, _)| {
            position.is_none_or(|it| it == usize::from(attempt.task.stage.position))
        })
        .filter(|(attempt, _)| args.task.is_none_or(|index| index == attempt.task.index))
        .collect();
    logs.sort();
    Ok(logs)
}

/// A pipe gets the bytes as they were written, and a terminal gets nothing that it would obey.
fn write_log(out: &mut dyn Write, log: &[u8], is_terminal: bool) -> io::Result<()> {
    if is_terminal {
        out.write_all(printable(&String::from_utf8_lossy(log)).as_bytes())?;
    } else {
        out.write_all(log)?;
    }
    if log.ends_with(b"\n") { Ok(()) } else { writeln!(out) }
}
