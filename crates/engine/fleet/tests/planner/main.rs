//! The planner, through its public API.

mod brute_force;
mod case;
mod examples;
mod generate;
mod properties;
mod shared_cases;
