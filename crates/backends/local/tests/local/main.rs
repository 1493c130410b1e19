//! Tests of the local backend, with real files and real processes.

mod conformance;
mod coordinator;
mod provider;
mod storage;
mod support;
