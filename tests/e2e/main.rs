//! Drives the built `neap` command as a user would, with real processes.

mod bad_input;
mod inspection;
mod kills;
mod map;
mod project;
mod resuming;
mod run;
mod shared_flights;
mod sharing;
mod tables;
mod tokens;
