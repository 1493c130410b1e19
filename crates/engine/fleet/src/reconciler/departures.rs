//! Takes machines out: retiring, draining, evicting and terminating.

use std::{collections::BTreeSet, mem};

use super::{Concern, Pass, Reconciler, Step};
use crate::instances::{Change, Instance, Status};

fn is_leaving(status: Status) -> bool {
    matches!(status, Status::StopRequested | Status::Draining)
}

fn is_spent(status: Status) -> bool {
    matches!(status, Status::Stopped | Status::AllocationTimedOut | Status::InstallFailed)
}

fn is_terminating(status: Status) -> bool {
    matches!(status, Status::Terminating | Status::TerminationFailed)
}

impl Reconciler {
    pub(super) fn settle_departures(&mut self, pass: &mut Pass<'_>) {
        let answers = mem::take(&mut self.retirements);
        for instance in pass.select(is_leaving) {
            let (answer, since) = (answers.get(&instance.id), instance.since().at);
            if answer == Some(&true) {
                pass.end(&instance, "its agent has retired");
            } else if self.is_awaited(&instance, pass) {
                continue;
            } else if instance.status() == Status::Draining {
                if pass.is_due(since + self.timing.drain_timeout) {
                    pass.end(&instance, "its agent took too long to leave");
                }
            } else if answer.is_some() {
                self.keep(&instance, "work has reached it", pass);
            } else if pass.is_due(since + self.timing.workload_deadline * 2) {
                self.keep(&instance, "the workload did not answer", pass);
            }
        }
    }

    fn keep(&mut self, instance: &Instance, reason: &str, pass: &mut Pass<'_>) {
        let Some(agent) = instance.agent.clone() else { return };
        pass.update(instance.id, Change::Running { agent }, reason);
        if let Some(presence) = self.presences.get_mut(&instance.id) {
            // Otherwise a pool with no idle time would ask again in this very pass.
            presence.since = pass.now + self.timing.listing_interval;
        }
    }

    /// Only an agent that is seen is retired: that also succeeds for a busy one yet to return.
    pub(super) fn ask_to_leave(&mut self, pass: &mut Pass<'_>) {
        let mut draining = BTreeSet::new();
        for instance in pass.select(is_leaving) {
            let Some(agent) = pass.agent_of(&instance).filter(|it| it.connected) else { continue };
            let is_draining = instance.status() == Status::Draining;
            if is_draining && !self.told_to_drain.contains(&agent.id) {
                pass.step(Step::Drain { agent: agent.id.clone() });
            }
            if !is_draining || !agent.busy {
                pass.step(Step::Retire { instance: instance.id, agent: agent.id.clone() });
            }
            draining.extend(is_draining.then(|| agent.id.clone()));
        }
        self.told_to_drain = draining;
    }

    pub(super) fn terminate(&mut self, pass: &mut Pass<'_>) {
        for instance in pass.select(is_spent) {
            pass.end(&instance, "it has no agent");
        }
        let mut errors = mem::take(&mut self.failed_terminations);
        for instance in pass.select(|status| status == Status::Terminating) {
            if let Some(error) = errors.remove(&instance.id) {
                pass.update(instance.id, Change::TerminationFailed, error);
            } else if pass.is_due(instance.since().at + self.timing.terminate_timeout) {
                pass.update(instance.id, Change::TerminationFailed, "it has not ended in time");
            }
        }
        for instance in pass.select(is_terminating) {
            let since = instance.since().at;
            pass.doubt(since);
            let failure = instance.failed_terminations().next_back();
            let Some((machine, failure)) = instance.machine.clone().zip(failure) else { continue };
            pass.complain(Concern::Provider, || {
                format!("cannot end {machine}: {}", failure.reason)
            });
            let pause = self.timing.retry.after(instance.failed_terminations().count() as u32);
            if instance.status() == Status::TerminationFailed && pass.is_due(since + pause) {
                pass.update(instance.id, Change::Terminating { machine }, "it is tried again");
            }
        }
    }

    /// Evicts every agent whose machine is ended or being ended.
    pub(super) fn evict(&self, pass: &mut Pass<'_>) {
        let is_doomed = |status| is_terminating(status) || status == Status::Terminated;
        if !pass.records().instances().any(|instance| is_doomed(instance.status())) {
            return;
        }
        let doomed: Vec<_> = match pass.observation {
            Some(observation) => (observation.agents.iter())
                .filter_map(|agent| Some((&agent.id, pass.instance_of(agent.machine.as_ref()?)?)))
                .filter(|(_, instance)| is_doomed(instance.status()))
                .map(|(agent, instance)| (agent.clone(), instance.clone()))
                .collect(),
            None => (pass.select(is_doomed).into_iter())
                .filter(|instance| instance.since().version > pass.records().version())
                .filter_map(|instance| Some((instance.agent.clone()?, instance)))
                .collect(),
        };
        for (agent, instance) in doomed {
            let reason = instance.history().next_back().map(|last| last.reason.clone());
            pass.step(Step::Evict { agent, reason: reason.unwrap_or_default() });
        }
    }
}
