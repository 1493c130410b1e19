//! The best plan for a handful of tasks, by trying every place for each.

use neap_cloud::Offering;
use neap_types::{Money, Resources};

use crate::case::Case;

/// The fewest tasks left out, and the lowest price with that many.
pub(crate) fn optimum(case: &Case) -> (u64, Money) {
    let each = |entries: &[(Resources, u64)]| -> Vec<Resources> {
        entries.iter().flat_map(|(it, count)| vec![it.clone(); *count as usize]).collect()
    };
    let best = (u64::MAX, Money::ZERO);
    let mut trial = Trial { case, gaps: each(&case.rooms), launches: Vec::new(), best };
    trial.place(&each(&case.demands), 0, Money::ZERO);
    trial.best
}

struct Trial<'a> {
    case: &'a Case,
    gaps: Vec<Resources>,
    launches: Vec<(&'a Offering, u64)>,
    best: (u64, Money),
}

impl Trial<'_> {
    fn place(&mut self, tasks: &[Resources], unmet: u64, price: Money) {
        if (unmet, price) >= self.best {
            return;
        }
        let Some((task, later)) = tasks.split_first() else {
            self.best = (unmet, price);
            return;
        };
        for index in 0..self.gaps.len() {
            if task.fits(&self.gaps[index]) {
                self.gaps[index].subtract(task, 1);
                self.place(later, unmet, price);
                self.gaps[index].add(task, 1);
            }
        }
        for offering in self.case.offerings.iter().filter(|it| task.fits(&it.resources)) {
            self.launches.push((offering, 1));
            if self.case.obstacle(&self.launches).is_none() {
                let mut gap = offering.resources.clone();
                gap.subtract(task, 1);
                self.gaps.push(gap);
                self.place(later, unmet, price + offering.price);
                self.gaps.pop();
            }
            self.launches.pop();
        }
        self.place(later, unmet + 1, price);
    }
}
