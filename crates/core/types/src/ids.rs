//! Distinct types for ids that must never be swapped.

use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize};

macro_rules! text_id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(Arc<str>);

        impl $name {
            /// The id as text.
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl From<&str> for $name {
            fn from(text: &str) -> Self {
                Self(text.into())
            }
        }

        impl From<String> for $name {
            fn from(text: String) -> Self {
                Self(text.into())
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}

text_id! {
    /// Names a cluster among others that share a backend.
    ClusterName
}
text_id! {
    /// Names a group of offerings that share limits.
    PoolName
}
text_id! {
    /// A provider's name for one machine type in one pool, zone and market.
    OfferingId
}
text_id! {
    /// Names one launch, so that repeating it launches nothing. Never reused in a cluster.
    RequestId
}
text_id! {
    /// A provider's name for one machine. Never reused.
    MachineId
}
text_id! {
    /// Names whoever a share of the machines' cost is charged to, such as a job.
    AccountId
}
text_id! {
    /// Names one life of a worker process. A restarted worker has a new one.
    AgentId
}

/// Numbers a cluster's leaders. Each election is won with a higher term than all before it.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(transparent)]
pub struct Term(pub u64);

impl fmt::Display for Term {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
