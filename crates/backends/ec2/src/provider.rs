//! One cluster's machines on EC2. The main type is [`Ec2Provider`].

use std::{slice, sync::Arc, time::Duration};

use async_trait::async_trait;
use base64::{Engine, engine::general_purpose::STANDARD};
use futures::future::join_all;
use neap_cloud::{CloudError, CloudProvider, Grants, Machine, Offering, Shape};
use neap_types::{ClusterName, MachineId, OfferingId, RequestId};
use tokio::time::{Instant, timeout_at};

use crate::{
    Addresses, Architecture, Ec2Error, Ec2Pool,
    api::Api,
    catalogue::Catalogue,
    error::Problem,
    failure::Failure,
    instances::Instances,
    launch::{self, History, Launcher},
    settings,
    terminate::terminate,
};

pub(crate) const CONNECT_DEADLINE: Duration = Duration::from_secs(14);

/// One cluster's machines on EC2: a [`CloudProvider`] whose offerings are named `POOL/TYPE/ZONE` and
/// `POOL/TYPE/ZONE/spot`.
///
/// Machines belong to the cluster whose name is in their tags, so two clusters in one account and
/// region need different names.
#[derive(Debug)]
pub struct Ec2Provider {
    catalogues: Vec<Catalogue>,
    instances: Instances,
    history: History,
}

impl Ec2Provider {
    /// Checks each pool's credentials, region, types, image and network, and reads its prices. It
    /// launches nothing, and answers within 15 s.
    pub async fn connect(cluster: &ClusterName, pools: Vec<Ec2Pool>) -> Result<Self, Ec2Error> {
        let deadline = Instant::now() + CONNECT_DEADLINE;
        for (index, pool) in pools.iter().enumerate() {
            settings::check(pool, &pools[..index]).map_err(|it| it.in_pool(&pool.name))?;
        }
        let apis = open_apis(cluster, &pools, deadline).await?;
        let mut readings = Vec::new();
        for (pool, api) in pools.iter().zip(&apis) {
            readings.push(in_time(pool, deadline, Catalogue::read(pool.clone(), api.clone())));
        }
        let catalogues = join_all(readings).await.into_iter().collect::<Result<_, _>>()?;
        Ok(Self::new(cluster, &apis, catalogues))
    }

    /// A provider that lists and ends machines, and offers none. It uses only each pool's region,
    /// endpoint and credentials, so it works when a pool's image or subnet is gone.
    pub async fn attach(cluster: &ClusterName, pools: Vec<Ec2Pool>) -> Result<Self, Ec2Error> {
        let apis = open_apis(cluster, &pools, Instant::now() + CONNECT_DEADLINE).await?;
        Ok(Self::new(cluster, &apis, Vec::new()))
    }

    fn new(cluster: &ClusterName, apis: &[Arc<Api>], catalogues: Vec<Catalogue>) -> Self {
        let mut regions = Vec::new();
        for api in apis {
            if !regions.iter().any(|it| Arc::ptr_eq(it, api)) {
                regions.push(api.clone());
            }
        }
        let instances = Instances::new(cluster.clone(), regions);
        Self { catalogues, instances, history: History::default() }
    }

    /// The processor of an offering's machines.
    pub fn architecture(&self, offering: &OfferingId) -> Option<Architecture> {
        launch::find(&self.catalogues, offering).map(|(_, item)| item.architecture)
    }

    /// The addresses of one of this cluster's machines, unless EC2 does not list it yet.
    pub async fn addresses(&self, machine: &MachineId) -> Result<Option<Addresses>, CloudError> {
        let listed = self.instances.look_up(slice::from_ref(machine)).await;
        let listed = listed.map_err(Failure::into_cloud_error)?;
        Ok(listed.into_iter().find(|it| it.machine.id == *machine).map(|it| it.addresses))
    }

    /// The last 64 KB that one of this cluster's machines wrote to its console, if EC2 has any.
    pub async fn console_output(&self, machine: &MachineId) -> Result<Option<String>, CloudError> {
        if self.instances.region_of(machine).is_none() {
            self.addresses(machine).await?;
        }
        let Some(api) = self.instances.region_of(machine) else { return Ok(None) };
        let call = api.client.get_console_output().instance_id(machine.as_str());
        // Only a running Nitro machine has a latest output. Others have what was last posted.
        for latest in [Some(true), None] {
            match api.read("GetConsoleOutput", || call.clone().set_latest(latest).send()).await {
                Ok(reply) => {
                    if let Some(output) = reply.output().filter(|it| !it.trim().is_empty()) {
                        return Ok(Some(decode_console(output)));
                    }
                }
                Err(failure) if failure.code.starts_with("InvalidInstanceID") => break,
                Err(failure) if latest.is_some() && !failure.kind.is_transient() => {}
                Err(failure) => return Err(failure.into_cloud_error()),
            }
        }
        Ok(None)
    }
}

#[async_trait]
impl CloudProvider for Ec2Provider {
    async fn offerings(&self) -> Result<Vec<Offering>, CloudError> {
        let pools: Vec<_> = self.catalogues.iter().map(Catalogue::offerings).collect();
        Ok(join_all(pools).await.concat())
    }

    async fn launch(&self, request: &RequestId, shape: &Shape) -> Result<Grants, CloudError> {
        let Self { catalogues, instances, history } = self;
        Launcher { catalogues, instances, history, request }.launch(shape).await
    }

    async fn list(&self) -> Result<Vec<Machine>, CloudError> {
        let listed = self.instances.list(&self.instances.regions, None).await;
        Ok(listed.map_err(Failure::into_cloud_error)?.into_iter().map(|it| it.machine).collect())
    }

    async fn terminate(&self, machines: &[MachineId]) -> Result<(), CloudError> {
        terminate(&self.instances, machines).await
    }
}

/// One for each pool. Pools that reach EC2 the same way share one, and so share its rate limits.
async fn open_apis(
    cluster: &ClusterName,
    pools: &[Ec2Pool],
    deadline: Instant,
) -> Result<Vec<Arc<Api>>, Ec2Error> {
    let mut apis = Vec::<Arc<Api>>::new();
    for pool in pools {
        let api = match pools[..apis.len()].iter().position(|it| it.access == pool.access) {
            Some(same) => apis[same].clone(),
            None => {
                let api = in_time(pool, deadline, Api::open(cluster, &pool.access)).await?;
                // One pool may name the region that another gets by default.
                let same = pools.iter().zip(&apis).find(|(other, open)| {
                    open.region == api.region
                        && other.access.endpoint == pool.access.endpoint
                        && other.access.key == pool.access.key
                });
                same.map_or_else(|| Arc::new(api), |(_, open)| open.clone())
            }
        };
        apis.push(api);
    }
    Ok(apis)
}

pub(crate) async fn in_time<T>(
    pool: &Ec2Pool,
    deadline: Instant,
    work: impl Future<Output = Result<T, Problem>>,
) -> Result<T, Ec2Error> {
    let outcome = timeout_at(deadline, Box::pin(work)).await.unwrap_or_else(|_| {
        let (key, who) =
            pool.access.own_endpoint().map_or(("region", "EC2".into()), |url| ("endpoint", url));
        let cause = format!("{who} did not answer within {CONNECT_DEADLINE:?}");
        let remedy = "check the network and the source of the credentials, and try again";
        Err(Problem::new(key, cause, remedy).transient())
    });
    outcome.map_err(|problem| problem.in_pool(&pool.name))
}

fn decode_console(output: &str) -> String {
    match STANDARD.decode(output.split_whitespace().collect::<String>()) {
        Ok(bytes) => String::from_utf8_lossy(&bytes).into_owned(),
        Err(_) => output.to_owned(),
    }
}
