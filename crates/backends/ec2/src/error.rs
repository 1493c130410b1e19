//! What is wrong with a pool, and what to do about it. The main type is [`Ec2Error`].

use neap_types::PoolName;

/// Why a pool cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("pool `{pool}`, {key}: {cause}; {remedy}")]
#[non_exhaustive]
pub struct Ec2Error {
    /// The pool at fault.
    pub pool: PoolName,
    /// The setting at fault, as the cluster file names it (`name`, `region`, `endpoint`, `types`, `image`,
    /// `subnets`, `security_groups`, `instance_profile`, `key_pair`, `disk`, `tags`, `user_data`),
    /// or `credentials` or `permissions`.
    pub key: &'static str,
    /// What was found.
    pub cause: String,
    /// What to do.
    pub remedy: String,
    /// Whether EC2 was out of reach or busy, so that the same settings may work later.
    pub is_transient: bool,
}

/// An [`Ec2Error`] before its pool is known.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Problem {
    pub(crate) key: &'static str,
    pub(crate) cause: String,
    pub(crate) remedy: String,
    pub(crate) is_transient: bool,
}

impl Problem {
    pub(crate) fn new(
        key: &'static str,
        cause: impl Into<String>,
        remedy: impl Into<String>,
    ) -> Self {
        Self { key, cause: cause.into(), remedy: remedy.into(), is_transient: false }
    }

    pub(crate) fn transient(self) -> Self {
        Self { is_transient: true, ..self }
    }

    pub(crate) fn in_pool(self, pool: &PoolName) -> Ec2Error {
        let Self { key, cause, remedy, is_transient } = self;
        Ec2Error { pool: pool.clone(), key, cause, remedy, is_transient }
    }
}
