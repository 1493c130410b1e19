//! Spot prices, which in moto are all the same.

use super::{
    moto::Moto,
    query::{Answer, Call},
    xml::Element,
};

/// For an hour: a cent for each GiB of memory, and 1% more in each later zone.
fn spot_price(memory_mib: f64, zone: &str) -> f64 {
    let rank = zone.bytes().last().map_or(0, |letter| letter.saturating_sub(b'a'));
    memory_mib / 1024.0 * (100.0 + f64::from(rank)) / 10_000.0
}

pub(super) fn history(moto: &Moto, call: &Call) -> Answer {
    let mut names = call.list("InstanceType");
    names.extend(call.filters().remove("instance-type").unwrap_or_default());
    let mut history = Vec::new();
    for name in names {
        let sizes = moto.ask(&Call::new("DescribeInstanceTypes").with("InstanceType.1", name))?;
        let memory_mib =
            sizes.text("instanceTypeSet/item/memoryInfo/sizeInMiB").parse().unwrap_or(0.0);
        let zones = Call::new("DescribeInstanceTypeOfferings")
            .with("LocationType", "availability-zone")
            .with("Filter.1.Name", "instance-type")
            .with("Filter.1.Value.1", name);
        for offering in moto.ask(&zones)?.items("instanceTypeOfferingSet") {
            let zone = offering.text("location");
            let price = spot_price(memory_mib, zone);
            // EC2 also gives the price that held before the newest change.
            history.push(entry(name, zone, price, "2026-01-02T00:00:00.000Z"));
            history.push(entry(name, zone, price * 3.0, "2026-01-01T00:00:00.000Z"));
        }
    }
    let history = Element::parent("spotPriceHistorySet", history);
    Ok(Element::parent(
        "DescribeSpotPriceHistoryResponse",
        [history, Element::leaf("nextToken", "")],
    ))
}

fn entry(machine_type: &str, zone: &str, price: f64, time: &str) -> Element {
    let fields = [
        ("instanceType", machine_type),
        ("availabilityZone", zone),
        ("productDescription", "Linux/UNIX"),
        ("spotPrice", &format!("{price:.6}")),
        ("timestamp", time),
    ];
    Element::parent("item", fields.map(|(name, text)| Element::leaf(name, text)))
}
