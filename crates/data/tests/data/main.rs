//! Tests of the public interface, in one binary so that they link once.

mod answers;
mod encodings;
mod inputs;
mod loader;
mod orders;
mod samples;
mod schemas;
mod shared_files;
mod shuffling;
mod stores;
mod support;
mod tables;
