//! Shrinks an account's share of the fleet as its budget runs out.
//!
//! What is left must cover each machine for some time to come: longest to launch one, less to start
//! tasks on it, and least to keep it. So machines leave one by one, as a rule between tasks, and each
//! frees its reserve for the rest.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use neap_types::{AccountId, Money};

use super::{Charge, Charges};
use crate::{
    Agent, Observation, Standing,
    instances::{Change, Status},
    reconciler::{Pass, Reconciler, Step},
    sizing::Allowance,
};

const REASON: &str = "its job's budget is running out";

impl Reconciler {
    /// Sheds what the account can no longer afford, and gives the hourly price that it may add.
    pub(super) fn hold_to_budget(
        &self,
        account: &AccountId,
        budget: Money,
        charges: &mut Charges<'_>,
        pass: &mut Pass<'_>,
    ) -> Money {
        let mut own: Vec<_> =
            (0..charges.all.len()).filter(|&it| charges.all[it].is_paid_by(account)).collect();
        let (mut rate, mut due, mut due_going_on) = (Money::ZERO, Money::ZERO, Money::ZERO);
        let mut held = Money::ZERO;
        for charge in own.iter().map(|&index| &charges.all[index]) {
            let share =
                charge.bill.as_ref().map_or(Money::ZERO, |bill| bill.share(account, charge.due));
            rate += charge.price;
            held += charge.price.over(charge.reserve);
            // One that is not settled again never costs more than its reserve.
            due +=
                if charge.goes_on() { share } else { share.min(charge.price.over(charge.reserve)) };
            due_going_on += if charge.goes_on() { share } else { Money::ZERO };
        }
        let settled = pass.records().books().settled(account);
        // Machines of an earlier leader may need a longer reserve than ours.
        let beyond_ours = held.saturating_sub(rate.over(self.timing.reserve()));
        let left = budget.saturating_sub(settled + due + beyond_ours);
        let is_overdrawn = settled + due_going_on + held > budget;

        let task = pass.observation.map_or(Duration::ZERO, |it| longest_task(it, account));
        let to_keep = self.timing.reserve() + self.timing.termination();
        let mut may_keep = if is_overdrawn { Money::ZERO } else { left.per_hour_of(to_keep) };
        let mut may_use = left.per_hour_of(to_keep + task);
        if rate <= may_keep.min(may_use) {
            own.clear();
        }
        own.sort_by_cached_key(|&index| Reverse(worth_keeping(&charges.all[index])));
        for index in own {
            let charge = &charges.all[index];
            if charge.is_ending {
                continue;
            }
            if !charge.is_worker() {
                // A controller serves on, at nobody's cost if need be.
                if take(&mut may_keep, charge.price) {
                    may_use = may_use.saturating_sub(charge.price);
                } else {
                    charges.all[index].payers_mut().remove(account);
                }
                continue;
            }
            let (price, is_yet_to_drain) = (charge.price, !charge.is_draining);
            let is_its_own =
                charge.payers().len() == 1 && (charge.is_draining || !charges.is_kept(charge));
            if take(&mut may_keep, price) {
                if is_yet_to_drain && !take(&mut may_use, price) && is_its_own {
                    drain(charges, index, pass);
                }
            } else if is_its_own || !charge.goes_on() || is_overdrawn && charge.payers().len() == 1
            {
                end(charges, index, pass);
            } else {
                charges.all[index].payers_mut().remove(account);
            }
        }
        left.per_hour_of(self.timing.launch_horizon() + task).saturating_sub(rate)
    }

    /// Tells scaling and the workload where each account stands.
    pub(super) fn announce(
        &mut self,
        budgets: &BTreeMap<AccountId, Money>,
        allowances: BTreeMap<AccountId, Money>,
        charges: &Charges<'_>,
        pass: &mut Pass<'_>,
    ) {
        // Until prices are known, nothing can be said.
        let Some(observation) = pass.observation.filter(|_| self.offerings.value().is_some())
        else {
            return;
        };
        self.standings
            .retain(|account, _| matches!(observation.budgets.get(account), Some(Some(_))));
        for (account, price) in allowances {
            let is_open =
                |charge: &&Charge<'_>| charge.price == Money::ZERO || charge.is_paid_by(&account);
            let closed = || charges.all.iter().filter(|it| !is_open(it) && !it.is_ending);
            let is_confined = closed().map(|charge| charge.price).sum::<Money>() > price;
            let open = || is_confined.then(|| charges.all.iter().filter(is_open));
            let machine = |charge: &Charge<'_>| charge.instance.machine.clone();
            let standing = Standing {
                budget: budgets[&account],
                confined_to: open().map(|open| open.filter_map(machine).collect()),
                vacate: closed()
                    .filter(|it| it.runs_tasks_of(&account))
                    .filter_map(machine)
                    .collect(),
                exhausted: self.is_exhausted(&account, price, charges, observation),
            };
            let members = open().map(|open| open.map(|it| it.instance.id).collect::<BTreeSet<_>>());
            pass.allowances.insert(account.clone(), Allowance { price, members });
            // A job that is resumed as it was must hear the bad news again.
            let is_news = standing.exhausted || self.standings.get(&account) != Some(&standing);
            if is_news && observation.budgets.contains_key(&account) {
                self.standings.insert(account.clone(), standing.clone());
                pass.step(Step::Restrict { account, standing });
            }
        }
    }

    fn is_exhausted(
        &self,
        account: &AccountId,
        allowance: Money,
        charges: &Charges<'_>,
        observation: &Observation,
    ) -> bool {
        let waiting =
            || observation.waiting.iter().filter(|it| it.account.as_ref() == Some(account));
        let holds_a_task =
            |size| waiting().any(|demand| demand.count > 0 && demand.resources.fits(size));
        let offerings = self.offerings.value().into_iter().flat_map(|all| all.values());
        let cheapest = offerings
            .filter(|it| {
                self.policy.pools.get(&it.pool).is_some_and(|pool| {
                    pool.limit() != Some(0) && pool.max_price.is_none_or(|cap| it.price <= cap)
                })
            })
            .filter_map(|offering| holds_a_task(&offering.resources).then_some(offering.price))
            .min();
        let mut by_hand = observation.agents.iter().filter(|agent| agent.machine.is_none());
        let suits = |agent: &Agent| {
            waiting()
                .any(|it| it.count > 0 && !it.needs_launch && it.resources.fits(&agent.resources))
        };
        // The allowance still holds back a machine that the account has left in this very pass.
        let is_involved = |charge: &Charge<'_>| {
            charge.is_paid_by(account)
                || charge.runs_tasks_of(account)
                || charge.bill.as_ref().is_some_and(|bill| bill.payers.contains_key(account))
        };
        cheapest.is_some_and(|price| price > allowance)
            && !by_hand.any(suits)
            && !charges.all.iter().filter(|it| it.is_worker()).any(is_involved)
    }
}

fn take(funds: &mut Money, price: Money) -> bool {
    let is_enough = price <= *funds;
    *funds = funds.saturating_sub(if is_enough { price } else { Money::ZERO });
    is_enough
}

/// A launch under way cannot be called back. After that, the more work would be lost the better, and
/// the cheapest machine lasts longest.
fn worth_keeping(charge: &Charge<'_>) -> (bool, Duration, Reverse<Money>) {
    let work = charge.agent.iter().flat_map(|agent| &agent.tasks).map(|task| task.elapsed).sum();
    let must_stay = charge.instance.status() == Status::Requested || !charge.is_worker();
    (must_stay, work, Reverse(charge.price))
}

fn longest_task(observation: &Observation, account: &AccountId) -> Duration {
    let waiting = observation.waiting.iter().filter(|it| it.account.as_ref() == Some(account));
    waiting.filter_map(|demand| demand.duration).max().unwrap_or_default()
}

fn leave_pool(charges: &mut Charges<'_>, index: usize) {
    let charge = &charges.all[index];
    if let Some(spare) = charge.pool.as_ref().and_then(|pool| charges.spare.get_mut(pool)) {
        *spare -= i64::from(!charge.is_draining);
    }
}

fn end(charges: &mut Charges<'_>, index: usize, pass: &mut Pass<'_>) {
    leave_pool(charges, index);
    let charge = &mut charges.all[index];
    let unseen = "it is out of touch, and its job's budget cannot cover it";
    pass.end(&charge.instance, if charge.is_seen { REASON } else { unseen });
    charge.is_ending = true;
}

/// A machine that is still booting is left to do what it can.
fn drain(charges: &mut Charges<'_>, index: usize, pass: &mut Pass<'_>) {
    if charges.all[index].instance.status() == Status::Running {
        leave_pool(charges, index);
        let charge = &mut charges.all[index];
        pass.update(charge.instance.id, Change::Draining, REASON);
        charge.is_draining = true;
    }
}
