//! Checks the fleet's log and its calls against the machines that truly run.

use std::collections::BTreeMap;

use neap_cloud::Shape;
use neap_fleet::instances::{Batch, Change, Records, Status};
use neap_memory::TrueMachine;
use neap_storage::State;
use neap_types::{MachineId, Money, RequestId};

use super::{Invariant, Oracle, Truth};

/// Every launch that has ever been on record.
pub(super) type Launches = BTreeMap<RequestId, Launch>;

#[derive(Default)]
pub(super) struct Launch {
    shape: Shape,
    /// Whether the records have concluded that it will bring no more machines.
    is_given_up: bool,
    machines: Shape,
}

fn is_leaving(records: &Records, machine: &MachineId) -> bool {
    use Status::*;
    records.instances().any(|it| {
        it.machine.as_ref() == Some(machine)
            && !matches!(it.status(), Allocated | Installing | Running | StopRequested)
    })
}

impl Oracle {
    pub(super) fn committed_batch(&self, truth: &mut Truth, batch: &Batch) {
        for update in &batch.updates {
            let instance = truth.records.get(update.instance);
            match &update.change {
                Change::Requested { request, offering } => {
                    let launch = truth.launches.entry(request.clone()).or_default();
                    *launch.shape.entry(offering.clone()).or_default() += 1;
                }
                Change::Queued { .. } => {
                    let request = instance.and_then(|it| it.request.as_ref());
                    if let Some(launch) = request.and_then(|it| truth.launches.get_mut(it)) {
                        launch.is_given_up = true;
                        self.check(Invariant::NoDoubleLaunch, launch.machines.is_empty(), || {
                            format!("{request:?} is queued again, and has launched machines")
                        });
                    }
                }
                _ => {}
            }
        }
        truth.records.apply(batch);
        let ended = batch.updates.iter().filter(|update| update.change == Change::Terminated);
        for machine in ended.filter_map(|it| truth.records.get(it.instance)?.machine.as_ref()) {
            let runs = self.cloud.running().iter().any(|it| it.id == *machine);
            self.check(Invariant::TerminatedIsGone, !runs, || format!("{machine} runs"));
        }
        self.check_spend(truth);
    }

    /// Takes in a call to launch, before it is sent.
    pub(crate) fn launching(&self, request: &RequestId, shape: &Shape) {
        self.recorder.note(format_args!("launch {request}: {shape:?}"));
        let truth = self.truth();
        let recorded = truth.launches.get(request).map(|launch| &launch.shape);
        self.check(Invariant::LaunchIsDurable, recorded == Some(shape), || {
            format!("{request} asks for {shape:?}, and the log has {recorded:?}")
        });
    }

    pub(crate) fn launched(&self, TrueMachine { id, request, offering, .. }: &TrueMachine) {
        self.recorder.note(format_args!("{id} is launched as {} by {request}", offering.id));
        self.recorder.count("machines");
        let truth = &mut *self.truth();
        let launch = truth.launches.entry(request.clone()).or_default();
        let count = launch.machines.entry(offering.id.clone()).or_default();
        *count += 1;
        let is_awaited = !launch.is_given_up && Some(&*count) <= launch.shape.get(&offering.id);
        self.check(Invariant::NoDoubleLaunch, is_awaited, || {
            format!("{request} has launched {id}, for which no instance waited")
        });

        let mut members = self.cloud.running();
        members
            .retain(|it| it.offering.pool == offering.pool && !is_leaving(&truth.records, &it.id));
        let price: Money = members.iter().map(|it| it.offering.price).sum();
        for pool in self.scenario.pools.iter().filter(|pool| pool.name == offering.pool) {
            self.check(Invariant::PoolMaximum, members.len() <= pool.size.max as usize, || {
                format!("{id} makes {} in `{}`, of {}", members.len(), pool.name, pool.size.max)
            });
            if let Some(cap) = pool.max_price_per_hour {
                self.check(Invariant::HourlyCap, price <= cap, || {
                    format!("{id} takes `{}` to {price} an hour, of {cap}", pool.name)
                });
            }
        }
    }

    /// Names what runs above a pool's minimum, or is on record and does not run.
    pub(crate) fn surplus(&self) -> Option<String> {
        let running = self.cloud.running();
        let above_minimum = self.scenario.pools.iter().find_map(|pool| {
            let count = running.iter().filter(|it| it.offering.pool == pool.name).count();
            (count > pool.size.min as usize)
                .then(|| format!("`{}` has {count} machines", pool.name))
        });
        above_minimum.or_else(|| {
            let truth = self.truth();
            let mut open = truth.records.instances().filter(|it| !it.status().is_final());
            let ghost =
                open.find(|it| running.iter().all(|true_| it.machine.as_ref() != Some(&true_.id)))?;
            Some(format!("instance {} is {:?}, and has no machine", ghost.id, ghost.status()))
        })
    }
}
