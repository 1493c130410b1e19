//! What a candidate's owner and its loop share. The main type is [`Desk`].

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use neap_types::{PoolName, Term};
use tokio::sync::Notify;

use super::{ElectedStatus, Role, target::Listed};
use crate::{Fleet, Policy, PoolPolicy};

/// What the owner has asked for, which outlasts each term.
#[derive(Debug, Default)]
pub(super) struct Wishes {
    pub(super) policy: Option<Policy>,
    /// None if the fleet follows a workload.
    pub(super) targets: Option<BTreeMap<PoolName, u32>>,
    pub(super) is_ending: bool,
}

impl Wishes {
    /// A target is a pool whose minimum and maximum meet.
    fn effective_policy(&self) -> Policy {
        let Some(targets) = &self.targets else { return self.policy.clone().unwrap_or_default() };
        let unlimited = || Policy::new(targets.keys().cloned().map(PoolPolicy::new));
        let mut policy = self.policy.clone().unwrap_or_else(unlimited);
        for (name, pool) in &mut policy.pools {
            let machines = targets
                .get(name)
                .copied()
                .unwrap_or(0)
                .clamp(pool.min, pool.limit().unwrap_or(u32::MAX));
            *pool = pool.clone().min(machines).max(machines);
        }
        policy
    }

    /// Why a target can never be met, if one cannot.
    fn flaw(&self, listed: &Listed) -> Option<String> {
        let mut wanted = self.targets.iter().flatten().filter(|(_, machines)| **machines > 0);
        wanted.find_map(|(pool, _)| {
            if self.policy.as_ref().is_some_and(|policy| !policy.pools.contains_key(pool)) {
                return Some(format!("the pool `{pool}` has a target, but is not in the policy"));
            }
            let flaw =
                || format!("the pool `{pool}` has a target, but the provider has no such pool");
            listed.lacks_pool(pool).then(flaw)
        })
    }
}

#[derive(Debug)]
pub(super) struct Desk {
    state: Mutex<State>,
    took_office: Notify,
}

#[derive(Debug, Default)]
struct State {
    wishes: Wishes,
    role: Role,
    fleet: Option<Arc<Fleet>>,
    listed: Option<Arc<Listed>>,
    /// Why the last campaign or term failed.
    problem: Option<String>,
}

impl State {
    fn pass_wishes_on(&self) {
        let Some(fleet) = &self.fleet else { return };
        if self.wishes.is_ending {
            fleet.order_end();
        } else {
            fleet.set_policy(self.wishes.effective_policy());
        }
    }
}

impl Desk {
    pub(super) fn new(wishes: Wishes) -> Self {
        Self { state: Mutex::new(State { wishes, ..State::default() }), took_office: Notify::new() }
    }

    pub(super) fn change<T>(&self, change: impl FnOnce(&mut Wishes) -> T) -> T {
        let mut state = self.state();
        let answer = change(&mut state.wishes);
        state.pass_wishes_on();
        answer
    }

    pub(super) fn status(&self) -> ElectedStatus {
        let state = self.state();
        let mut fleet = state.fleet.as_ref().map(|fleet| fleet.status()).unwrap_or_default();
        let flaw = || state.wishes.flaw(state.listed.as_ref()?);
        fleet.problem = state.problem.clone().or(fleet.problem).or_else(flaw);
        ElectedStatus { role: state.role, fleet }
    }

    pub(super) fn report(&self, problem: Option<String>) {
        self.state().problem = problem;
    }

    pub(super) fn has_problem(&self) -> bool {
        self.state().problem.is_some()
    }

    /// Gives the policy to start with, which launches nothing if the fleet is ending.
    pub(super) fn begin_takeover(&self, term: Term) -> Policy {
        let mut state = self.state();
        state.role = Role::TakingOver(term);
        if state.wishes.is_ending { Policy::default() } else { state.wishes.effective_policy() }
    }

    pub(super) fn take_office(&self, term: Term, fleet: Arc<Fleet>, listed: Option<Arc<Listed>>) {
        let mut state = self.state();
        (state.role, state.problem) = (Role::Leading(term), None);
        (state.fleet, state.listed) = (Some(fleet), listed);
        // They may have changed during the takeover.
        state.pass_wishes_on();
        self.took_office.notify_waiters();
    }

    /// Stops the fleet, even if someone is still waiting on it.
    pub(super) fn step_down(&self) {
        let mut state = self.state();
        (state.role, state.listed) = (Role::StandingBy, None);
        if let Some(fleet) = state.fleet.take() {
            fleet.halt();
        }
    }

    /// Waits until the candidate leads in a term after `earlier`.
    pub(super) async fn reign_after(&self, earlier: Option<Term>) -> (Term, Arc<Fleet>) {
        loop {
            let took_office = self.took_office.notified();
            if let State { role: Role::Leading(term), fleet: Some(fleet), .. } = &*self.state()
                && Some(*term) > earlier
            {
                return (*term, fleet.clone());
            }
            took_office.await;
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
