//! Neap's fleet manager: starts and ends machines to follow a workload.

mod workload;

pub use workload::{Agent, Demand, Observation, Workload};
