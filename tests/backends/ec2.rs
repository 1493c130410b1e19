//! The EC2 provider and the built `neap` command, on a stand-in for EC2 whose machines really boot.
#![cfg(target_os = "linux")]

#[path = "ec2/bad_input.rs"]
mod bad_input;
#[path = "ec2/boot.rs"]
mod boot;
#[path = "ec2/check.rs"]
mod check;
#[path = "ec2/conformance.rs"]
mod conformance;
#[path = "ec2/controller.rs"]
mod controller;
#[path = "ec2/faults.rs"]
mod faults;
#[path = "ec2/library.rs"]
mod library;
#[allow(dead_code, reason = "each suite uses a part")]
#[path = "../e2e/project.rs"]
mod project;
#[path = "ec2/provider.rs"]
mod provider;
#[path = "ec2/rates.rs"]
mod rates;
#[path = "ec2/rig.rs"]
mod rig;
#[allow(dead_code, reason = "each suite uses a part")]
#[path = "../e2e/service_support.rs"]
mod service_support;
#[allow(dead_code, reason = "each suite uses a part")]
#[path = "../e2e/tables.rs"]
mod tables;
