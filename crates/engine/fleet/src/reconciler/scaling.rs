//! Puts the fleet's situation to [`size`], and turns the answer into moves.

use std::collections::BTreeMap;

use neap_cloud::{Offering, Shape};
use neap_types::{OfferingId, Resources};

use super::{Concern, Pass, Reconciler, agents::Condition};
use crate::{
    Observation,
    instances::{Change, Instance, Kind, Status},
    sizing::{Activity, Member, Situation, Sizing, Unmet, size},
};

impl Reconciler {
    pub(super) fn scale(&mut self, pass: &mut Pass<'_>) {
        // Until the first listing, there may be machines that no record tells of.
        let (Some(observation), Some(offerings), Some(_)) =
            (pass.observation, self.offerings.value(), self.listing.value())
        else {
            return;
        };
        let (situation, awaits_agents) = self.situation(observation, offerings, pass);
        let sizing = size(&situation);
        if !awaits_agents {
            shrink(&sizing, pass);
        }
        for unmet in &sizing.unmet {
            self.report_unmet(unmet, pass);
        }
        queue(sizing.launch, pass);
        self.request_queued(pass);
    }

    /// Also tells whether any member is from before this leader, and may yet prove busy.
    fn situation<'a>(
        &'a self,
        observation: &'a Observation,
        offerings: &'a BTreeMap<OfferingId, Offering>,
        pass: &mut Pass<'_>,
    ) -> (Situation<'a>, bool) {
        let (barred, on_sale) = offerings.values().partition(|it| self.obstacles.blocks(it));
        let by_hand = observation.agents.iter().filter(|it| it.machine.is_none() && it.connected);
        let mut situation = Situation {
            now: pass.now,
            policy: &self.policy,
            waiting: &observation.waiting,
            on_sale,
            barred,
            members: Vec::new(),
            outside_room: by_hand.map(|agent| &agent.free).collect(),
            lingering: BTreeMap::new(),
            allowances: pass.allowances.clone(),
        };
        let mut awaits_agents = false;
        for instance in pass.select(|status| !status.is_final()) {
            if instance.kind != Kind::Worker {
                continue;
            }
            let offering = self.offering_of(&instance);
            let pool = offering.map(|offering| &offering.pool);
            let is_awaited = self.is_awaited(&instance, pass);
            if let Some((activity, room)) = self.activity(&instance, offering, is_awaited, pass) {
                awaits_agents |= is_awaited;
                situation.members.push(Member { instance: instance.id, pool, room, activity });
            } else if let Some(pool) = pool
                && (instance.status() == Status::StopRequested
                    || instance.failed_terminations().next().is_some())
            {
                *situation.lingering.entry(pool).or_default() += 1;
            }
        }
        (situation, awaits_agents)
    }

    /// What a member is doing and the room it has or will have; none for any other instance.
    fn activity(
        &self,
        instance: &Instance,
        offering: Option<&Offering>,
        is_awaited: bool,
        pass: &Pass<'_>,
    ) -> Option<(Activity, Resources)> {
        let promised = || offering.map(|offering| offering.resources.clone()).unwrap_or_default();
        match instance.status() {
            Status::Requested => Some((Activity::Requested, promised())),
            Status::Allocated | Status::Installing => Some((Activity::Booting, promised())),
            Status::Running => {
                let activity = match self.presences.get(&instance.id) {
                    Some(it) if it.condition == Condition::Idle => Activity::IdleSince(it.since),
                    Some(it) if it.condition == Condition::Busy => Activity::Busy,
                    _ => Activity::OutOfTouch,
                };
                let room = match pass.agent_of(instance) {
                    Some(agent) => agent.free.clone(),
                    None if is_awaited => promised(),
                    None => Resources::default(),
                };
                Some((activity, room))
            }
            _ => None,
        }
    }

    fn report_unmet(&self, unmet: &Unmet, pass: &mut Pass<'_>) {
        match unmet {
            // With no pools, workers are started by hand.
            Unmet::FitsNoType(task) if !self.policy.pools.is_empty() => {
                pass.complain(Concern::Demand, || format!("no machine type can hold {task}"));
            }
            Unmet::Barred(offering) => {
                if let Some(why) = self.obstacles.why_barred(offering) {
                    pass.complain(Concern::Demand, || why.to_owned());
                }
            }
            Unmet::FitsNoType(_) | Unmet::OverLimit => {}
        }
    }
}

fn shrink(sizing: &Sizing, pass: &mut Pass<'_>) {
    const OVER_LIMIT: &str = "its pool is over its maximum";
    for &id in &sizing.over_limit {
        match pass.records().get(id).cloned() {
            Some(it) if it.status() == Status::Running => {
                pass.update(id, Change::Draining, OVER_LIMIT);
            }
            Some(it) => pass.end(&it, OVER_LIMIT),
            None => {}
        }
    }
    for &id in &sizing.idle {
        pass.update(id, Change::StopRequested, "it is idle");
    }
    if let Some(at) = sizing.review_at {
        pass.is_due(at);
    }
}

/// Makes the queued instances match `wanted`.
fn queue(mut wanted: Shape, pass: &mut Pass<'_>) {
    for instance in pass.select(|status| status == Status::Queued) {
        match instance.offering.as_ref().and_then(|offering| wanted.get_mut(offering)) {
            Some(count) if *count > 0 => *count -= 1,
            _ => pass.end(&instance, "it is no longer wanted"),
        }
    }
    for (offering, count) in wanted {
        for _ in 0..count {
            let change = Change::Queued { offering: offering.clone() };
            pass.insert(change, "waiting work or the pool's minimum needs it");
        }
    }
}
