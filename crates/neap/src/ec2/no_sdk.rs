//! Stands in for `sdk.rs` in a build without the feature `ec2`, which refuses EC2 pools.

use std::{net::IpAddr, sync::Arc};

use neap_cloud::CloudProvider;
use neap_types::{ClusterName, MachineId};

use super::{
    NOT_BUILT,
    check::Finding,
    connection::{Account, Fault},
    spec::{PoolSpec, Site},
    user_data::Scripts,
};
use crate::error::Error;

pub(super) async fn connect(
    _: &ClusterName,
    _: &[PoolSpec],
    _: &Arc<Scripts>,
) -> Result<Account, Fault> {
    Err(Fault { place: None, message: NOT_BUILT.into() })
}

pub(super) async fn attach(_: &ClusterName, _: &[Site]) -> Result<Arc<dyn CloudProvider>, Error> {
    Err(Error::refused(NOT_BUILT))
}

pub(super) async fn check(_: &ClusterName, _: &[PoolSpec], _: &Arc<Scripts>) -> Vec<Finding> {
    Vec::new()
}

pub(super) async fn own_machine() -> Result<(MachineId, IpAddr, Option<IpAddr>), Error> {
    Err(Error::refused(NOT_BUILT))
}

pub(super) async fn spot_notice() -> Result<(), Error> {
    Err(Error::refused(NOT_BUILT))
}
