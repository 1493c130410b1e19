//! Runs the adaptive rule for each offering, on sizing's counts.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use neap_types::{OfferingId, Time};

use super::{Pass, Reconciler};
use crate::{
    adaptive::{Adaptive, Advice, WAIT_COUNT, Workers},
    instances::{Change, Instance, InstanceId, Kind, Status},
    sizing::Order,
};

/// The rule of an offering that has a surplus. Any other has no strikes to remember.
#[derive(Default)]
pub(super) struct Pace {
    rule: Adaptive<InstanceId>,
    next_tick: Time,
}

impl Reconciler {
    /// The least time from a machine's first strike to its last.
    pub(super) fn notice(&self) -> Duration {
        self.timing.tick * (WAIT_COUNT - 1)
    }

    pub(super) fn adapt(
        &mut self,
        mut orders: BTreeMap<OfferingId, Vec<Order>>,
        surplus: &BTreeSet<InstanceId>,
        pass: &mut Pass<'_>,
    ) {
        self.review_queue(&mut orders, pass);
        orders.retain(|_, orders| !orders.is_empty());
        let spare = surplus.iter().filter_map(|&id| pass.records().get(id)?.offering.clone());
        let changing: BTreeSet<_> = spare.chain(orders.keys().cloned()).collect();
        self.paces.retain(|offering, _| changing.contains(offering));

        // Growth waits for no tick, but strikes come no faster however often a pass is made.
        let mut due = BTreeMap::<_, Vec<_>>::new();
        for offering in changing {
            let pace = self.paces.entry(offering.clone()).or_default();
            if orders.contains_key(&offering) || pass.is_due(pace.next_tick) {
                due.insert(offering, Vec::new());
            }
        }
        if due.is_empty() {
            return;
        }
        for instance in pass.select(|status| status.is_starting() || status == Status::Running) {
            let planned = instance.offering.as_ref().and_then(|offering| due.get_mut(offering));
            if let Some(planned) = planned.filter(|_| instance.kind == Kind::Worker) {
                planned.push(instance);
            }
        }
        for (offering, planned) in due {
            let orders = orders.remove(&offering).unwrap_or_default();
            match self.tick(&offering, &planned, orders.len(), surplus, pass) {
                Advice::Same => {}
                Advice::Up(_) => self.queue(&offering, orders, pass),
                Advice::Down(instances) => {
                    instances.into_iter().for_each(|id| self.close(id, pass))
                }
            }
        }
    }

    /// Gives orders to the queued instances. The rest cost nothing yet, so they need no strikes.
    fn review_queue(&mut self, orders: &mut BTreeMap<OfferingId, Vec<Order>>, pass: &mut Pass<'_>) {
        const UNWANTED: &str = "it is no longer wanted";
        for instance in pass.select(|status| status == Status::Queued) {
            match instance.offering.as_ref().and_then(|offering| orders.get_mut(offering)?.pop()) {
                Some(order) => self.assign(instance.id, order, pass),
                None => {
                    pass.end(&instance, UNWANTED);
                    self.decisions.note(pass.now, &instance, -1, UNWANTED);
                }
            }
        }
    }

    fn tick(
        &mut self,
        offering: &OfferingId,
        planned: &[Arc<Instance>],
        more: usize,
        surplus: &BTreeSet<InstanceId>,
        pass: &mut Pass<'_>,
    ) -> Advice<InstanceId> {
        let ids = |wanted: &dyn Fn(&Instance) -> bool| -> BTreeSet<_> {
            planned.iter().filter(|it| wanted(it)).map(|it| it.id).collect()
        };
        let is_spare = |it: &Instance| surplus.contains(&it.id);
        let has_arrived = |it: &Instance| it.status() == Status::Running;
        let workers = Workers {
            plan: ids(&|_| true),
            // A late machine that tasks count on, or whose launch is unsettled, is not for closing.
            requested: ids(&|it| has_arrived(it) || is_spare(it)),
            observed: ids(&has_arrived),
        };
        let target = if more > 0 { planned.len() + more } else { ids(&|it| !is_spare(it)).len() };
        let pace = self.paces.entry(offering.clone()).or_default();
        let advice =
            pace.rule.tick(target, &workers, |_| ids(&|it| has_arrived(it) && is_spare(it)));
        if !pace.rule.strikes().is_empty() {
            pace.next_tick = pass.now + self.timing.tick;
            pass.is_due(pace.next_tick);
        }
        advice
    }

    fn queue(&mut self, offering: &OfferingId, orders: Vec<Order>, pass: &mut Pass<'_>) {
        for order in orders {
            let reason = match order.load.mix().is_empty() {
                true => "the pool's minimum needs it",
                false => "waiting tasks need it",
            };
            let id = pass.records().next_id();
            pass.insert(Change::Queued { offering: offering.clone() }, reason);
            pass.records().get(id).inspect(|it| self.decisions.note(pass.now, it, 1, reason));
            self.assign(id, order, pass);
        }
    }

    fn assign(&mut self, instance: InstanceId, order: Order, pass: &mut Pass<'_>) {
        self.loads.insert(instance, order.load);
        pass.sponsors.insert(instance, order.sponsors);
    }

    fn close(&mut self, id: InstanceId, pass: &mut Pass<'_>) {
        const IDLE: &str = "it is idle";
        const UNNEEDED: &str = "its tasks went before it had booted";
        let Some(instance) = pass.records().get(id).cloned() else { return };
        if instance.status() == Status::Running {
            pass.update(id, Change::StopRequested, IDLE);
            self.decisions.note(pass.now, &instance, -1, IDLE);
        } else {
            pass.end(&instance, UNNEEDED);
            self.decisions.note(pass.now, &instance, -1, UNNEEDED);
        }
    }
}
