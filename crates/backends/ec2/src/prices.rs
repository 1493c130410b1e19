//! Reads spot prices. The main type is [`SpotPrices`].

use std::{collections::BTreeMap, time::SystemTime};

use aws_sdk_ec2::{
    operation::describe_spot_price_history::DescribeSpotPriceHistoryOutput,
    types::{InstanceType, SpotPrice},
};
use neap_types::Money;

use crate::{Ec2Market, Ec2Pool, api::Api, error::Problem};

/// The price of an hour, by type and zone.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct SpotPrices(BTreeMap<(String, String), Money>);

impl SpotPrices {
    pub(crate) async fn read(api: &Api, pool: &Ec2Pool) -> Result<Self, Problem> {
        if pool.market == Ec2Market::OnDemand {
            return Ok(Self::default());
        }
        let types = pool.types.iter().map(|it| InstanceType::from(&*it.name)).collect();
        // A history that starts now holds the last change before now, which is the present price.
        let call = (api.client.describe_spot_price_history().set_instance_types(Some(types)))
            .product_descriptions("Linux/UNIX")
            .product_descriptions("Linux/UNIX (Amazon VPC)")
            .start_time(SystemTime::now().into());
        let pages = api.read_pages(
            "DescribeSpotPriceHistory",
            |token| call.clone().set_next_token(token).send(),
            DescribeSpotPriceHistoryOutput::next_token,
        );
        let pages = pages.await.map_err(|it| it.blame("types", "check each type's name"))?;
        Ok(Self::latest(pages.iter().flat_map(|page| page.spot_price_history()).collect()))
    }

    fn latest(mut history: Vec<&SpotPrice>) -> Self {
        history.sort_by_key(|it| it.timestamp().map(|at| (at.secs(), at.subsec_nanos())));
        let mut prices = BTreeMap::new();
        prices.extend(history.into_iter().filter_map(|it| {
            let key = (it.instance_type()?.as_str().to_owned(), it.availability_zone()?.to_owned());
            Some((key, Money::from_units(it.spot_price()?.parse().ok()?)?))
        }));
        Self(prices)
    }

    pub(crate) fn get(&self, machine_type: &str, zone: &str) -> Option<Money> {
        self.0.get(&(machine_type.to_owned(), zone.to_owned())).copied()
    }

    /// Keeps a price that `newer` lacks.
    pub(crate) fn update(&mut self, newer: Self) {
        self.0.extend(newer.0);
    }
}

#[cfg(test)]
mod tests {
    use aws_sdk_ec2::primitives::DateTime;

    use super::*;

    #[test]
    fn the_newest_readable_price_of_each_zone_counts() {
        let history = [("a", 2, "0.5"), ("a", 1, "0.9"), ("b", 1, "0.25"), ("b", 2, "NaN")];
        let history = history.map(|(zone, at, price)| {
            let entry = SpotPrice::builder().instance_type("m5.large".into()).spot_price(price);
            entry.availability_zone(zone).timestamp(DateTime::from_secs(at)).build()
        });
        let prices = SpotPrices::latest(history.iter().collect());
        let found = ["a", "b", "c"].map(|zone| prices.get("m5.large", zone).map(Money::as_units));
        assert_eq!(found, [Some(0.5), Some(0.25), None]);
    }
}
