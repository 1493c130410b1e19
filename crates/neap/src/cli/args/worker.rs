//! The arguments of `neap worker`.

use std::{path::PathBuf, time::Duration};

use clap::Args;
use neap_cloud::{MACHINE_DIR_VARIABLE, MACHINE_VARIABLE, RESOURCES_VARIABLE};
use neap_types::{ResourceError, Resources};

#[derive(Debug, Args)]
pub(in crate::cli) struct WorkerArgs {
    /// What it offers, as in cpu=32,gpu=2. Any of cpu, memory and gpu that is not named is this
    /// machine's
    #[arg(long, env = RESOURCES_VARIABLE, hide_env = true, value_parser = parse_offer)]
    pub(in crate::cli) resources: Option<Offer>,
    /// The most tasks that it runs at once [default: as many as fit]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub(in crate::cli) slots: Option<u32>,
    /// Set by the provider that launched it
    #[arg(long, env = MACHINE_VARIABLE, hide = true)]
    pub(in crate::cli) machine: Option<String>,
    /// Set by the provider that launched it
    #[arg(long, env = MACHINE_DIR_VARIABLE, hide = true)]
    pub(in crate::cli) machine_dir: Option<PathBuf>,
    /// Set by the controller that launched it
    #[arg(long, hide = true, value_parser = humantime::parse_duration)]
    pub(in crate::cli) alone_limit: Option<Duration>,
    /// Set by the boot script of an EC2 instance
    #[arg(long, hide = true)]
    pub(in crate::cli) on_ec2: bool,
}

/// Resources as they were typed, where `gpu=0` is not the same as no word about GPUs.
#[derive(Clone, Debug, Default)]
pub(in crate::cli) struct Offer {
    pub(in crate::cli) amounts: Resources,
    named: Vec<String>,
}

impl Offer {
    /// With the amounts of `machine` for whatever was not named.
    pub(in crate::cli) fn or(self, machine: &Resources) -> Resources {
        let unnamed = machine.iter().filter(|(name, _)| !self.named.iter().any(|it| it == name));
        unnamed.fold(self.amounts.clone(), |offer, (name, amount)| offer.with(name, amount))
    }
}

fn parse_offer(text: &str) -> Result<Offer, ResourceError> {
    let names = text.split(',').filter_map(|pair| Some(pair.split_once('=')?.0.trim().to_owned()));
    Ok(Offer { amounts: text.parse()?, named: names.collect() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_machine_fills_in_only_what_is_not_named() {
        let machine = "cpu=8,memory=16GiB,gpu=2".parse().unwrap();
        let offer = parse_offer("cpu=2, gpu=0,licence=1").unwrap().or(&machine);
        assert_eq!(offer.to_string(), "cpu=2,memory=16GiB,licence=1");
    }
}
