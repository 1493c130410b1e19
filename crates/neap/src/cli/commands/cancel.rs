//! `neap cancel`.

use neap_scheduler::{JobState, JobStatus};

use super::open_for;
use crate::{
    cli::{
        args::Global,
        display::{awaited_saying, committed, print, print_json, printable},
    },
    error::{Error, Exit},
    jobs,
};

pub(in crate::cli) async fn cancel(global: &Global, job: String) -> Result<Exit, Error> {
    let note = "waiting for the tasks to stop; is a worker or the controller suspended or gone?";
    let status = awaited_saying(note, jobs::cancel(&open_for(global, &job).await?, &job)).await?;
    if global.json {
        return print_json(&status);
    }
    let JobStatus { job, name, state, .. } = &status;
    let outcome = match state {
        JobState::Cancelled => format!(
            "is cancelled, with {}; `neap retry {job}{}` runs the rest",
            committed(&status),
            global.place().flag()
        ),
        _ => format!("has {state}, and stays so"),
    };
    print(|out| writeln!(out, "job {job} ({}) {outcome}", printable(name)))
}
