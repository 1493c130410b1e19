//! Tries pools without launching. The main function is [`check`].

use neap_types::{ClusterName, PoolName};

use crate::Ec2Pool;

/// One thing that [`check`] tried.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// The pool that it was tried for.
    pub pool: PoolName,
    /// What was tried: one of the keys of an [`Ec2Error`](crate::Ec2Error), or `quota`.
    pub key: &'static str,
    /// How it went.
    pub verdict: Verdict,
    /// What was found.
    pub detail: String,
    /// What to do, unless it passed.
    pub remedy: Option<String>,
}

/// How one try went, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Verdict {
    /// It works.
    Passed,
    /// It may get in the way, or EC2 cannot tell without a launch.
    Warning,
    /// The pool will not work until this is fixed.
    Failed,
}

/// Tries each pool's credentials, types, image, network and permissions, and goes on after a failure
/// as far as it can. It launches nothing, and never calls a pool's [`Boot`](crate::Boot).
pub async fn check(cluster: &ClusterName, pools: &[Ec2Pool]) -> Vec<Finding> {
    unimplemented!()
}
