//! Tests of the public interface, in one binary so that they link once.

mod answers;
mod inputs;
mod loader;
mod real_files;
mod samples;
mod schemas;
mod support;
