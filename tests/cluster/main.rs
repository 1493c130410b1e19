//! Clusters of real processes on etcd and MinIO, with something going wrong.

mod bad_input;
mod faults;
mod flights;
mod lab;
mod network;
#[allow(dead_code, reason = "each suite uses a part")]
#[path = "../e2e/project.rs"]
mod project;
mod rig;
#[allow(dead_code, reason = "each suite uses a part")]
#[path = "../e2e/service_support.rs"]
mod service_support;
mod sharing;
