//! What machines have shown of themselves. The main type is [`Lessons`].

use std::{collections::BTreeMap, time::Duration};

use neap_cloud::Offering;
use neap_types::{OfferingId, PoolName, Resources};

#[derive(Default)]
pub(super) struct Lessons {
    boot_time: Option<Duration>,
    /// By pool and machine type, since a type has one size in every zone and market.
    sizes: BTreeMap<(PoolName, String), Size>,
}

struct Size {
    promised: Resources,
    real: Resources,
}

impl Lessons {
    pub(super) fn boot_time(&self) -> Option<Duration> {
        self.boot_time
    }

    /// A moving mean, so that one slow boot sways it little.
    pub(super) fn booted_in(&mut self, time: Duration) {
        self.boot_time = Some(self.boot_time.map_or(time, |mean| (mean * 3 + time) / 4));
    }

    /// Shrinks the offering's type to what one of its machines has, if that is less.
    pub(super) fn measure(
        &mut self,
        offering: &OfferingId,
        shown: &Resources,
        offerings: &mut BTreeMap<OfferingId, Offering>,
    ) {
        let Some(offering) = offerings.get(offering) else { return };
        let mut lacking = offering.resources.clone();
        lacking.subtract(shown, 1);
        // A missing GPU is a fault of one machine's set-up, and says nothing of its type.
        let lacking = lacking.with("gpu", 0);
        if lacking.is_empty() {
            return;
        }
        let (kind, mut real) = (type_of(offering), offering.resources.clone());
        real.subtract(&lacking, 1);
        tracing::info!("{} has only {real}, not {}", offering.machine_type, offering.resources);
        let promised = offering.resources.clone();
        let size = self.sizes.entry(kind.clone());
        size.or_insert(Size { promised, real: Resources::default() }).real = real.clone();
        for offering in offerings.values_mut().filter(|it| type_of(it) == kind) {
            offering.resources = real.clone();
        }
    }

    /// Corrects a newly read offering. A lesson lasts until the catalogue changes its promise.
    pub(super) fn correct(&mut self, mut offering: Offering) -> Offering {
        let kind = type_of(&offering);
        match self.sizes.get(&kind) {
            Some(size) if size.promised == offering.resources => {
                offering.resources = size.real.clone();
            }
            _ => drop(self.sizes.remove(&kind)),
        }
        offering
    }
}

fn type_of(offering: &Offering) -> (PoolName, String) {
    (offering.pool.clone(), offering.machine_type.clone())
}
