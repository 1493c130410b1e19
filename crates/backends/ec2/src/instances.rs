//! Finds a cluster's machines in its regions. The main type is [`Instances`].

use std::{
    collections::BTreeMap,
    net::IpAddr,
    sync::{Arc, Mutex},
    time::Duration,
};

use aws_sdk_ec2::{
    operation::describe_instances::DescribeInstancesOutput,
    types::{Filter, Instance, InstanceStateName},
};
use futures::future::try_join_all;
use neap_cloud::{Machine, MachineState};
use neap_types::{ClusterName, MachineId};
use tokio::time::Instant;

use crate::{
    api::{Api, filter},
    failure::Failure,
    tags,
};

const PAGE_SIZE: i32 = 1000;
/// A call takes 200 values in all its filters.
const IDS_PER_FILTER: usize = 190;
/// Far longer than a listing can lag.
const SIGHTING_LASTS: Duration = Duration::from_secs(3600);

/// Where a machine can be reached. It has neither address once it has ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Addresses {
    /// From inside its VPC.
    pub private: Option<IpAddr>,
    /// From the internet, as far as its security groups allow. It comes some seconds after the launch.
    pub public: Option<IpAddr>,
}

pub(crate) struct Listed {
    pub(crate) machine: Machine,
    pub(crate) addresses: Addresses,
}

#[derive(Debug)]
pub(crate) struct Instances {
    pub(crate) cluster: ClusterName,
    pub(crate) regions: Vec<Arc<Api>>,
    /// The machines that a launch or a listing has shown to be this cluster's, where and when.
    sightings: Mutex<BTreeMap<MachineId, (Arc<Api>, Instant)>>,
}

impl Instances {
    pub(crate) fn new(cluster: ClusterName, regions: Vec<Arc<Api>>) -> Self {
        Self { cluster, regions, sightings: Mutex::default() }
    }

    /// Ordered by id. It fails if any region does, since a machine that is left out passes for dead.
    pub(crate) async fn list(
        &self,
        regions: &[Arc<Api>],
        narrowed: Option<Filter>,
    ) -> Result<Vec<Listed>, Failure> {
        let listings: Vec<_> =
            regions.iter().map(|it| self.list_in(it, narrowed.clone())).collect();
        let listed = try_join_all(listings).await?.into_iter().flatten();
        // Pages can overlap, and so can two ways to one region.
        let by_id: BTreeMap<_, _> = listed.map(|it| (it.machine.id.clone(), it)).collect();
        self.sightings.lock().unwrap().retain(|_, (_, at)| at.elapsed() < SIGHTING_LASTS);
        Ok(by_id.into_values().collect())
    }

    async fn list_in(
        &self,
        api: &Arc<Api>,
        narrowed: Option<Filter>,
    ) -> Result<Vec<Listed>, Failure> {
        let filters = [tags::cluster_filter(&self.cluster)].into_iter().chain(narrowed).collect();
        let call =
            api.client.describe_instances().set_filters(Some(filters)).max_results(PAGE_SIZE);
        let pages = api.read_pages(
            "DescribeInstances",
            |token| call.clone().set_next_token(token).send(),
            DescribeInstancesOutput::next_token,
        );
        let pages = pages.await?;
        let instances = pages.iter().flat_map(|it| it.reservations()).flat_map(|it| it.instances());
        let listed: Vec<_> = instances.filter_map(|it| self.read(it)).collect();
        self.sight(api, listed.iter().map(|it| &it.machine.id));
        Ok(listed)
    }

    fn read(&self, instance: &Instance) -> Option<Listed> {
        let (request, offering) = tags::read(&self.cluster, instance.tags())?;
        // A stopped machine is alive: its disk costs money until it is terminated. One that is
        // shutting down costs nothing and never comes back, though it may take minutes.
        let state = match instance.state().and_then(|it| it.name()) {
            Some(InstanceStateName::Terminated | InstanceStateName::ShuttingDown) => {
                MachineState::Terminated
            }
            _ => MachineState::Alive,
        };
        let parse = |address: Option<&str>| {
            address.filter(|_| state == MachineState::Alive).and_then(|it| it.parse().ok())
        };
        Some(Listed {
            machine: Machine::new(instance.instance_id()?.into(), request, offering, state),
            addresses: Addresses {
                private: parse(instance.private_ip_address()),
                public: parse(instance.public_ip_address()),
            },
        })
    }

    /// Those of `machines` that EC2 lists as this cluster's.
    pub(crate) async fn look_up(&self, machines: &[MachineId]) -> Result<Vec<Listed>, Failure> {
        let ids: Vec<_> = machines.iter().map(MachineId::as_str).filter(|it| is_id(it)).collect();
        let mut listed = Vec::new();
        // Unlike the parameter for ids, a filter does not fail for one that is unknown.
        for ids in ids.chunks(IDS_PER_FILTER) {
            let narrowed = filter("instance-id", ids.iter().copied());
            listed.extend(self.list(&self.regions, Some(narrowed)).await?);
        }
        Ok(listed)
    }

    pub(crate) fn sight<'a>(&self, api: &Arc<Api>, ids: impl IntoIterator<Item = &'a MachineId>) {
        let sightings = ids.into_iter().map(|id| (id.clone(), (api.clone(), Instant::now())));
        self.sightings.lock().unwrap().extend(sightings);
    }

    /// Where a machine is, if it has been seen to be this cluster's.
    pub(crate) fn region_of(&self, machine: &MachineId) -> Option<Arc<Api>> {
        self.sightings.lock().unwrap().get(machine).map(|(api, _)| api.clone())
    }
}

fn is_id(text: &str) -> bool {
    let digits = text.strip_prefix("i-").unwrap_or_default();
    (1..=64).contains(&digits.len()) && digits.chars().all(|it| it.is_ascii_alphanumeric())
}
