//! Pools on EC2: their keys, their machines' boot, and a machine for the controller. The main type is
//! [`Ec2`].

#![cfg_attr(not(feature = "ec2"), allow(dead_code, reason = "only `sdk.rs` reads some of it"))]

mod check;
mod connection;
mod doorman;
mod identity;
mod keys;
mod leading;
mod mixed;
mod notice;
mod programs;
mod reach;
#[cfg_attr(not(feature = "ec2"), path = "no_sdk.rs")]
mod sdk;
mod sightings;
mod spec;
mod summoned;
mod summoning;
mod summons;
mod text_or;
mod user_data;

use std::{path::Path, time::Duration};

use neap_controller::Pool;
use neap_types::PoolName;

use crate::{error::Error, toml_file::TomlFile};
pub(crate) use check::{Finding, Verdict};
use connection::Connection;
pub(crate) use identity::with_rented_machines;
pub(crate) use keys::OWN_KEYS;
pub(crate) use notice::HeedingNotices;
use spec::{ControllerSpec, PoolSpec};
pub(crate) use summoned::Summoned;
pub(crate) use summoning::is_controller_machine;

pub(crate) const NOT_BUILT: &str =
    "this build of Neap cannot use EC2: build it with `--features ec2`";
/// A pool's default `max`, so that a small file cannot spend much.
pub(crate) const MACHINES: u32 = 10;
/// EC2 charges for at least a minute, and a boot takes as long.
pub(crate) const IDLE: Duration = Duration::from_secs(60);

/// The part of a cluster that is on EC2.
pub(crate) struct Ec2 {
    /// For errors that name the line, and for a controller machine to read.
    file: TomlFile,
    pools: Vec<PoolSpec>,
    controller: Option<ControllerSpec>,
    /// If this process runs on a controller machine.
    summoned: Option<Summoned>,
    connection: Option<Connection>,
}

impl Ec2 {
    /// `pools` and `is_ec2` have an entry for each of the file's pools. Paths start at `base`.
    pub(crate) fn read(
        file: TomlFile,
        base: &Path,
        pools: &[Pool],
        is_ec2: &[bool],
    ) -> Result<Option<Self>, Error> {
        let (pools, controller) = keys::read(&file, base, pools, is_ec2)?;
        let ec2 = Self { file, pools, controller, summoned: None, connection: None };
        Ok(Some(ec2).filter(|it| !it.pools.is_empty()))
    }

    pub(crate) fn has_pool(&self, name: &PoolName) -> bool {
        self.pools.iter().any(|pool| pool.name == *name)
    }

    /// Whether commands launch a controller, and do not host one.
    pub(crate) fn has_controller(&self) -> bool {
        self.controller.is_some()
    }
}
