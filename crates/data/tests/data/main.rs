//! Tests of the public interface, in one binary so that they link once.

mod answers;
mod inputs;
mod loader;
mod samples;
mod schemas;
mod shared_files;
mod support;
