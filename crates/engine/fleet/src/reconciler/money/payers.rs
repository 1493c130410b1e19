//! Who pays for each machine: those it was launched for, then those whose tasks it runs, by how much
//! of it they use. While it is idle the last of them go on paying, unless it is kept for a minimum.

use std::collections::{BTreeMap, BTreeSet};

use neap_types::{AccountId, Money, Resources};

use super::{Charge, Charges};
use crate::{Agent, Demand, Observation, instances::Payers};

/// Of a task that takes a whole machine. Coarse, so that small changes need no record.
const FULL_WEIGHT: u64 = 64;

/// `allowances` has the hourly price that each account with a budget may still take on.
pub(super) fn share_out(
    charges: &mut Charges<'_>,
    allowances: &mut BTreeMap<AccountId, Money>,
    observation: Option<&Observation>,
) {
    let Some(observation) = observation else { return };
    // Accounts with a budget may use only what they pay for, so they join before their tasks do.
    let has_budget =
        |it: &&Demand| it.account.as_ref().is_some_and(|it| allowances.contains_key(it));
    let mut hopeful: Vec<_> = observation.waiting.iter().filter(has_budget).cloned().collect();
    for charge in &charges.all {
        let agent = charge.agent.filter(|_| !charge.is_ending && !charge.is_draining);
        for demand in hopeful
            .iter_mut()
            .filter(|it| agent.is_some_and(|agent| it.resources.fits(&agent.free)))
        {
            if let Some(agent) =
                agent.filter(|_| demand.account.iter().any(|it| charge.is_paid_by(it)))
            {
                demand.count = demand.count.saturating_sub(demand.resources.copies_in(&agent.free));
            }
        }
    }
    for index in 0..charges.all.len() {
        let (is_kept, is_settling) = (charges.is_kept(&charges.all[index]), charges.is_settling);
        let charge = &mut charges.all[index];
        let is_billable = charge.price > Money::ZERO && !charge.is_ending;
        if is_billable && !charge.is_worker() {
            share_controller(charge, observation, allowances);
        }
        let Some(agent) = charge.agent.filter(|agent| is_billable && agent.connected) else {
            continue;
        };
        admit_users(charge, agent, allowances);
        // Leaving and reweighing wait for a settlement, so that short tasks cause few records.
        if is_settling {
            reweigh(charge, agent, is_kept, &observation.waiting);
        }
        for demand in hopeful.iter_mut().filter(|it| it.count > 0 && it.resources.fits(&agent.free))
        {
            let account =
                demand.account.as_ref().filter(|it| !charge.is_draining && !charge.is_paid_by(it));
            if account
                .is_some_and(|it| admit(charge, it, weight(&demand.resources, agent), allowances))
            {
                demand.count = demand.count.saturating_sub(demand.resources.copies_in(&agent.free));
            }
        }
    }
}

/// The accounts that have work pay alike, and the last of them go on paying.
fn share_controller(
    charge: &mut Charge<'_>,
    observation: &Observation,
    allowances: &mut BTreeMap<AccountId, Money>,
) {
    let mut active = BTreeSet::new();
    active.extend(observation.waiting.iter().flat_map(|demand| &demand.account));
    active.extend(observation.agents.iter().flat_map(|it| &it.tasks).flat_map(|it| &it.account));
    if !active.is_empty() {
        charge.payers_mut().retain(|account, _| active.contains(account));
    }
    for account in active {
        if !charge.is_paid_by(account) {
            admit(charge, account, FULL_WEIGHT, allowances);
        }
    }
}

fn admit_users(
    charge: &mut Charge<'_>,
    agent: &Agent,
    allowances: &mut BTreeMap<AccountId, Money>,
) {
    let is_new = |account: &AccountId| !charge.is_paid_by(account);
    if agent.tasks.iter().flat_map(|task| &task.account).any(is_new) {
        for (account, weight) in usage(agent) {
            if !charge.is_paid_by(&account) {
                admit(charge, &account, weight, allowances);
            }
        }
    }
}

/// Makes the account a payer if it can afford that.
fn admit(
    charge: &mut Charge<'_>,
    account: &AccountId,
    weight: u64,
    allowances: &mut BTreeMap<AccountId, Money>,
) -> bool {
    if let Some(allowance) = allowances.get_mut(account) {
        if charge.price > *allowance {
            return false;
        }
        *allowance = allowance.saturating_sub(charge.price);
    }
    charge.payers_mut().insert(account.clone(), weight);
    true
}

fn reweigh(charge: &mut Charge<'_>, agent: &Agent, is_kept: bool, waiting: &[Demand]) {
    let is_sole_user = |account| agent.tasks.iter().all(|it| it.account.as_ref() == Some(account));
    if charge.payers().len() == 1
        && !agent.tasks.is_empty()
        && charge.payers().keys().all(is_sole_user)
    {
        return;
    }
    let mut users = usage(agent);
    users.retain(|account, _| charge.is_paid_by(account));
    // One whose next task is about to start here stays, or it would have to afford joining again.
    for demand in waiting.iter().filter(|demand| demand.resources.fits(&agent.free)) {
        if let Some(account) = demand.account.as_ref().filter(|it| charge.is_paid_by(it)) {
            users.entry(account.clone()).or_insert_with(|| weight(&demand.resources, agent));
        }
    }
    if !users.is_empty() || (is_kept && !charge.is_draining) {
        charge.new_payers = Some(users);
    }
}

fn usage(agent: &Agent) -> Payers {
    let mut used = BTreeMap::<_, Resources>::new();
    for task in &agent.tasks {
        if let Some(account) = &task.account {
            used.entry(account).or_default().add(&task.resources, 1);
        }
    }
    used.into_iter().map(|(account, used)| (account.clone(), weight(&used, agent))).collect()
}

/// By the resource of which it uses the largest share.
fn weight(used: &Resources, agent: &Agent) -> u64 {
    let shares = used.iter().map(|(name, amount)| {
        amount.saturating_mul(FULL_WEIGHT).div_ceil(agent.resources.get(name).max(1))
    });
    shares.max().unwrap_or(1)
}
