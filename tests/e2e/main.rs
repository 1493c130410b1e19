//! Drives the built `neap` command as a user would, with real processes.

mod bad_input;
mod fleet_commands;
mod fleet_files;
mod fleet_money;
mod fleet_plan;
mod fleet_support;
mod functions;
mod inspection;
mod job_files;
mod kills;
mod map;
mod processes;
mod processes_of_workers;
mod project;
mod resuming;
mod run;
mod shared_flights;
mod sharing;
mod tables;
mod tokens;
