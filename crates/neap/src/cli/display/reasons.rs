//! Why the stages of a job are not done yet.

use std::time::Duration;

use neap_scheduler::{JobStatus, Straggler};

use super::{length_of_time, printable};

/// A line for each stage that has waiting tasks, and for each straggler.
pub(in crate::cli) fn stage_reasons(status: &JobStatus) -> impl Iterator<Item = String> {
    status.stages.iter().flat_map(|stage| {
        let reasons = stage.why.iter().cloned().chain(stage.stragglers.iter().map(straggling));
        reasons.map(|reason| printable(&format!("stage `{}`: {reason}", stage.name)))
    })
}

fn straggling(straggler: &Straggler) -> String {
    let Straggler { task, attempt, worker, seconds, typical_seconds } = straggler;
    let [long, typical] = [seconds, typical_seconds]
        .map(|&seconds| length_of_time(Duration::try_from_secs_f64(seconds).unwrap_or_default()));
    format!(
        "task {task} (attempt {attempt}, on {worker}) has run for {long}, and its siblings took \
         about {typical}"
    )
}
