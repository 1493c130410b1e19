//! What a test makes go wrong, and what has. The main type is [`Faults`].

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

/// By default nothing goes wrong, and EC2's rates apply.
#[derive(Clone, Debug, Default)]
pub struct Faults {
    /// What Service Quotas gives for every quota. With `None` it denies the call.
    pub quota_vcpus: Option<u32>,
    /// How long listings omit a new instance, and show an ended one as shutting down.
    pub listing_lag: Duration,
    /// The most launches that one page of a listing shows, whatever is asked for.
    pub page_size: Option<usize>,
    /// How many instances of a type there are to have. With 0 it is sold out.
    pub stock: BTreeMap<&'static str, usize>,
    /// Every type is sold out on the spot market.
    pub is_spot_sold_out: bool,
    /// How many vCPUs the account may run in each market.
    pub vcpu_quota: Option<usize>,
    /// Calls may come at any rate.
    pub lifts_rate_limits: bool,
    /// So many of the next launches take effect, and then their connection is dropped.
    pub lost_launch_replies: usize,
    /// Launches take effect, and their replies wait until this is turned off.
    pub holds_launch_replies: bool,
    /// A repeated launch is refused once one of its instances has ended. EC2's reference lists that
    /// error, and also says that a repeat is answered with the instances' present state.
    pub refuses_repeats_of_ended: bool,
    /// Actions that the caller has no permission for.
    pub forbidden: BTreeSet<&'static str>,
    /// Actions that are answered with an error code, and do nothing.
    pub errors: BTreeMap<&'static str, &'static str>,
}

/// What has happened to the calls that arrived.
#[derive(Clone, Debug, Default)]
pub struct Counts {
    /// By action, refused ones included and dry runs not.
    pub calls: BTreeMap<String, usize>,
    /// First pages of `DescribeInstances`.
    pub listings: usize,
    /// Calls that came too fast.
    pub throttled: usize,
    /// Launches that repeated a client token.
    pub repeats: usize,
    /// Launches that got nothing, as the type was sold out.
    pub sold_out: usize,
    /// Replies that were dropped.
    pub lost_replies: usize,
    /// Replies that were held.
    pub held_replies: usize,
}

impl Counts {
    /// The calls of one action.
    pub fn of(&self, action: &str) -> usize {
        self.calls.get(action).copied().unwrap_or(0)
    }
}
