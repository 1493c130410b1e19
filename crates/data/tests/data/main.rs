//! Tests of the public interface, in one binary so that they link once.

mod answer_writer;
mod answers;
mod encodings;
mod inputs;
mod loader;
mod orders;
mod parts;
mod samples;
mod schemas;
mod shared_files;
mod shuffling;
mod stores;
mod support;
mod tables;
