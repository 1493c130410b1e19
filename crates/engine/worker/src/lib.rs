//! Runs attempts for a controller. The main type is [`Worker`].
//!
//! A worker keeps its link to the leader and hands each attempt to a [`Runner`]. The real one,
//! [`Slots`], runs it in a child process that calls [`slot::serve`]. This crate is internal to Neap.

mod attempts;
pub mod bundle;
pub mod function;
mod link;
mod process_tree;
mod runner;
mod scratch;
pub mod slot;
mod slots;
mod worker;

pub use neap_scheduler::Work;
pub use runner::{Assignment, Control, Runner};
pub use slots::Slots;
pub use worker::{Departure, Worker};
