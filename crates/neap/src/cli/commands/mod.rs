//! One file for each command, or group of them.

pub(super) mod data;
pub(super) mod fleet_list;
pub(super) mod fleet_purge;
pub(super) mod fleet_scale;
pub(super) mod job;
pub(super) mod logs;
pub(super) mod plan;
pub(super) mod status;
pub(super) mod update;
pub(super) mod worker;

use super::{
    Error,
    args::Global,
    cluster::Cluster,
    display::{printable, say},
    state::State,
};

/// Says so if a controller runs with another cluster than this command has.
async fn warn_of_another_cluster(state: &State, cluster: &Cluster) {
    if let Some(Some(warning)) = state.ask(async |api| cluster.compare(api).await).await {
        say(format_args!("{}", printable(&warning)));
    }
}

fn unexpected_answer() -> Error {
    Error::failure("the controller's answer makes no sense: use one version of Neap for both")
}

fn no_such_job(global: &Global, job: &str) -> Error {
    Error::refused(format!(
        "the state {} has no job {job:?}: `neap status` lists its jobs, and --state picks another",
        global.state.display()
    ))
}
