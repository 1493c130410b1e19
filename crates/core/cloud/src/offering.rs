//! What a provider sells.

use neap_types::{Money, OfferingId, PoolName, Resources};
use serde::{Deserialize, Serialize};

/// One machine type, in one pool, zone and market.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Offering {
    /// Names this offering in launches and listings.
    pub id: OfferingId,
    /// The pool whose limits it counts against.
    pub pool: PoolName,
    /// The provider's name for the hardware.
    pub machine_type: String,
    /// Where it runs, if the provider has zones.
    pub zone: Option<String>,
    /// How it is bought.
    pub market: Market,
    /// What tasks may use on one machine.
    pub resources: Resources,
    /// The price of one machine for an hour.
    pub price: Money,
}

/// How a machine is bought.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Market {
    /// Cheap, and the provider may take it back.
    Spot,
    /// Kept until it is ended.
    OnDemand,
}

impl Offering {
    /// An on-demand offering with no zone, whose id is `POOL/TYPE`.
    pub fn new(pool: &str, machine_type: &str, resources: Resources, price: Money) -> Self {
        Self {
            id: format!("{pool}/{machine_type}").into(),
            pool: pool.into(),
            machine_type: machine_type.to_owned(),
            zone: None,
            market: Market::OnDemand,
            resources,
            price,
        }
    }

    /// Places it in a zone, which joins its id.
    #[must_use]
    pub fn in_zone(self, zone: &str) -> Self {
        Self { id: format!("{}/{zone}", self.id).into(), zone: Some(zone.to_owned()), ..self }
    }

    /// Moves it to the spot market, which joins its id.
    #[must_use]
    pub fn spot(self) -> Self {
        Self { id: format!("{}/spot", self.id).into(), market: Market::Spot, ..self }
    }
}
