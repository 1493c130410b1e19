//! Puts the fleet's situation to [`size`], and turns the answer into moves.

use std::{collections::BTreeMap, mem};

use neap_cloud::Offering;
use neap_types::{Money, OfferingId, Resources};

use super::{Concern, Pass, Reconciler, agents::Condition};
use crate::{
    Observation,
    instances::{Change, Instance, InstanceId, Kind, Status},
    planner::Reason,
    sizing::{Activity, Leaver, Member, Situation, Sizing, size},
};

impl Reconciler {
    pub(super) fn scale(&mut self, pass: &mut Pass<'_>) {
        let mut memo = mem::take(&mut self.memo);
        // Until the first listing, there may be machines that no record tells of.
        let (Some(observation), Some(offerings), Some(_)) =
            (pass.observation, self.offerings.value(), self.listing.value())
        else {
            return;
        };
        let (situation, awaits_agents) = self.situation(observation, offerings, pass);
        let mut sizing = size(&situation, &mut memo);
        self.memo = memo;
        self.report_unmet(&sizing, pass);
        self.loads = mem::take(&mut sizing.loads);
        if awaits_agents {
            sizing.surplus.clear();
        } else {
            self.shed(&sizing.over_limit, pass);
            self.dismiss_unused(pass);
            sizing.review_at.map(|at| pass.is_due(at));
        }
        self.adapt(sizing.orders, &sizing.surplus, pass);
        self.request_queued(pass);
        pass.outlook.unmet = sizing.unmet;
    }

    /// Also tells whether any member is from before this leader, and may yet prove busy.
    fn situation<'a>(
        &'a self,
        observation: &'a Observation,
        offerings: &'a BTreeMap<OfferingId, Offering>,
        pass: &mut Pass<'_>,
    ) -> (Situation<'a>, bool) {
        let barred = offerings.values().filter(|it| self.obstacles.blocks(it));
        let mut situation = Situation {
            now: pass.now,
            policy: &self.policy,
            observation,
            boot_time: self.lessons.boot_time().unwrap_or(self.timing.boot_time),
            eager: self.timing.eager,
            notice: self.notice(),
            offerings,
            barred: barred.map(|offering| &offering.id).collect(),
            members: Vec::new(),
            leavers: Vec::new(),
            draining: &self.told_to_drain,
            allowances: pass.allowances.clone(),
        };
        let mut awaits_agents = false;
        for instance in pass.select(is_paid_for) {
            if instance.kind != Kind::Worker {
                continue;
            }
            let (id, offering) = (instance.id, self.offering_of(&instance));
            let is_awaited = self.is_awaited(&instance, pass);
            if let Some((activity, room)) = self.activity(&instance, offering, is_awaited, pass) {
                awaits_agents |= is_awaited;
                let load = self.loads.get(&id);
                situation.members.push(Member { instance: id, offering, room, activity, load });
            } else if let Some(offering) = offering {
                let may_stay = instance.status() == Status::StopRequested
                    || instance.failed_terminations().next().is_some();
                situation.leavers.push(Leaver { offering, may_stay });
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

    fn shed(&mut self, over_limit: &[InstanceId], pass: &mut Pass<'_>) {
        const OVER_LIMIT: &str = "its pool is over a limit";
        for &id in over_limit {
            let Some(instance) = pass.records().get(id).cloned() else { continue };
            match instance.status() {
                Status::Requested => continue,
                Status::Running => pass.update(id, Change::Draining, OVER_LIMIT),
                _ => pass.end(&instance, OVER_LIMIT),
            }
            self.decisions.note(pass.now, &instance, -1, OVER_LIMIT);
        }
    }

    fn report_unmet(&self, sizing: &Sizing, pass: &mut Pass<'_>) {
        // With no pools, workers are started by hand.
        if let Some(unmet) = sizing.unmet.iter().find(|it| it.reason == Reason::FitsNoType)
            && !self.policy.pools.is_empty()
        {
            let task = &unmet.resources;
            pass.complain(Concern::Demand, || format!("no machine type can hold {task}"));
        }
        if let Some(why) = sizing.missed.iter().find_map(|it| self.obstacles.why_barred(it)) {
            pass.complain(Concern::Demand, || why.to_owned());
        }
    }

    pub(super) fn price_per_hour(&self, pass: &Pass<'_>) -> Money {
        let paid_for = pass.records().instances().filter(|it| is_paid_for(it.status()));
        paid_for.filter_map(|it| self.offering_of(it)).map(|offering| offering.price).sum()
    }
}

fn is_paid_for(status: Status) -> bool {
    status != Status::Queued && !status.is_final()
}
