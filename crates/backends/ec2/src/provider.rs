//! One cluster's machines on EC2. The main type is [`Ec2Provider`].

use neap_cloud::CloudError;
use neap_types::{ClusterName, MachineId, OfferingId};

use crate::{Addresses, Architecture, Ec2Error, Ec2Pool};

/// One cluster's machines on EC2: a [`CloudProvider`](neap_cloud::CloudProvider) whose offerings are
/// named `POOL/TYPE/ZONE` and `POOL/TYPE/ZONE/spot`.
///
/// Machines belong to the cluster whose name is in their tags, so two clusters in one account and
/// region need different names.
#[derive(Debug)]
pub struct Ec2Provider {}

impl Ec2Provider {
    /// Checks each pool's credentials, region, types, image and network, and reads its prices. It
    /// launches nothing, and answers within 15 s.
    pub async fn connect(cluster: &ClusterName, pools: Vec<Ec2Pool>) -> Result<Self, Ec2Error> {
        unimplemented!()
    }

    /// A provider that lists and ends machines, and offers none. It uses only each pool's region,
    /// endpoint and credentials, so it works when a pool's image or subnet is gone.
    pub async fn attach(cluster: &ClusterName, pools: Vec<Ec2Pool>) -> Result<Self, Ec2Error> {
        unimplemented!()
    }

    /// The processor of an offering's machines.
    pub fn architecture(&self, offering: &OfferingId) -> Option<Architecture> {
        unimplemented!()
    }

    /// The addresses of one of this cluster's machines, unless EC2 does not list it yet.
    pub async fn addresses(&self, machine: &MachineId) -> Result<Option<Addresses>, CloudError> {
        unimplemented!()
    }

    /// The last 64 KB that one of this cluster's machines wrote to its console, if EC2 has any.
    pub async fn console_output(&self, machine: &MachineId) -> Result<Option<String>, CloudError> {
        unimplemented!()
    }
}
