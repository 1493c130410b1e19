//! Chooses the launches that hold the demand at the lowest price. The main type is [`Problem`].
//!
//! ```
//! use neap_cloud::Offering;
//! use neap_fleet::planner::Problem;
//! use neap_types::{Money, Resources};
//!
//! let dollars = |units| Money::from_units(units).unwrap();
//! let mut problem = Problem::new([
//!     Offering::new("cpu", "small", Resources::cpus(2), dollars(0.10)),
//!     Offering::new("cpu", "large", Resources::cpus(8), dollars(0.30)),
//! ]);
//! problem.demand(Resources::cpus(1), 21);
//! problem.room(Resources::cpus(3), 1);
//!
//! let plan = problem.solve();
//! assert_eq!(plan.price, dollars(0.70));
//! assert!(plan.unmet.is_empty());
//! ```

mod first_fit;
mod fractional;
mod greedy;
mod knapsack;
mod model;
mod packing;
mod plan;
mod problem;
mod relaxation;
mod repack;
mod replay;
mod report;
mod search;
mod simplex;
mod solve;
mod splitting;
mod steps;
mod tidy;

pub use plan::{Launch, Placement, Plan, Reason, Unmet};
pub use problem::Problem;
