//! What one term's controller needs to launch on EC2. The main type is [`Launcher`].

use std::sync::Arc;

use neap_cloud::CloudProvider;
use neap_controller::Setup;
use neap_fleet::BootLine;
use neap_protocol::{Address, Gate, Role};
use neap_types::{MachineId, OfferingId};

use super::{
    Ec2,
    doorman::{Doorman, Register},
    mixed::Mixed,
    programs::Stock,
    sightings::Sightings,
    user_data::Duty,
};
use crate::{
    election::Office,
    error::Error,
    state::{Backend, JoinFile},
};

/// The cluster's machines, for one term.
pub(crate) struct Launcher {
    pub(crate) provider: Arc<dyn CloudProvider>,
    register: Register,
    stock: Arc<Stock>,
    join_file: Vec<u8>,
}

impl Ec2 {
    /// From now on, machines boot to work for the holder of `office`. `setup` has the local provider.
    pub(crate) async fn launcher(
        &self,
        backend: &Backend,
        setup: &Setup,
        office: &Office,
    ) -> Result<Launcher, Error> {
        let connection = self.connection()?;
        let stock = connection.stock(&setup.artifacts, false).await?;
        let addresses = self.addresses(backend, office).await?;
        let key = backend.credentials.client.clone();
        let duty = Duty::Work { controllers: addresses.clone(), key };
        connection.scripts.brief(stock.deliveries.clone(), duty);

        let token = backend.credentials.worker.clone();
        let join_file = serde_json::to_vec(&JoinFile { role: Role::Worker, addresses, token });
        let (rented, sightings) =
            (connection.account.provider.clone(), Arc::<Sightings>::default());
        Ok(Launcher {
            provider: Arc::new(Mixed {
                local: setup.provider.clone(),
                rented,
                sightings: sightings.clone(),
                foreign: self.foreign_pools(),
            }),
            register: Register::new(
                backend.storage.clone(),
                office.leadership.term(),
                sightings,
                setup.timing.listing_lag,
            ),
            stock,
            join_file: join_file.map_err(Error::failed)?,
        })
    }

    /// The machine that this process runs on, if it is a controller machine.
    pub(crate) fn own_machine(&self) -> Option<(MachineId, OfferingId)> {
        self.summoned.as_ref().map(|it| (it.machine.clone(), it.offering.clone()))
    }

    /// Where workers look for this controller and its successors.
    async fn addresses(&self, backend: &Backend, office: &Office) -> Result<Vec<Address>, Error> {
        if self.summoned.is_some() {
            // A security group does not know its members by their public addresses.
            let private = office.listener.local_addr().map_err(Error::failed)?.to_string();
            let pin = office.certificate.as_ref().map(|it| it.pin().clone());
            let mut both = vec![Address::new(&private, pin).map_err(Error::refused)?];
            // Machines in another VPC have no other way.
            both.push(office.address.clone());
            both.dedup();
            return Ok(both);
        }
        let known = backend.directory().await?.controllers.into_iter().rev();
        let others = known.filter(|it| !it.is_at(&office.address) && it.for_curl().is_some());
        Ok([office.address.clone()].into_iter().chain(others).collect())
    }
}

impl Launcher {
    pub(crate) fn into_gate(self, fleet: BootLine) -> Arc<dyn Gate> {
        let Self { register, stock, join_file, .. } = self;
        Arc::new(Doorman { register, stock, join_file: join_file.into(), fleet })
    }
}
