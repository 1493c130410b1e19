//! `neap why`.

use neap_scheduler::JobStatus;
use serde_json::json;

use super::open_for;
use crate::{
    cli::{
        args::Global,
        display::{print, print_json, printable, stage_reasons},
    },
    error::{Error, Exit},
    jobs,
};

pub(in crate::cli) async fn why(global: &Global, job: String) -> Result<Exit, Error> {
    let status = jobs::status(&open_for(global, &job).await?, &job).await?;
    let JobStatus { job, name, state, why, stages, .. } = &status;
    if global.json {
        let stages = stages.iter().map(|it| {
            json!({ "name": it.name, "state": it.state, "why": it.why, "stragglers": it.stragglers })
        });
        let stages: Vec<_> = stages.collect();
        return print_json(
            &json!({ "job": job, "name": name, "state": state, "why": why, "stages": stages }),
        );
    }
    print(|out| {
        writeln!(out, "{}", printable(&format!("job {job} ({name}): {why}")))?;
        stage_reasons(&status).try_for_each(|line| writeln!(out, "  {line}"))
    })
}
