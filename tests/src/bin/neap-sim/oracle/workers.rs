//! Checks each attempt at the moment that it truly begins.

use std::{collections::BTreeMap, time::Duration};

use neap_protocol::StageContext;
use neap_scheduler::{AttemptId, Outcome};
use neap_types::{AgentId, Resources};
use neap_worker::{Departure, Worker};

use super::{Invariant, Oracle, Truth};
use crate::scenario::{Flaw, SECRET};

/// A worker trusts a quiet link for 5 s, and was last heard up to a heartbeat before it fell quiet.
const TRUST_IN_A_LINK: Duration = Duration::from_secs(6);

/// Those that run.
#[derive(Default)]
pub(super) struct Workers(pub(super) BTreeMap<AgentId, TrueWorker>);

pub(super) struct TrueWorker {
    offer: Worker,
    pub(super) flaw: Option<Flaw>,
    pub(super) running: BTreeMap<AttemptId, Resources>,
    /// How many attempts it has begun.
    pub(super) begun: usize,
    is_retired: bool,
}

impl Workers {
    pub(super) fn retire(&mut self, agent: &AgentId) {
        self.0.entry(agent.clone()).and_modify(|worker| worker.is_retired = true);
    }
}

impl TrueWorker {
    /// Counts for itself, as the scheduler and the worker share their arithmetic.
    pub(super) fn has_room_for(&self, need: &Resources) -> bool {
        let Worker { resources, slots, .. } = &self.offer;
        let all = || self.running.values().chain([need]);
        let mut used = Resources::default();
        all().for_each(|need| used.add(need, 1));
        let (counted, limit) = match slots {
            Some(slots) => (all().count(), u64::from(*slots)),
            None => {
                (all().filter(|it| it.is_empty()).count(), (resources.get("cpu") / 1000).max(1))
            }
        };
        used.fits(resources) && counted as u64 <= limit
    }
}

impl Oracle {
    pub(crate) fn worker_started(&self, offer: &Worker, flaw: Option<Flaw>) {
        let running = BTreeMap::new();
        let worker =
            TrueWorker { offer: offer.clone(), flaw, running, begun: 0, is_retired: false };
        self.truth().workers.0.insert(offer.agent.clone(), worker);
    }

    /// With no departure, it was killed.
    pub(crate) fn worker_ended(&self, agent: &AgentId, departure: Option<&Departure>) {
        let worker = self.truth().workers.0.remove(agent);
        let (Some(worker), Some(departure)) = (worker, departure) else { return };
        let has_cause = match departure {
            Departure::ShutDown => true,
            Departure::Dismissed | Departure::Alone => worker.offer.machine.is_some(),
            Departure::Refused(_) => false,
        };
        self.check(Invariant::StopsForCause, has_cause && worker.running.is_empty(), || {
            format!("{agent} ends with {:?} running: {departure}", worker.running.keys())
        });
    }

    /// `is_in_batch` says that it follows another attempt with no word from the worker's loop.
    pub(crate) fn attempt_began(
        &self,
        attempt: AttemptId,
        agent: &AgentId,
        context: &StageContext,
        is_in_batch: bool,
    ) {
        let (truth, stage) = (&mut *self.truth(), attempt.task.stage);
        let owner = truth.tasks.dispatched.get(&attempt).map(|(owner, _)| owner);
        self.check(Invariant::DispatchIsDurable, owner == Some(agent), || {
            format!("{agent} began {attempt:?}, which the log gives to {owner:?}")
        });
        if owner.is_none() {
            return;
        }
        self.check(Invariant::StartsOnce, truth.tasks.begun.insert(attempt), || {
            format!("{agent} began {attempt:?}, which had begun before")
        });
        let (now, opens) = (self.clock.now(), truth.jobs.opens(stage));
        if truth.jobs.spec(stage).not_before.is_some() {
            self.check(Invariant::NotBefore, now >= opens, || {
                format!("{attempt:?} began {:?} early", opens.since(now))
            });
        }
        self.check_equipment(truth, attempt, agent, context);

        let worker = truth.workers.0.get_mut(agent).expect("a worker starts before its attempts");
        let need = &context.resources;
        self.check(Invariant::WorkerResources, worker.has_room_for(need), || {
            format!("{:?} takes [{need}] beside {:?}", worker.offer, worker.running.values())
        });
        worker.running.insert(attempt, need.clone());
        worker.begun += 1;
        // A worker cannot know at once that the fleet has ended it, nor a batch that it was frozen.
        if self.scenario.silence > TRUST_IN_A_LINK && !worker.is_retired && !is_in_batch {
            self.check(Invariant::NoRerun, truth.tasks.is_open(attempt.task), || {
                format!("{agent} began {attempt:?}, and its task has a winner")
            });
        }
        self.count_attempt(context, is_in_batch);
        self.check_drill_start(truth, attempt, agent);
    }

    pub(crate) fn attempt_ended(&self, attempt: AttemptId, agent: &AgentId, outcome: &Outcome) {
        let mut truth = self.truth();
        truth.tasks.outcomes.insert(attempt, outcome.clone());
        truth.workers.0.get_mut(agent).map(|worker| worker.running.remove(&attempt));
    }

    fn check_equipment(
        &self,
        truth: &Truth,
        attempt: AttemptId,
        agent: &AgentId,
        given: &StageContext,
    ) {
        let (spec, offer) = (truth.jobs.spec(attempt.task.stage), &truth.workers.0[agent].offer);
        let has_secret = given.secrets.get(SECRET.0).is_some_and(|value| value == SECRET.1);
        let is_equipped = has_secret != spec.secrets.is_empty()
            && (&given.env, &given.files, &given.action) == (&spec.env, &spec.files, &spec.action)
            && spec.action.function().is_none_or(|name| offer.functions.contains(name));
        self.check(Invariant::TasksAreEquipped, is_equipped, || {
            format!("{attempt:?} of {spec:?} began with {given:?} on {offer:?}")
        });
    }

    fn count_attempt(&self, context: &StageContext, is_in_batch: bool) {
        let kinds = [
            ("attempts", true),
            ("attempts of a function", context.action.function().is_some()),
            ("attempts that ask for nothing", context.resources.is_empty()),
            ("attempts with a secret", !context.secrets.0.is_empty()),
            ("attempts behind another in a batch", is_in_batch),
        ];
        kinds.into_iter().filter(|&(_, is)| is).for_each(|(kind, _)| self.recorder.count(kind));
    }
}
