//! Everything that needs `neap-ec2`. A build without it has `no_sdk.rs` in this place.

use std::{env, net::IpAddr, sync::Arc, time::Duration};

use async_trait::async_trait;
use neap_cloud::CloudProvider;
use neap_ec2::{Boot, Ec2Error, Ec2Market, Ec2Pool, Ec2Provider, Ec2Type, Launch, Metadata};
use neap_types::{Cause, ClusterName, MachineId, describe};

use super::{
    check::{Finding, Verdict},
    connection::{Account, Fault},
    spec::{Market, PoolSpec, Site, TypeSpec},
    user_data::Scripts,
};
use crate::error::Error;

/// As AWS advises.
const NOTICE_INTERVAL: Duration = Duration::from_secs(5);

pub(super) async fn connect(
    cluster: &ClusterName,
    pools: &[PoolSpec],
    scripts: &Arc<Scripts>,
) -> Result<Account, Fault> {
    let own = pools.iter().map(|spec| pool(spec, scripts)).collect();
    let provider = Ec2Provider::connect(cluster, own).await.map_err(fault)?;
    let offerings = provider.offerings().await.map_err(|error| Fault {
        place: None,
        message: format!("cannot read EC2's offerings: {}", describe(&error)),
    })?;
    let offerings = offerings.into_iter().filter_map(|offering| {
        let architecture = provider.architecture(&offering.id)?.as_str();
        Some((offering, architecture))
    });
    Ok(Account { offerings: offerings.collect(), provider: Arc::new(provider) })
}

/// A provider that only lists and ends machines.
pub(super) async fn attach(
    cluster: &ClusterName,
    sites: &[Site],
) -> Result<Arc<dyn CloudProvider>, Error> {
    let name = |site: &Site| site.region.clone().unwrap_or("default".into());
    let pools = sites.iter().enumerate().map(|(number, site)| match number {
        0 => at(Ec2Pool::new(name(site)), site),
        _ => at(Ec2Pool::new(format!("{}-{number}", name(site))), site),
    });
    match Ec2Provider::attach(cluster, pools.collect()).await {
        Ok(provider) => Ok(Arc::new(provider)),
        Err(Ec2Error { cause, remedy, .. }) => {
            Err(Error::failure(format!("cannot reach the machines on EC2: {cause}; {remedy}")))
        }
    }
}

pub(super) async fn check(
    cluster: &ClusterName,
    pools: &[PoolSpec],
    scripts: &Arc<Scripts>,
) -> Vec<Finding> {
    let pools: Vec<_> = pools.iter().map(|spec| pool(spec, scripts)).collect();
    let findings = neap_ec2::check(cluster, &pools).await.into_iter().map(|it| Finding {
        pool: it.pool,
        check: it.key,
        verdict: match it.verdict {
            neap_ec2::Verdict::Passed => Verdict::Passed,
            neap_ec2::Verdict::Warning => Verdict::Warning,
            _ => Verdict::Failed,
        },
        detail: it.detail,
        remedy: it.remedy,
    });
    findings.collect()
}

/// This machine's id, and its private and public addresses.
pub(super) async fn own_machine() -> Result<(MachineId, IpAddr, Option<IpAddr>), Error> {
    let metadata = metadata()?;
    let addresses = metadata.addresses().await.map_err(Error::failed)?;
    let private = addresses.private.ok_or(Error::failure("this machine has no private address"))?;
    Ok((metadata.instance_id().await.map_err(Error::failed)?, private, addresses.public))
}

/// Waits until EC2 says that it takes this machine back.
pub(super) async fn spot_notice() -> Result<(), Error> {
    metadata()?.spot_notice(NOTICE_INTERVAL).await;
    Ok(())
}

fn metadata() -> Result<Metadata, Error> {
    let named = env::var("AWS_EC2_METADATA_SERVICE_ENDPOINT").ok().filter(|it| !it.is_empty());
    let base = named.as_deref().unwrap_or(Metadata::BASE);
    Metadata::new(base.trim_end_matches('/')).map_err(Error::failed)
}

fn fault(error: Ec2Error) -> Fault {
    let message = error.to_string();
    Fault { place: Some((error.pool, error.key)), message }
}

fn at(pool: Ec2Pool, site: &Site) -> Ec2Pool {
    let pool = site.region.iter().fold(pool, Ec2Pool::region);
    site.endpoint.iter().fold(pool, Ec2Pool::endpoint)
}

fn pool(spec: &PoolSpec, scripts: &Arc<Scripts>) -> Ec2Pool {
    let types = spec.types.iter().map(|TypeSpec { name, price, resources }| {
        price.iter().copied().fold(Ec2Type::new(name).resources(resources.clone()), Ec2Type::price)
    });
    let market = match spec.market {
        Market::Spot => Ec2Market::Spot,
        Market::OnDemand => Ec2Market::OnDemand,
        Market::SpotWithFallback => Ec2Market::SpotWithFallback,
    };
    let mut pool = at(Ec2Pool::new(spec.name.clone()), &spec.site)
        .types(types)
        .market(market)
        .subnets(&spec.subnets)
        .security_groups(&spec.security_groups)
        .boot(scripts.clone());
    pool = spec.image.iter().fold(pool, Ec2Pool::image);
    pool = spec.public_address.into_iter().fold(pool, Ec2Pool::public_address);
    pool = spec.instance_profile.iter().fold(pool, Ec2Pool::instance_profile);
    pool = spec.key_pair.iter().fold(pool, Ec2Pool::key_pair);
    pool = spec.serves.into_iter().fold(pool, Ec2Pool::serves);
    pool = spec.disk_gib.into_iter().fold(pool, Ec2Pool::disk_gib);
    pool = spec.tags.iter().fold(pool, |pool, (key, value)| pool.tag(key, value));
    spec.user_data.iter().fold(pool, Ec2Pool::user_data)
}

#[async_trait]
impl Boot for Scripts {
    async fn user_data(&self, launch: &Launch) -> Result<String, Cause> {
        Ok(self.script_for(&launch.request, &launch.offering, launch.architecture.as_str())?)
    }
}
