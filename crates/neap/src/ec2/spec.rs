//! What a cluster file says of EC2. The main type is [`PoolSpec`].

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use neap_types::{Money, PoolName, Resources};
use serde::{Deserialize, Serialize};

/// The pool that a controller machine is listed in.
pub(super) const CONTROLLER_POOL: &str = "controller";

#[derive(Clone)]
pub(super) struct PoolSpec {
    pub(super) name: PoolName,
    /// Its place among the file's pools.
    pub(super) position: usize,
    pub(super) site: Site,
    pub(super) types: Vec<TypeSpec>,
    pub(super) market: Market,
    pub(super) image: Option<String>,
    pub(super) subnets: Vec<String>,
    pub(super) security_groups: Vec<String>,
    pub(super) public_address: Option<bool>,
    pub(super) instance_profile: Option<String>,
    pub(super) key_pair: Option<String>,
    pub(super) disk_gib: Option<u32>,
    pub(super) tags: BTreeMap<String, String>,
    pub(super) preparation: Preparation,
    pub(super) binary: Option<Binary>,
    /// The controller's port, in the controller's pool.
    pub(super) serves: Option<u16>,
    /// With this, its machines run no `neap`.
    pub(super) user_data: Option<String>,
}

/// Where a pool's calls go.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Site {
    pub(super) region: Option<String>,
    pub(super) endpoint: Option<String>,
}

#[derive(Clone)]
pub(super) struct TypeSpec {
    pub(super) name: String,
    pub(super) price: Option<Money>,
    pub(super) resources: Resources,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Market {
    Spot,
    OnDemand,
    SpotWithFallback,
}

/// What a machine does before its worker starts.
#[derive(Clone, Default)]
pub(super) struct Preparation {
    pub(super) setup: String,
    pub(super) env: BTreeMap<String, String>,
}

/// A `neap` that a pool names.
#[derive(Clone)]
pub(super) enum Binary {
    File(PathBuf),
    Url { url: String, sha256: String, architecture: String },
}

pub(super) struct ControllerSpec {
    /// With no types if the file names none, since the default depends on the program.
    pub(super) pool: PoolSpec,
    pub(super) price: Money,
    pub(super) idle: Duration,
    pub(super) port: u16,
}

/// `eu-west-1` for `eu-west-1a`, and `us-west-2` for the local zone `us-west-2-lax-1a`.
pub(super) fn region_of(zone: &str) -> &str {
    let number = zone.find(|it: char| it.is_ascii_digit()).unwrap_or(zone.len());
    let length = zone[number..].bytes().take_while(u8::is_ascii_digit).count();
    &zone[..number + length]
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_zone_names_its_region() {
        let regions = ["eu-west-1a", "us-gov-west-1b", "us-west-2-lax-1a"].map(super::region_of);
        assert_eq!(regions, ["eu-west-1", "us-gov-west-1", "us-west-2"]);
    }
}
