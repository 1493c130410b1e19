//! One file for each command, or group of them.

pub(super) mod data;
pub(super) mod job;
pub(super) mod logs;
pub(super) mod status;
pub(super) mod worker;

use super::{Error, args::Global};

fn no_such_job(global: &Global, job: &str) -> Error {
    Error::refused(format!(
        "the state {} has no job {job:?}: `neap status` lists its jobs, and --state picks another",
        global.state.display()
    ))
}
