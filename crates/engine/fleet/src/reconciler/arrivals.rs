//! Meets each machine's agent: what it shows of the machine, and whether it is given work.

use std::{collections::BTreeSet, mem};

use neap_types::AgentId;

use super::{Pass, Reconciler, Step, agents::Condition, obstacles::Fault};
use crate::{
    Agent,
    instances::{Change, Instance, Status},
    sizing::Load,
};

impl Reconciler {
    pub(super) fn await_agent(&mut self, instance: &Instance, pass: &mut Pass<'_>) {
        let offering = self.offering_of(instance);
        let gpus = offering.map_or(0, |offering| offering.resources.get("gpu"));
        let pool = offering.map(|offering| offering.pool.clone());
        let agent = pass.agent_of(instance);
        // A machine that offers nothing has no use for an agent.
        if agent.is_none() && offering.is_some_and(|offering| offering.resources.is_empty()) {
            return;
        }
        let since = instance.allocated.unwrap_or(instance.since()).at;
        if let Some(agent) = agent.filter(|agent| agent.resources.get("gpu") >= gpus) {
            let change = Change::Running { agent: agent.id.clone() };
            pass.update(instance.id, change, "its agent has joined");
            pool.inspect(|pool| self.obstacles.clear(pool, Fault::Start));
            if instance.id >= self.first_own_instance && instance.request.is_some() {
                self.lessons.booted_in(pass.now.since(since));
            }
            return;
        }
        if agent.is_some() && instance.status() == Status::Allocated {
            pass.update(instance.id, Change::Installing, "its agent does not show its GPU yet");
        }
        let timeout = self.timing.boot_timeout;
        if self.is_awaited(instance, pass) || !pass.is_due(since + timeout) {
            return pass.doubt(since);
        }
        let (change, what) = match (agent, instance.status()) {
            (Some(_), _) => (Change::InstallFailed, "a promised GPU did not show"),
            (None, Status::Installing) => (Change::InstallFailed, "no agent joined"),
            (None, _) => (Change::AllocationTimedOut, "no agent joined"),
        };
        let why = format!("{what} within {timeout:?}");
        pass.update(instance.id, change, &*why);
        let why = why + "; check that they can reach the controller, or raise `boot_timeout`";
        pool.inspect(|pool| self.obstacles.strike(pool, Fault::Start, instance.id, &why, pass));
    }

    /// Tells the workload what each new agent's machine is for, and learns the machine's size.
    pub(super) fn greet_agents(&mut self, pass: &mut Pass<'_>) {
        let Some(observation) = pass.observation else { return };
        let known = mem::take(&mut self.greeted);
        let is_greeted = |agent: &&Agent| known.contains(&agent.id) || self.greet(agent, pass);
        let greeted = observation.agents.iter().filter(is_greeted);
        self.greeted = greeted.map(|it| it.id.clone()).collect::<BTreeSet<AgentId>>();
    }

    fn greet(&mut self, agent: &Agent, pass: &mut Pass<'_>) -> bool {
        let Some(machine) = &agent.machine else { return false };
        let instance = pass.instance_of(machine).map(|instance| instance.id);
        // An agent can be quicker than the answer that says which instance its machine is.
        if instance.is_none() && pass.records().launches_after(0).next().is_some() {
            return false;
        }
        let mix = instance.and_then(|id| self.loads.get(&id)).map(Load::mix).unwrap_or_default();
        pass.step(Step::Prefer { agent: agent.id.clone(), mix });
        true
    }

    pub(super) fn learn_size(&mut self, instance: &Instance, agent: &Agent) {
        if let Some((offering, all)) = instance.offering.as_ref().zip(self.offerings.value_mut())
            && all.get(offering).is_some_and(|it| !it.resources.fits(&agent.resources))
        {
            self.lessons.measure(offering, &agent.resources, all);
        }
    }

    /// Retires the machines that stay idle although waiting tasks are planned on them.
    pub(super) fn dismiss_unused(&mut self, pass: &mut Pass<'_>) {
        const UNUSED: &str = "it is given none of the waiting tasks";
        let earlier = mem::take(&mut self.unused_since);
        // A replacement's tasks are not waiting yet.
        if pass.observation.is_some_and(|it| it.agents.iter().any(|it| it.interrupted && it.busy)) {
            return;
        }
        let is_idle = |id| self.presences.get(id).is_some_and(|it| it.condition == Condition::Idle);
        for id in self.loads.keys().filter(|id| is_idle(id)).copied().collect::<Vec<_>>() {
            let since = earlier.get(&id).copied().unwrap_or(pass.now);
            if !pass.is_due(since + self.timing.work_timeout) {
                self.unused_since.insert(id, since);
                continue;
            }
            let Some(instance) = pass.records().get(id).cloned() else { continue };
            pass.update(id, Change::StopRequested, UNUSED);
            self.decisions.note(pass.now, &instance, -1, UNUSED);
            let pool = self.offering_of(&instance).map(|offering| offering.pool.clone());
            if let Some((pool, machine)) = pool.zip(instance.machine.as_ref()) {
                let why = format!("{machine} stayed idle while tasks that fit it were waiting");
                self.obstacles.strike(&pool, Fault::Unused, id, &why, pass);
            }
        }
    }
}
