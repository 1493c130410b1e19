//! A reconciler, and a world that its test changes by hand. The main type is [`Scene`].

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use neap_cloud::{Grant, Machine, MachineState, Offering, Shape, Shortfall};
use neap_types::{AgentId, Money, RequestId, Resources, Time};

use crate::{
    Agent, Demand, Mix, Observation, Policy, PoolPolicy, Timing,
    instances::{Change, Records, Status},
    reconciler::{LaunchOutcome, Outlook, Reconciler, Report, Step},
};

pub(super) fn pool() -> PoolPolicy {
    PoolPolicy::new("cpu".into()).idle(Duration::from_secs(120))
}

fn offerings() -> Vec<Offering> {
    let offering = |name, cpus, price| {
        Offering::new("cpu", name, Resources::cpus(cpus), Money::from_nanos(price))
    };
    vec![offering("cheap", 1, 1), offering("dear", 1, 2), offering("large", 8, 16)]
}

/// The plain rule, so that a test need not say how long its tasks are.
fn timing() -> Timing {
    Timing { eager: true, ..Timing::cloud() }
}

/// Runs on cloud timing. Machines are named m1, m2 and so on, and their agents a1, a2 and so on.
pub(super) struct Scene {
    pub(super) reconciler: Reconciler,
    pub(super) records: Arc<Records>,
    pub(super) now: Time,
    pub(super) policy: Policy,
    pub(super) observation: Option<Observation>,
    pub(super) listing_error: Option<&'static str>,
    launched: Vec<Machine>,
    listed: BTreeMap<usize, Machine>,
    problem: Option<String>,
    pub(super) all_ended: bool,
    pub(super) offerings: Vec<Offering>,
    pub(super) outlook: Outlook,
    /// Every mix that the workload has been told.
    pub(super) mixes: Vec<(AgentId, Mix)>,
}

impl Scene {
    pub(super) fn new(pool: PoolPolicy) -> Self {
        let (records, now) = (Arc::<Records>::default(), Time::from_millis(1_000_000));
        Self {
            reconciler: Reconciler::new(timing(), &records, now),
            records,
            now,
            policy: Policy::new([pool]),
            observation: Some(Observation::default()),
            listing_error: None,
            launched: Vec::new(),
            listed: BTreeMap::new(),
            problem: None,
            all_ended: false,
            offerings: offerings(),
            outlook: Outlook::default(),
            mixes: Vec::new(),
        }
    }

    /// With `count` machines that are requested for as many waiting tasks.
    pub(super) fn requested(count: usize) -> Self {
        let mut scene = Self::new(pool());
        scene.waiting(count as u64).check(&format!("{count} Queued, {count} Requested"));
        scene
    }

    /// With `count` listed machines whose agents are busy, and nothing waiting.
    pub(super) fn running(count: usize) -> Self {
        let mut scene = Self::requested(count);
        scene.grant().waiting(0);
        for n in 1..=count {
            scene.list(n).join(n);
        }
        scene.check(&format!("{count} Allocated, {count} Running"));
        scene
    }

    #[track_caller]
    pub(super) fn check(&mut self, expected: &str) -> &mut Self {
        assert_eq!(self.decide(), expected);
        self
    }

    /// Makes passes until no question is open, and says what they decided.
    pub(super) fn decide(&mut self) -> String {
        let (mut moves, mut steps) = (Vec::<(Status, usize)>::new(), Vec::new());
        self.reconciler.set_policy(self.policy.clone());
        let mut has_asked = true;
        while std::mem::take(&mut has_asked) {
            let records = self.records.clone();
            let plan = self.reconciler.reconcile(records, self.observation.as_ref(), self.now);
            for status in plan.updates.iter().map(|update| update.change.status()) {
                match moves.iter_mut().find(|(seen, _)| *seen == status) {
                    Some((_, count)) => *count += 1,
                    None => moves.push((status, 1)),
                }
            }
            if !plan.updates.is_empty() || !plan.entries.is_empty() {
                let (records, _) =
                    self.records.after(plan.updates, plan.entries, self.now).unwrap();
                self.records = Arc::new(records);
            }
            (self.problem, self.all_ended) = (plan.problem, plan.all_ended);
            self.outlook = plan.outlook;
            for step in plan.steps {
                has_asked |= matches!(step, Step::List | Step::ReadOfferings);
                steps.extend(self.take(step).filter(|step| !steps.contains(step)));
            }
        }
        let moves = moves.iter().map(|(status, count)| format!("{count} {status:?}"));
        moves.chain(steps).collect::<Vec<_>>().join(", ")
    }

    fn take(&mut self, step: Step) -> Option<String> {
        let report = match step {
            Step::ReadOfferings => Report::Offerings(Ok(self.offerings.clone())),
            Step::List => Report::Listing(match self.listing_error {
                Some(error) => Err(error.to_owned()),
                None => Ok(self.listed.values().cloned().collect()),
            }),
            Step::Prefer { agent, mix } => {
                self.mixes.push((agent, mix));
                return None;
            }
            Step::Evict { agent, .. } => {
                self.seen().agents.retain(|it| it.id != agent);
                return Some(format!("evict {agent}"));
            }
            Step::Restrict { account, standing } if standing.exhausted => {
                return Some(format!("pause {account}"));
            }
            Step::Restrict { account, .. } => return Some(format!("restrict {account}")),
            Step::Drain { agent } => return Some(format!("drain {agent}")),
            Step::Retire { agent, .. } => return Some(format!("retire {agent}")),
        };
        self.hear(report);
        None
    }

    #[track_caller]
    pub(super) fn says(&mut self, expected: &str) -> &mut Self {
        assert_eq!(self.problem.as_deref().unwrap_or_default(), expected);
        self
    }

    /// Compares the one unsettled launch with `expected`.
    #[track_caller]
    pub(super) fn asks_for(&mut self, expected: &str) -> &mut Self {
        let (_, shape) = self.launch();
        let parts: Vec<_> = shape.iter().map(|(id, count)| format!("{count} {id}")).collect();
        assert_eq!(parts.join(", "), expected);
        self
    }

    #[track_caller]
    fn launch(&self) -> (RequestId, Shape) {
        let launches: Vec<_> = self.records.launches_after(0).collect();
        let [(request, shape)] = launches[..] else { panic!("the launches are {launches:?}") };
        (request.clone(), shape.clone())
    }

    pub(super) fn hear(&mut self, report: Report) -> &mut Self {
        self.reconciler.hear(report, self.now);
        self
    }

    pub(super) fn after(&mut self, seconds: u64) -> &mut Self {
        self.now = self.now + Duration::from_secs(seconds);
        self
    }

    /// Checks that two ticks change nothing, and goes on to the time of the third.
    #[track_caller]
    pub(super) fn strikes(&mut self) -> &mut Self {
        self.check("").after(5).check("").after(5)
    }

    /// Follows task durations and boot time, as a fleet does by default.
    pub(super) fn thrifty(&mut self) -> &mut Self {
        self.reconciler.timing.eager = false;
        self
    }

    pub(super) fn new_leader(&mut self) -> &mut Self {
        self.reconciler = Reconciler::new(self.reconciler.timing.clone(), &self.records, self.now);
        self
    }

    pub(super) fn policy(&mut self, pool: PoolPolicy) -> &mut Self {
        self.policy = Policy::new([pool]);
        self
    }

    pub(super) fn end_all(&mut self) -> &mut Self {
        self.reconciler.end_all();
        self
    }

    pub(super) fn seen(&mut self) -> &mut Observation {
        self.observation.get_or_insert_default()
    }

    pub(super) fn waiting(&mut self, count: u64) -> &mut Self {
        self.seen().waiting = vec![Demand::new(Resources::cpus(1), count)];
        self
    }

    /// Launches up to `most` of each offering, and keeps the answer back.
    pub(super) fn launch_unanswered(&mut self, most: u32) -> &mut Self {
        let (request, shape) = self.launch();
        for (offering, count) in shape {
            for _ in 0..count.min(most) {
                self.make_machine(request.as_str(), offering.as_str());
            }
        }
        self
    }

    pub(super) fn make_machine(&mut self, request: &str, offering: &str) -> &mut Self {
        let id = format!("m{}", self.launched.len() + 1).into();
        self.launched.push(Machine::new(id, request.into(), offering.into(), MachineState::Alive));
        self
    }

    pub(super) fn answer(&mut self, outcome: LaunchOutcome) -> &mut Self {
        self.hear(Report::Launch(self.launch().0, outcome))
    }

    /// Answers with the machines that the launch has had.
    pub(super) fn answer_with(&mut self, shortfall: Shortfall) -> &mut Self {
        let (request, shape) = self.launch();
        let grants = shape.into_iter().map(|(offering, count)| {
            let its = self
                .launched
                .iter()
                .filter(|it| (&it.request, &it.offering) == (&request, &offering));
            let mut grant = Grant::whole(its.map(|it| it.id.clone()).collect());
            grant.shortfall = (grant.machines.len() < count as usize).then(|| shortfall.clone());
            (offering, grant)
        });
        self.answer(LaunchOutcome::Answered(grants.collect()))
    }

    pub(super) fn grant(&mut self) -> &mut Self {
        self.launch_unanswered(u32::MAX).answer_with(Shortfall::SoldOut)
    }

    pub(super) fn list(&mut self, n: usize) -> &mut Self {
        self.listed.insert(n, self.launched[n - 1].clone());
        self
    }

    pub(super) fn list_as_ended(&mut self, n: usize) -> &mut Self {
        self.list(n).listed.get_mut(&n).unwrap().state = MachineState::Terminated;
        self
    }

    pub(super) fn unlist(&mut self, n: usize) -> &mut Self {
        self.listed.remove(&n);
        self
    }

    /// Adds a busy agent.
    pub(super) fn join(&mut self, n: usize) -> &mut Self {
        let (id, machine) = (format!("a{n}").into(), format!("m{n}").into());
        let offering = self.offerings.iter().find(|it| it.id == self.launched[n - 1].offering);
        let mut agent = Agent::idle(id, Some(machine), offering.unwrap().resources.clone());
        (agent.busy, agent.free) = (true, Resources::default());
        self.seen().agents.push(agent);
        self
    }

    pub(super) fn agent(&mut self, n: usize) -> &mut Agent {
        self.seen().agents.iter_mut().find(|it| it.id.as_str() == format!("a{n}")).unwrap()
    }

    pub(super) fn idle(&mut self, n: usize) -> &mut Self {
        let agent = self.agent(n);
        (agent.busy, agent.free) = (false, agent.resources.clone());
        self
    }

    pub(super) fn disconnect(&mut self, n: usize) -> &mut Self {
        self.agent(n).connected = false;
        self
    }

    pub(super) fn lose(&mut self, n: usize) -> &mut Self {
        self.seen().agents.retain(|it| it.id.as_str() != format!("a{n}"));
        self
    }

    /// Answers for every instance that is asked to leave.
    pub(super) fn retired(&mut self, is_retired: bool) -> &mut Self {
        for it in self.records.clone().instances() {
            if matches!(it.status(), Status::StopRequested | Status::Draining) {
                self.hear(Report::Retirement { instance: it.id, is_retired });
            }
        }
        self
    }

    /// Moves every instance, as another user of the records might have.
    pub(super) fn record(&mut self, change: Change) -> &mut Self {
        let update = |id| crate::instances::Update::new(id, change.clone(), "by hand");
        let updates = self.records.instances().map(|it| update(it.id)).collect();
        self.records = Arc::new(self.records.after(updates, Vec::new(), self.now).unwrap().0);
        self
    }
}
