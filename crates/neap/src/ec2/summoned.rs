//! A controller machine's view of itself. The main type is [`Summoned`].

use std::{path::Path, time::Duration};

use neap_protocol::Address;
use neap_types::{MachineId, OfferingId};

use super::{
    sdk,
    summons::{Stage, Summons},
};
use crate::{
    cluster::Cluster, cluster_file, error::Error, port::Port, state::Backend, toml_file::TomlFile,
};

#[derive(Clone)]
pub(crate) struct Summoned {
    pub(super) summons: Summons,
    pub(super) machine: MachineId,
    pub(super) offering: OfferingId,
    /// How long it stays with no running job.
    pub(crate) idle: Duration,
}

impl Summoned {
    /// The cluster and the port of the machine that `request` has launched as `offering`.
    pub(crate) async fn arrive(
        backend: &Backend,
        request: &str,
        offering: OfferingId,
    ) -> Result<(Self, Cluster, Port), Error> {
        let unwanted = || Error::failure("this machine is no longer wanted as the controller");
        let summons = Summons::read(backend).await?;
        let summons = summons.filter(|it| it.has_request(request) && it.is_in_force());
        let summons = summons.ok_or_else(unwanted)?;
        let file = TomlFile::new(Path::new("cluster.toml"), summons.cluster_file.clone());
        let mut cluster = cluster_file::parse(file, Path::new("/"))?;
        let ec2 = cluster.ec2.as_mut().ok_or_else(unwanted)?;
        let (idle, port) =
            ec2.controller.as_ref().map(|it| (it.idle, it.port)).ok_or_else(unwanted)?;
        let (machine, private, public) = sdk::own_machine().await?;
        let summoned = Self { summons, machine, offering, idle };
        ec2.summoned = Some(summoned.clone());
        let advertise = Some(public.unwrap_or(private).to_string());
        Ok((
            summoned,
            cluster,
            Port { listen: (private, port).into(), advertise, certificate: None },
        ))
    }

    /// Tells the commands that wait for it.
    pub(crate) async fn lead(&self, backend: &Backend, address: &Address) -> Result<(), Error> {
        self.summons.advance(backend, Stage::Leading(address.to_string())).await
    }

    /// Lets the next command launch another at once.
    pub(crate) async fn leave(&self, backend: &Backend) -> Result<(), Error> {
        self.summons.advance(backend, Stage::Over).await
    }
}
