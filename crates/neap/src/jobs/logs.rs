//! Finding the logs of a job's attempts.

use std::{
    fs::{self, File},
    io::{self, Read, Seek, SeekFrom},
    path::PathBuf,
};

use neap_protocol::layout;
use neap_scheduler::{AttemptId, JobId, JobStatus};
use neap_types::closest;

use crate::{error::Error, state::State};

/// Which logs are wanted. What is not given does not narrow them.
#[derive(Clone, Debug, Default)]
pub(crate) struct LogChoice {
    pub(crate) stage: Option<String>,
    pub(crate) task: Option<u32>,
    pub(crate) attempt: Option<u32>,
}

/// One attempt's log. It grows while the attempt runs.
pub(crate) struct LogFile<'a> {
    pub(crate) attempt: AttemptId,
    pub(crate) stage: &'a str,
    pub(crate) path: PathBuf,
}

impl LogFile<'_> {
    /// What follows its first `offset` bytes. One that was dropped with its job just now is empty.
    pub(crate) fn read_from(&self, offset: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let read = File::open(&self.path).and_then(|mut file| {
            file.seek(SeekFrom::Start(offset))?;
            file.read_to_end(&mut bytes)
        });
        match read {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                Err(io::Error::other(format!("cannot read {}: {error}", self.path.display())))
            }
            _ => Ok(bytes),
        }
    }
}

/// In the order of stages, tasks and attempts. An attempt that has said nothing has none.
pub(crate) fn find_logs<'a>(
    state: &State,
    job: &'a JobStatus,
    choice: &LogChoice,
) -> Result<Vec<LogFile<'a>>, Error> {
    choice.stage.iter().try_for_each(|stage| check_stage(job, stage))?;
    let id: JobId = job.job.parse().map_err(|_| Error::unexpected_answer())?;
    let folder = state.folder.join(layout::log_folder(id));
    let entries = match fs::read_dir(&folder) {
        Ok(entries) => entries,
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        Err(error) => {
            return Err(Error::failure(format!("cannot list {}: {error}", folder.display())));
        }
    };
    let logs = entries.flatten().filter_map(|entry| {
        let attempt = layout::parse_log_name(id, entry.file_name().to_str()?)?;
        let stage = job.stages.get(usize::from(attempt.task.stage.position))?.name.as_str();
        let is_wanted = choice.stage.as_ref().is_none_or(|name| name == stage)
            && choice.task.is_none_or(|index| index == attempt.task.index)
            && choice.attempt.is_none_or(|number| number == attempt.number);
        is_wanted.then(|| LogFile { attempt, stage, path: entry.path() })
    });
    let mut logs: Vec<_> = logs.collect();
    logs.sort_unstable_by_key(|log| log.attempt);
    Ok(logs)
}

fn check_stage(job: &JobStatus, wanted: &str) -> Result<(), Error> {
    let names: Vec<_> = job.stages.iter().map(|stage| stage.name.as_str()).collect();
    if names.contains(&wanted) {
        return Ok(());
    }
    let remedy = match closest(wanted, names.iter().copied()) {
        Some(meant) => format!(": did you mean `{meant}`?"),
        None => format!(", but {}", names.join(", ")),
    };
    Err(Error::refused(format!("job {} has no stage {wanted:?}{remedy}", job.job)))
}
