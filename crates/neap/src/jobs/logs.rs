//! Finding and reading the logs of a job's attempts. The main type is [`Logs`].

use std::sync::Arc;

use bytes::Bytes;
use neap_protocol::{Item, Shelf};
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
    pub(crate) bytes: u64,
}

/// The chosen logs of one job.
pub(crate) struct Logs<'a> {
    shelf: Arc<dyn Shelf>,
    job: &'a JobStatus,
    choice: LogChoice,
}

impl<'a> Logs<'a> {
    pub(crate) async fn of(
        state: &State,
        job: &'a JobStatus,
        choice: LogChoice,
    ) -> Result<Self, Error> {
        choice.stage.iter().try_for_each(|stage| check_stage(job, stage))?;
        Ok(Self { shelf: state.shelf(state.artifacts().await?.as_deref())?, job, choice })
    }

    /// In the order of stages, tasks and attempts. An attempt that has said nothing has none.
    pub(crate) async fn list(&self) -> Result<Vec<LogFile<'a>>, Error> {
        let Self { shelf, job, choice } = self;
        let id: JobId = job.job.parse().map_err(|_| Error::unexpected_answer())?;
        let logs = shelf.logs(id).await;
        let logs =
            logs.map_err(|error| Error::failure(format!("cannot list the logs: {error}")))?;
        let logs = logs.into_iter().filter_map(|(attempt, bytes)| {
            let stage = job.stages.get(usize::from(attempt.task.stage.position))?.name.as_str();
            let is_wanted = choice.stage.as_ref().is_none_or(|name| name == stage)
                && choice.task.is_none_or(|index| index == attempt.task.index)
                && choice.attempt.is_none_or(|number| number == attempt.number);
            is_wanted.then_some(LogFile { attempt, stage, bytes })
        });
        let mut logs: Vec<_> = logs.collect();
        logs.sort_unstable_by_key(|log| log.attempt);
        Ok(logs)
    }

    /// What follows its first `offset` bytes. One that was dropped with its job just now is empty.
    pub(crate) async fn read(&self, log: &LogFile<'_>, offset: u64) -> Result<Bytes, Error> {
        if offset >= log.bytes {
            return Ok(Bytes::new());
        }
        let read = self.shelf.read(&Item::Log(log.attempt), offset).await;
        let read = read.map_err(|error| Error::failure(format!("cannot read a log: {error}")));
        Ok(read?.unwrap_or_default())
    }
}

fn check_stage(job: &JobStatus, wanted: &str) -> Result<(), Error> {
    let names: Vec<_> = job.stages.iter().map(|stage| stage.name.as_str()).collect();
    if names.contains(&wanted) {
        return Ok(());
    }
    let remedy = match closest(wanted, names.iter().copied()) {
        Some(meant) => format!(": did you mean `{meant}`?"),
        None => format!(": choose among {}", names.join(", ")),
    };
    Err(Error::refused(format!("job {} has no stage {wanted:?}{remedy}", job.job)))
}
