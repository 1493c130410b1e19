//! Checks budgets against the books, and against the machines' true lifetimes.

use std::{collections::BTreeMap, time::Duration};

use neap_memory::TrueMachine;
use neap_scheduler::{Job, JobId, StageId, StageSpec};
use neap_types::{MachineId, Money};
use tokio::time::Instant;

use super::{Invariant, Oracle, Truth};

/// The parts of machines' lives that no controller could have prevented.
pub(super) type Excuses = BTreeMap<MachineId, Excuse>;

#[derive(Default)]
pub(super) struct Excuse {
    /// From when the provider was asked to end it, or it had no worker left to end it.
    from: Option<Instant>,
    frozen: Duration,
}

fn end_of(machine: &TrueMachine) -> Instant {
    machine.ended.unwrap_or_else(Instant::now)
}

impl Oracle {
    pub(crate) fn true_cost(&self) -> Money {
        self.cloud
            .machines()
            .iter()
            .map(|it| it.offering.price.over(end_of(it) - it.launched))
            .sum()
    }

    /// Takes in a call to terminate that is on its way to the provider.
    pub(crate) fn terminating(&self, machines: &[MachineId]) {
        self.recorder.note(format_args!("terminate {machines:?}"));
        machines.iter().for_each(|machine| self.cannot_end_itself(machine, None));
    }

    /// For this long, or else for good.
    pub(crate) fn cannot_end_itself(&self, machine: &MachineId, time: Option<Duration>) {
        let mut truth = self.truth();
        let excuse = truth.excuses.entry(machine.clone()).or_default();
        match time {
            // A worker that wakes gives its controller the whole limit again.
            Some(time) => excuse.frozen += time + self.scenario.timing.alone_limit,
            None => drop(excuse.from.get_or_insert_with(Instant::now)),
        }
    }

    pub(crate) fn suspended(&self, time: Duration) {
        self.cloud.running().iter().for_each(|it| self.cannot_end_itself(&it.id, Some(time)));
    }

    fn excused(&self, truth: &Truth) -> Money {
        let cost = |machine: &TrueMachine| {
            let (excuse, end) = (truth.excuses.get(&machine.id)?, end_of(machine));
            let time = excuse.frozen + excuse.from.map_or(Duration::ZERO, |from| end - from);
            Some(machine.offering.price.over(time.min(end - machine.launched)))
        };
        self.cloud.machines().iter().filter_map(cost).sum()
    }

    pub(crate) fn check_budgets(&self) {
        self.check_spend(&self.truth());
    }

    pub(super) fn check_spend(&self, truth: &Truth) {
        let is_within = |spent, budget| spent <= budget || spent <= budget + self.excused(truth);
        let pays_for_all = truth.jobs.count() == 1
            && self.scenario.jobs.len() == 1
            && self.scenario.pools.iter().all(|pool| pool.size.min == 0);
        for Job { id, budget, .. } in truth.ledger.jobs() {
            let Some(budget) = *budget else { continue };
            let spent = truth.records.spent(&id.account(), self.clock.now());
            self.check(Invariant::BudgetOnBooks, is_within(spent, budget), || {
                format!("job {id} has spent {} of {}", spent.as_units(), budget.as_units())
            });
            if pays_for_all {
                let cost = self.true_cost();
                self.check(Invariant::BudgetInTruth, is_within(cost, budget), || {
                    format!("job {id} has cost {} of {}", cost.as_units(), budget.as_units())
                });
            }
        }
    }

    /// A pause is right only if what is left would not even pay for a machine's boot, a task and
    /// the time that it might then have to spend alone.
    pub(super) fn paused_by_budget(&self, truth: &Truth, job: JobId) {
        let timing = &self.scenario.timing;
        let cost_of_a_task = |(id, stage, _): (StageId, &StageSpec, _)| {
            let task = self.scenario.scripts[&stage.name].iter().map(|it| it.duration).max()?;
            let task = task.max(truth.tasks.longest.get(&id).copied().unwrap_or_default());
            let fitting =
                self.scenario.offerings.iter().filter(|it| stage.resources.fits(&it.resources));
            let price = fitting.map(|offering| offering.price).min()?;
            Some(price.over(task + (timing.alone_limit + timing.boot_time) * 2))
        };
        let Some(job) = truth.ledger.job(job) else { return };
        let needed = job.each_stage().filter_map(cost_of_a_task).max();
        let spent = truth.records.spent(&job.id.account(), self.clock.now());
        let left = job.budget.map(|budget| budget.saturating_sub(spent));
        self.check(Invariant::StopsForCause, left.is_some() && left <= needed, || {
            format!("job {} pauses with {left:?} left, and a task takes {needed:?}", job.id)
        });
    }
}
