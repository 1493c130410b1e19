//! Keeping a job to the machines that its budget pays for.

use std::collections::BTreeSet;

use neap_types::{AgentId, MachineId, Money};

use super::Scheduler;
use crate::{Event, Job, JobId};

/// What a job's budget allows, as worked out by whoever knows the prices.
#[derive(Clone, Debug, PartialEq)]
pub struct Restriction {
    /// The budget that this follows from.
    pub budget: Money,
    /// The only machines that its tasks may start on; any if `None`.
    pub confined_to: Option<BTreeSet<MachineId>>,
    /// The machines that its tasks must leave now.
    pub vacate: BTreeSet<MachineId>,
    /// Whether it can pay for nothing more.
    pub exhausted: bool,
}

impl Scheduler {
    /// The budget of each job that may run.
    pub fn budgets(&self) -> impl Iterator<Item = (JobId, Option<Money>)> {
        self.attached
            .union(&self.active)
            .filter_map(|&job| Some((job, self.ledger.job(job)?.budget)))
    }

    /// Takes in what the job's budget allows. Until then, a job that has one uses no launched machine.
    pub fn restrict(&mut self, job: JobId, restriction: Restriction) {
        let is_out = |it: &Job| it.budget == Some(restriction.budget) && it.running_tasks() == 0;
        if restriction.exhausted && self.may_run(job) && self.ledger.job(job).is_some_and(is_out) {
            self.record(Event::OverBudget { job });
        }
        let must_leave = |agent: &&AgentId| {
            let machine = self.workers.get(*agent).and_then(|it| it.member.machine.as_ref());
            machine.is_some_and(|machine| restriction.vacate.contains(machine))
        };
        let lanes = self.pulses.range(job.stages()).flat_map(|(&stage, pulse)| {
            pulse.agents.iter().filter(must_leave).map(move |agent| (agent.clone(), stage))
        });
        for (agent, stage) in lanes.collect::<Vec<_>>() {
            self.stop_lane(&agent, stage);
        }
        self.confinements.insert(job, restriction.confined_to);
        self.look_everywhere();
    }

    /// Whether the job is wanted, and its budget has not stopped it.
    pub(super) fn may_run(&self, job: JobId) -> bool {
        self.is_wanted(job) && self.ledger.job(job).is_some_and(|job| !job.over_budget)
    }

    /// A worker with no machine was started by hand, and costs nothing.
    pub(super) fn may_use(&self, job: JobId, machine: Option<&MachineId>) -> bool {
        let has_budget = self.ledger.job(job).is_some_and(|job| job.budget.is_some());
        machine.filter(|_| has_budget).is_none_or(|machine| {
            let confinement = self.confinements.get(&job);
            confinement
                .is_some_and(|it| it.as_ref().is_none_or(|machines| machines.contains(machine)))
        })
    }
}
