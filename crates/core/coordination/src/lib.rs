//! Leader election. The main type is [`Coordinator`].
//!
//! An election gives liveness only: a leader may stall and wake after another has won. Safety
//! comes from the journal, which refuses the writes of every term but the newest.
//!
//! ```
//! use neap_coordination::{CoordinationError, Coordinator};
//!
//! async fn lead(coordinator: &dyn Coordinator) -> Result<(), CoordinationError> {
//!     let leadership = coordinator.campaign(&"nightly".into(), "10.0.0.7:7070").await?;
//!     println!("leading in term {}", leadership.term());
//!     leadership.lost().await;
//!     Ok(())
//! }
//! ```
//!
//! The feature `conformance` adds the tests that every backend must pass.

#[cfg(feature = "conformance")]
pub mod conformance;

use std::fmt::Debug;

use async_trait::async_trait;
use neap_types::{Cause, ClusterName, Term};

/// Elects one leader per cluster name.
#[async_trait]
pub trait Coordinator: Debug + Send + Sync + 'static {
    /// Waits until the caller leads `cluster`, and announces `address` as the leader's.
    ///
    /// Each win has a higher term than every earlier one. Dropping the future withdraws.
    async fn campaign(
        &self,
        cluster: &ClusterName,
        address: &str,
    ) -> Result<Box<dyn Leadership>, CoordinationError>;

    /// The leader, if there is one. It may have died a moment ago.
    async fn leader(&self, cluster: &ClusterName) -> Result<Option<Leader>, CoordinationError>;

    /// Waits until the leader is not `known`, and gives the new one. Short reigns may be missed.
    async fn watch(
        &self,
        cluster: &ClusterName,
        known: Option<&Leader>,
    ) -> Result<Option<Leader>, CoordinationError>;
}

/// A won election. Dropping it gives up the lead, perhaps only once a lease runs out.
#[async_trait]
pub trait Leadership: Debug + Send + Sync {
    /// The term of this win.
    fn term(&self) -> Term;

    /// Waits until the lead is lost, or can no longer be confirmed. Safe to cancel and repeat.
    async fn lost(&self);

    /// Gives up the lead, so that the next candidate wins without waiting for a lease.
    async fn resign(self: Box<Self>);
}

/// Where a leader can be reached.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Leader {
    /// What it announced when it campaigned.
    pub address: String,
    /// The term of its win.
    pub term: Term,
}

impl Leader {
    /// The winner of `term`, at `address`.
    pub fn new(address: impl Into<String>, term: Term) -> Self {
        Self { address: address.into(), term }
    }
}

/// The coordinator could not answer.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CoordinationError {
    /// The backend failed. Try later.
    #[error("the coordinator is unavailable")]
    Unavailable(#[source] Cause),
    /// Trying again will not help until somebody acts, as when the backend is full.
    #[error("the coordinator has refused")]
    Refused(#[source] Cause),
}
