//! What one pool can launch. The main type is [`Catalogue`].

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use neap_cloud::{Market, Offering};
use neap_types::Money;
use tokio::{
    sync::Mutex,
    time::{Instant, timeout},
};

use crate::{
    Architecture, Ec2Market, Ec2Pool,
    api::Api,
    error::Problem,
    hardware::{self, Hardware},
    image::{self, Image},
    network::{self, SecurityGroup, Subnet},
    prices::SpotPrices,
};

/// Spot prices move a few times a day.
const PRICES_LAST: Duration = Duration::from_secs(300);
const PRICES_DEADLINE: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub(crate) struct Catalogue {
    pub(crate) pool: Ec2Pool,
    pub(crate) api: Arc<Api>,
    pub(crate) security_groups: Vec<SecurityGroup>,
    pub(crate) items: Vec<Item>,
    /// With the time at which they were last asked for.
    prices: Mutex<(SpotPrices, Instant)>,
}

/// An offering, and what it takes to launch it.
#[derive(Debug)]
pub(crate) struct Item {
    pub(crate) offering: Offering,
    pub(crate) architecture: Architecture,
    pub(crate) image: Image,
    /// The ids of those in its zone. There is at least one.
    pub(crate) subnets: Vec<String>,
}

/// All that EC2 has said about a pool. `hardware` and `images` follow the pool's types.
pub(crate) struct Survey {
    pub(crate) hardware: Vec<Hardware>,
    pub(crate) images: Vec<Image>,
    pub(crate) subnets: Vec<Subnet>,
    pub(crate) security_groups: Vec<SecurityGroup>,
    pub(crate) prices: SpotPrices,
}

impl Catalogue {
    pub(crate) async fn read(pool: Ec2Pool, api: Arc<Api>) -> Result<Self, Problem> {
        let machines = async {
            let hardware = hardware::describe(&api, &pool.types).await?;
            let (images, prices) =
                tokio::join!(image::choose(&api, &pool, &hardware), SpotPrices::read(&api, &pool));
            Ok::<_, Problem>((hardware, images?, prices?))
        };
        let network = async {
            let subnets = network::subnets(&api, &pool).await?;
            let groups = network::security_groups(&api, &pool, &subnets[0].vpc).await?;
            Ok::<_, Problem>((subnets, groups))
        };
        let (machines, network) = tokio::join!(Box::pin(machines), Box::pin(network));
        let ((hardware, images, prices), (subnets, security_groups)) = (machines?, network?);
        Self::new(pool, api, Survey { hardware, images, subnets, security_groups, prices })
    }

    pub(crate) fn new(pool: Ec2Pool, api: Arc<Api>, survey: Survey) -> Result<Self, Problem> {
        let mut items = Vec::new();
        for index in 0..pool.types.len() {
            items.extend(items_of_type(&pool, &survey, index)?);
        }
        let prices = Mutex::new((survey.prices, Instant::now()));
        Ok(Self { pool, api, security_groups: survey.security_groups, items, prices })
    }

    /// Never fails, since an old price serves a fleet better than none.
    pub(crate) async fn offerings(&self) -> Vec<Offering> {
        let mut cache = self.prices.lock().await;
        let (prices, asked) = &mut *cache;
        if asked.elapsed() >= PRICES_LAST {
            *asked = Instant::now();
            let pool = &self.pool.name;
            match timeout(PRICES_DEADLINE, SpotPrices::read(&self.api, &self.pool)).await {
                Ok(Ok(newer)) => prices.update(newer),
                Ok(Err(problem)) => tracing::warn!(%pool, "spot prices are old: {}", problem.cause),
                Err(_) => tracing::warn!(%pool, "spot prices are old: EC2 does not answer"),
            }
        }
        let mut offerings: Vec<_> = self.items.iter().map(|it| it.offering.clone()).collect();
        for it in offerings.iter_mut().filter(|it| it.market == Market::Spot) {
            let zone = it.zone.as_deref().unwrap_or_default();
            it.price = prices.get(&it.machine_type, zone).unwrap_or(it.price);
        }
        offerings
    }
}

fn items_of_type(pool: &Ec2Pool, survey: &Survey, index: usize) -> Result<Vec<Item>, Problem> {
    let (hardware, name) = (&survey.hardware[index], &pool.types[index].name);
    let mut zones = BTreeMap::<_, Vec<_>>::new();
    for subnet in survey.subnets.iter().filter(|it| hardware.zones.contains(&it.zone)) {
        zones.entry(&subnet.zone).or_default().push(subnet.id.clone());
    }
    if zones.is_empty() {
        let cause = format!("`{name}` is sold in none of the subnets' zones");
        let remedy = format!("add a subnet in one of {}, or drop the type", list(&hardware.zones));
        return Err(Problem::new("subnets", cause, remedy));
    }
    let mut items = Vec::new();
    for (zone, subnets) in zones {
        let at = |price: Money| {
            Offering::new(pool.name.as_str(), name, hardware.resources.clone(), price).in_zone(zone)
        };
        let spot = survey.prices.get(name, zone).map(|price| at(price).spot());
        let on_demand = pool.types[index].price.filter(|_| pool.market != Ec2Market::Spot).map(at);
        items.extend(spot.into_iter().chain(on_demand).map(|offering| Item {
            offering,
            architecture: hardware.architecture,
            image: survey.images[index].clone(),
            subnets: subnets.clone(),
        }));
    }
    if items.is_empty() {
        let cause = format!("`{name}` has no spot price in the subnets' zones");
        let remedy = "drop the type, or give it a price and let the market be on-demand";
        return Err(Problem::new("types", cause, remedy));
    }
    Ok(items)
}

pub(crate) fn list(names: &BTreeSet<String>) -> String {
    names.iter().map(String::as_str).collect::<Vec<_>>().join(", ")
}
