//! Cases from seeds.

use fastrand::Rng;
use neap_cloud::Offering;
use neap_types::{Money, Resources};

use crate::case::Case;

const GIB: u64 = 1 << 30;
const POOLS: [&str; 2] = ["a", "b"];

/// Up to `most` tasks of each shape, with fractional CPUs, odd sizes and a custom resource.
pub(crate) fn case(
    rng: &mut Rng,
    offerings: usize,
    shapes: usize,
    most: u64,
    rooms: usize,
) -> Case {
    let are_free = rng.u8(..10) == 0;
    let mut case = Case::default();
    for index in 0..offerings {
        let cpus = 2 << rng.u64(..5);
        let memory = cpus * rng.u64(1800..8000) * (GIB / 1000);
        let (gpus, licences) = (rng.u64(..8).saturating_sub(5), rng.u64(..8).saturating_sub(4));
        let fair = cpus * 30 + memory / GIB * 4 + gpus * 400;
        let price = Money::from_nanos(if are_free { 0 } else { fair * rng.u64(80..120) * 10_000 });
        let resources = resources(cpus * 1000, memory, gpus, licences);
        case.offerings.push(Offering::new(
            POOLS[rng.usize(..2)],
            &format!("t{index}"),
            resources,
            price,
        ));
    }
    case.demands = (0..shapes).map(|_| (piece(rng, 24), rng.u64(1..=most))).collect();
    case.rooms = (0..rooms).map(|_| (piece(rng, 40), rng.u64(1..=2))).collect();
    case
}

/// Adds limits that are about as likely to bind as not.
pub(crate) fn restrict(rng: &mut Rng, case: &mut Case) {
    let tasks: u64 = case.demands.iter().map(|it| it.1).sum();
    let money = |rng: &mut Rng| Money::from_nanos(rng.u64(..=tasks * 300_000_000));
    for pool in POOLS {
        if rng.bool() {
            case.machine_limits.insert(pool.into(), rng.u64(..=1 + tasks / 4));
        }
        if rng.u8(..3) == 0 {
            case.price_limits.insert(pool.into(), money(rng));
        }
    }
    case.budget = (rng.u8(..3) == 0).then(|| money(rng));
    case.barred =
        case.offerings.iter().filter(|_| rng.u8(..6) == 0).map(|it| it.id.clone()).collect();
}

fn piece(rng: &mut Rng, quarter_cpus: u64) -> Resources {
    let (gpus, licences) = (u64::from(rng.u8(..8) == 0), u64::from(rng.u8(..8) == 0));
    resources(rng.u64(1..=quarter_cpus) * 250, rng.u64(..quarter_cpus * GIB), gpus, licences)
}

fn resources(millicpus: u64, memory: u64, gpus: u64, licences: u64) -> Resources {
    let plain = Resources::default().with("cpu", millicpus).with("memory", memory);
    plain.with("gpu", gpus * 1000).with("licence", licences * 1000)
}
