//! The arguments of `neap worker`.

use std::{path::PathBuf, time::Duration};

use clap::Args;
use neap_cloud::{MACHINE_DIR_VARIABLE, MACHINE_VARIABLE, RESOURCES_VARIABLE};
use neap_types::Resources;

#[derive(Debug, Args)]
pub(in crate::cli) struct WorkerArgs {
    /// What it offers, as in cpu=32,memory=64GiB [default: this machine]
    #[arg(long, env = RESOURCES_VARIABLE, hide_env = true)]
    pub(in crate::cli) resources: Option<Resources>,
    /// Set by the provider that launched it
    #[arg(long, env = MACHINE_VARIABLE, hide = true)]
    pub(in crate::cli) machine: Option<String>,
    /// Set by the provider that launched it
    #[arg(long, env = MACHINE_DIR_VARIABLE, hide = true)]
    pub(in crate::cli) machine_dir: Option<PathBuf>,
    /// Set by the controller that launched it
    #[arg(long, hide = true, value_parser = humantime::parse_duration)]
    pub(in crate::cli) alone_limit: Option<Duration>,
}
