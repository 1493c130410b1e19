//! Takes instances from queued to allocated, or to failed.

use std::{collections::BTreeMap, mem};

use neap_cloud::{Grant, Grants, Shortfall};
use neap_types::{MachineId, OfferingId, RequestId, Time};

use super::{Concern, LaunchOutcome, Pass, Reconciler, obstacles::Fault};
use crate::instances::{Change, InstanceId, Kind, Status};

/// Within the burst of five calls that EC2 allows. Further instances wait, and go together.
const UNSETTLED_MAX: usize = 4;

#[derive(Default)]
pub(super) struct Launches {
    outcomes: Vec<(RequestId, LaunchOutcome)>,
    /// The launches with an unknown outcome, and when each was last tried if it is abandoned.
    unknown: BTreeMap<RequestId, Option<Time>>,
    refusals: u32,
    paused_until: Time,
    error: Option<String>,
}

impl Launches {
    pub(super) fn hear(&mut self, request: RequestId, outcome: LaunchOutcome) {
        self.outcomes.push((request, outcome));
    }
}

/// The requested instances that have no machine yet, by launch and offering.
pub(super) struct Vacancies(BTreeMap<RequestId, BTreeMap<OfferingId, Vec<InstanceId>>>);

impl Vacancies {
    pub(super) fn of(pass: &Pass<'_>) -> Self {
        let mut all = BTreeMap::<_, BTreeMap<_, Vec<_>>>::new();
        for instance in pass.select(|status| status == Status::Requested).into_iter().rev() {
            if let Some((request, offering)) =
                instance.request.clone().zip(instance.offering.clone())
            {
                all.entry(request).or_default().entry(offering).or_default().push(instance.id);
            }
        }
        Self(all)
    }

    /// Gives the machine to an instance that waits for it, if any does.
    pub(super) fn fill(
        &mut self,
        request: &RequestId,
        offering: &OfferingId,
        machine: &MachineId,
        pass: &mut Pass<'_>,
    ) -> bool {
        let waiting = self.0.get_mut(request).and_then(|launch| launch.get_mut(offering));
        let Some(instance) = waiting.and_then(Vec::pop) else { return false };
        let (machine, offering) = (machine.clone(), offering.clone());
        let change = Change::Allocated { machine, offering, kind: Kind::Worker };
        pass.update(instance, change, "the provider has launched it");
        true
    }

    fn close(
        &mut self,
        request: &RequestId,
    ) -> impl Iterator<Item = (OfferingId, Vec<InstanceId>)> + use<> {
        self.0.remove(request).into_iter().flatten().filter(|(_, instances)| !instances.is_empty())
    }
}

impl Reconciler {
    pub(super) fn settle_launches(&mut self, pass: &mut Pass<'_>) {
        if self.launches.outcomes.is_empty() {
            return;
        }
        let mut vacancies = Vacancies::of(pass);
        for (request, outcome) in mem::take(&mut self.launches.outcomes) {
            let launches = &mut self.launches;
            match outcome {
                LaunchOutcome::Answered(grants) => {
                    launches.unknown.remove(&request);
                    (launches.refusals, launches.error) = (0, None);
                    self.take_grants(&request, &grants, &mut vacancies, pass);
                }
                LaunchOutcome::Refused(error) => {
                    for (offering, instances) in vacancies.close(&request) {
                        for instance in instances {
                            let offering = offering.clone();
                            pass.update(instance, Change::Queued { offering }, &*error);
                        }
                    }
                    launches.refusals += 1;
                    launches.paused_until = pass.now + self.timing.retry.after(launches.refusals);
                    launches.error = Some(error);
                }
                LaunchOutcome::Unknown(error) => {
                    launches.unknown.insert(request, None);
                    launches.error = Some(error);
                }
                LaunchOutcome::Abandoned(error) => {
                    launches.unknown.insert(request, Some(pass.now));
                    launches.error = Some(error);
                }
            }
        }
    }

    fn take_grants(
        &mut self,
        request: &RequestId,
        grants: &Grants,
        vacancies: &mut Vacancies,
        pass: &mut Pass<'_>,
    ) {
        for (offering, grant) in grants {
            for machine in &grant.machines {
                // One that no instance waits for is left to the listings, like any other stray.
                if pass.instance_of(machine).is_none() {
                    vacancies.fill(request, offering, machine, pass);
                }
            }
        }
        for (offering, instances) in vacancies.close(request) {
            let reason = self.note_shortfall(&offering, grants.get(&offering), &instances, pass);
            for instance in instances {
                pass.update(instance, Change::AllocationFailed, &*reason);
            }
        }
    }

    fn note_shortfall(
        &mut self,
        offering: &OfferingId,
        grant: Option<&Grant>,
        unserved: &[InstanceId],
        pass: &Pass<'_>,
    ) -> String {
        let reason = match grant.and_then(|grant| grant.shortfall.as_ref()) {
            Some(Shortfall::Quota { offerings }) => {
                // A provider that refuses a launch whole may still have room for a smaller one.
                let is_refused_whole = grant.is_some_and(|grant| grant.machines.is_empty());
                let at_once = if is_refused_whole { unserved.len() / 2 } else { 0 };
                self.obstacles.quota_reached(offering, offerings, at_once, pass.now);
                return format!("the account's quota for {offering} is reached");
            }
            Some(Shortfall::Failed(why)) => {
                let known = self.offerings.value().and_then(|all| all.get(offering));
                if let Some((known, &instance)) = known.zip(unserved.first()) {
                    self.obstacles.strike(&known.pool, Fault::Start, instance, why, pass);
                }
                let reason = format!("{offering} could not be started: {why}");
                self.obstacles.bar(offering, pass.now + self.timing.setup_retry.after(1), &reason);
                return reason;
            }
            _ => format!("{offering} is sold out"),
        };
        self.obstacles.bar(offering, pass.now + self.timing.bar, &reason);
        reason
    }

    /// Gives up an abandoned launch once a listing would have shown whatever it made.
    pub(super) fn expire_launches(&mut self, pass: &mut Pass<'_>) {
        self.launches.unknown.retain(|request, _| pass.records().launch(request).is_some());
        if self.launches.unknown.is_empty() {
            return;
        }
        let listed_at = self.listing.stamped().map(|(_, asked)| asked.at);
        let mut vacancies = Vacancies::of(pass);
        self.launches.unknown.retain(|request, abandoned| {
            if abandoned.is_some_and(|at| listed_at > Some(at + self.timing.listing_lag)) {
                for instance in vacancies.close(request).flat_map(|(_, instances)| instances) {
                    pass.update(instance, Change::AllocationFailed, "its launch timed out");
                }
            }
            vacancies.0.get(request).is_some_and(|it| it.values().any(|ids| !ids.is_empty()))
        });
    }

    /// Puts the queued instances in one launch, unless the provider is in trouble.
    pub(super) fn request_queued(&mut self, pass: &mut Pass<'_>) {
        let queued = pass.select(|status| status == Status::Queued);
        let mut unsettled: Vec<_> = pass.select(|status| status == Status::Requested);
        unsettled.sort_by(|a, b| a.request.cmp(&b.request));
        unsettled.dedup_by(|a, b| a.request == b.request);
        if queued.is_empty()
            || unsettled.len() >= UNSETTLED_MAX
            || !self.launches.unknown.is_empty()
            || !pass.is_due(self.launches.paused_until)
        {
            return;
        }
        let request = pass.records().next_request_id(pass.now);
        let mut allowance = self.obstacles.allowance(!unsettled.is_empty());
        for instance in queued {
            if let Some(offering) = instance.offering.clone().filter(|it| allowance.take(it)) {
                let change = Change::Requested { request: request.clone(), offering };
                pass.update(instance.id, change, "the provider is asked for it");
            }
        }
    }

    pub(super) fn report_launches(&mut self, pass: &mut Pass<'_>) {
        let Some(error) = &self.launches.error else { return };
        if pass.select(|status| matches!(status, Status::Queued | Status::Requested)).is_empty() {
            self.launches.error = None;
        } else {
            pass.complain(Concern::Provider, || format!("cannot launch machines: {error}"));
        }
    }
}
