//! Spend and budgets, in words.

use neap_scheduler::JobStatus;
use neap_types::Money;

pub(in crate::cli) const ESTIMATE: &str = "estimated from the machines' prices";

/// Like the amount's own text, but one that is too small for that does not look like nothing.
pub(in crate::cli) fn amount(money: Money) -> String {
    match money.as_nanos() {
        1..1_000 => "<0.000001".to_owned(),
        1_000..10_000_000 => format!("{:.6}", money.as_units()).trim_end_matches('0').to_owned(),
        _ => money.to_string(),
    }
}

/// As in "0.42 of 40.00"; none for a job that money has nothing to do with.
pub(in crate::cli) fn spend(status: &JobStatus) -> Option<String> {
    match status.budget {
        Some(budget) => Some(format!("{} of {}", amount(status.spent), amount(budget))),
        None => (status.spent > Money::ZERO).then(|| amount(status.spent)),
    }
}

/// Why a job stopped short of its budget, and how to go on. `flags` reach the same state.
pub(in crate::cli) fn over_budget(status: &JobStatus, flags: &str) -> String {
    let then = if status.standing {
        "the job then goes on"
    } else {
        "the same command then resumes the job"
    };
    format!(
        "the rest of the budget pays for no machine: a reserve is held back, so that machines \
         could end themselves (`alone_limit`) within it if the controller died\n\
         `neap update {} --budget N{flags}` raises the budget; {then}",
        status.job
    )
}
