//! What the pools' limits mean for a job. The main type is [`Capacity`].

use neap_cloud::Offering;
use neap_protocol::WorkerRange;
use neap_scheduler::{Room, StageSpec};
use neap_types::{Money, Resources};

use crate::Pool;

/// What the pools could offer one command.
#[derive(Debug)]
pub struct Capacity {
    /// Each with the size that holds for the command.
    pools: Vec<(Pool, Vec<Offering>)>,
}

impl Capacity {
    /// For a command that gives `asked` as its `--workers`.
    pub fn new(pools: &[Pool], offerings: &[Offering], asked: Option<WorkerRange>) -> Self {
        let pools = pools.iter().map(|pool| {
            let own = offerings.iter().filter(|offering| offering.pool == pool.name);
            (Pool { size: pool.size_for(&[asked]), ..pool.clone() }, own.cloned().collect())
        });
        Self { pools: pools.collect() }
    }

    /// The most tasks of this size that could run at once, with one type in each pool.
    pub fn slots(&self, need: &Resources) -> u64 {
        let per_pool = self.pools.iter().map(|(pool, offerings)| {
            let slots = offerings.iter().map(|offering| {
                Room::new(offering.resources.clone(), None)
                    .copies(need)
                    .saturating_mul(most(pool, offering))
            });
            slots.max().unwrap_or(0)
        });
        per_pool.fold(0, u64::saturating_add)
    }

    /// Refuses a stage whose tasks no machine within the limits could hold.
    pub fn check(&self, stage: &StageSpec) -> Result<(), String> {
        let (name, need) = (&stage.name, &stage.resources);
        if self.slots(need) > 0 {
            return Ok(());
        }
        let allowed = self.offerings().filter(|(pool, offering)| most(pool, offering) > 0);
        // The largest in what the task lacks, which need not be the one with the most CPUs.
        let nearest = allowed.map(|(_, it)| &it.resources).max_by_key(|&it| (cover(need, it), it));
        let offer = match nearest {
            Some(largest) => format!("the largest worker on offer has {largest}"),
            None => "no pool may have a worker".to_owned(),
        };
        let fitting = self.offerings().filter(|(_, offering)| need.fits(&offering.resources));
        let remedy = match fitting.min_by_key(|(_, offering)| offering.price) {
            None => {
                "it fits no type, so ask for less, add a type to the cluster file, or first start a \
                 `neap worker` that has it".to_owned()
            }
            Some((pool, Offering { machine_type, price, .. })) => {
                let limit = match pool.max_price_per_hour.filter(|cap| cap < price) {
                    Some(cap) => format!("max_price_per_hour is {cap} and it costs {price}"),
                    None => "max is 0 (in the cluster file, or by `neap fleet scale`)".to_owned(),
                };
                format!(
                    "the type `{machine_type}` would hold it, but is over a limit of the pool `{}`, \
                     whose {limit}; raise that, or ask for less",
                    pool.name
                )
            }
        };
        Err(format!("each task of `{name}` needs {need}, and {offer}: {remedy}"))
    }

    fn offerings(&self) -> impl Iterator<Item = (&Pool, &Offering)> {
        self.pools.iter().flat_map(|(pool, own)| own.iter().map(move |offering| (pool, offering)))
    }
}

/// How many machines of one type a pool may have.
fn most(pool: &Pool, offering: &Offering) -> u64 {
    let cap = pool.max_price_per_hour.map(Money::as_nanos);
    let paid_for = cap.and_then(|cap| cap.checked_div(offering.price.as_nanos()));
    paid_for.unwrap_or(u64::MAX).min(pool.size.max.into())
}

/// How much of the scarcest part of `need` is in `room`, in thousandths.
fn cover(need: &Resources, room: &Resources) -> Option<u128> {
    need.iter().map(|(name, need)| u128::from(room.get(name)) * 1000 / u128::from(need)).min()
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use neap_scheduler::Source;

    use super::*;

    fn capacity(max: u32, cap: f64) -> Capacity {
        let money = |units| Money::from_units(units).unwrap();
        let types = [("wide", "cpu=16,memory=8GiB", 4.0), ("deep", "cpu=2,memory=64GiB", 1.0)];
        let offerings = types
            .map(|(name, has, price)| Offering::new("p", name, has.parse().unwrap(), money(price)));
        let pool = Pool {
            name: "p".into(),
            size: WorkerRange { min: 0, max },
            idle: Duration::ZERO,
            max_price_per_hour: Some(money(cap)),
            follows_commands: false,
        };
        Capacity::new(&[pool], &offerings, None)
    }

    #[test]
    fn slots_keep_to_the_maximum_and_the_cap() {
        for (max, cap, slots) in [(3, 100.0, 48), (3, 9.0, 32), (3, 3.9, 6), (0, 9.0, 0)] {
            assert_eq!(capacity(max, cap).slots(&Resources::cpus(1)), slots);
        }
    }

    #[test]
    fn a_refusal_names_the_nearest_size_and_the_limit_in_the_way() {
        for (max, cap, need, sayings) in [
            (3, 9.0, "cpu=32", ["has cpu=16,", "fits no type"]),
            (3, 9.0, "cpu=1,memory=99GiB", ["has cpu=2,memory=64GiB", "fits no type"]),
            (3, 3.0, "cpu=8", ["has cpu=2,", "max_price_per_hour is 3.00 and it costs 4.00"]),
            (0, 9.0, "cpu=1", ["no pool may have a worker", "max is 0"]),
        ] {
            let mut stage = StageSpec::new("s", Vec::new(), Source::Count(1));
            stage.resources = need.parse().unwrap();
            let message = capacity(max, cap).check(&stage).unwrap_err();
            assert!(sayings.iter().all(|it| message.contains(it)), "{message}");
        }
    }
}
