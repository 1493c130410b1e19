//! What happens to a call on its way to the account, and to the reply. The main type is [`Front`].

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use hyper::{Request, header::AUTHORIZATION};
use serde_json::json;

use super::{
    account::Account,
    faults::{Counts, Faults},
    query::{Call, Refusal, require},
    rates::Rates,
    server::Reply,
};
use crate::minio;

#[derive(Debug)]
pub(super) struct Front {
    /// Apart from the account, so that a call is timed when it arrives and not when moto is free.
    gate: Mutex<Gate>,
    faults_changed: Condvar,
    /// One call at a time, as moto is not safe for threads.
    account: Mutex<Account>,
}

#[derive(Debug, Default)]
struct Gate {
    faults: Faults,
    counts: Counts,
    rates: Rates,
}

impl Front {
    pub(super) fn new(account: Account) -> Self {
        Self { gate: Mutex::default(), faults_changed: Condvar::new(), account: account.into() }
    }

    pub(super) fn account(&self) -> MutexGuard<'_, Account> {
        self.account.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn change(&self, change: impl FnOnce(&mut Faults)) {
        change(&mut self.gate().faults);
        self.faults_changed.notify_all();
    }

    pub(super) fn counts(&self) -> Counts {
        self.gate().counts.clone()
    }

    pub(super) fn serve(&self, request: &Request<Bytes>) -> Reply {
        // Only Service Quotas names its action in a header.
        if request.headers().contains_key("x-amz-target") {
            return Some(match self.gate().faults.quota_vcpus {
                Some(vcpus) => (200, json!({ "Quota": { "Value": vcpus } }).to_string()),
                None => (400, json!({ "__type": "AccessDeniedException" }).to_string()),
            });
        }
        let call = Call::decode(request.body());
        let signature = request.headers().get(AUTHORIZATION).and_then(|it| it.to_str().ok());
        let admitted = self.gate().admit(&call, signature.unwrap_or_default());
        let mut outcome = Counts::default();
        let answer = admitted.and_then(|it| self.account().answer(&call, &it, &mut outcome));

        let mut gate = self.gate();
        gate.counts.repeats += outcome.repeats;
        gate.counts.sold_out += outcome.sold_out;
        let has_launched = call.action() == "RunInstances" && answer.is_ok();
        if has_launched && gate.faults.lost_launch_replies > 0 {
            gate.faults.lost_launch_replies -= 1;
            gate.counts.lost_replies += 1;
            return None;
        }
        if has_launched && gate.faults.holds_launch_replies {
            gate.counts.held_replies += 1;
            drop(self.faults_changed.wait_while(gate, |gate| gate.faults.holds_launch_replies));
        }
        Some(match answer {
            Ok(document) => (200, document.to_string()),
            Err(refusal) => (refusal.status, refusal.document().to_string()),
        })
    }

    fn gate(&self) -> MutexGuard<'_, Gate> {
        self.gate.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Gate {
    /// Gives the faults that the call meets further on.
    fn admit(&mut self, call: &Call, signature: &str) -> Result<Faults, Refusal> {
        let action = call.action();
        if !call.is_dry_run() {
            *self.counts.calls.entry(action.into()).or_default() += 1;
            let is_listing = action == "DescribeInstances" && call.get("NextToken").is_none();
            self.counts.listings += usize::from(is_listing);
        }
        check_signer(signature)?;
        if !self.faults.lifts_rate_limits && !self.rates.admit(call) {
            self.counts.throttled += 1;
            return Err(Refusal::new("RequestLimitExceeded", "Request limit exceeded."));
        }
        let denial = format!(
            "You are not authorized to perform this operation. User: \
             arn:aws:iam::123456789012:user/tester is not authorized to perform: ec2:{action} because \
             no identity-based policy allows the ec2:{action} action."
        );
        require(!self.faults.forbidden.contains(action), "UnauthorizedOperation", &denial)?;
        match self.faults.errors.get(action) {
            Some(code) => Err(Refusal::new(code, "The test has asked for this error.")),
            None => Ok(self.faults.clone()),
        }
    }
}

/// Judges the key's id and the region, and takes the signature itself on trust.
fn check_signer(signature: &str) -> Result<(), Refusal> {
    let scope: Vec<_> = signature.split("Credential=").nth(1).unwrap_or("").split('/').collect();
    let is_known = scope[0] == minio::credential().key_id;
    let unknown = "AWS was not able to validate the provided access credentials";
    require(is_known, "AuthFailure", unknown)?;
    let is_here = scope.get(2) == Some(&minio::REGION);
    require(is_here, "AuthFailure", "Credential should be scoped to a valid region.")
}
