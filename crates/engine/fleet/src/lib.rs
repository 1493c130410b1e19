//! Neap's fleet manager: starts and ends machines to follow a workload.

mod calls;
mod control;
mod error;
mod fleet;
pub mod instances;
mod policy;
mod reconciler;
mod sizing;
mod status;
mod timing;
mod workload;

pub use error::FleetError;
pub use fleet::{Fleet, FleetBuilder};
pub use policy::{Policy, PoolPolicy};
pub use status::FleetStatus;
pub use timing::{Backoff, Timing};
pub use workload::{Agent, Demand, Observation, Workload};
