//! Real servers on loopback, for the integration suites and the benchmarks.

pub mod ec2;
pub mod etcd;
pub mod minio;
pub mod proxy;
