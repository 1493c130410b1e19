//! Tests of the memory backend, and of the core code that needs a backend to run on.

mod broken;
mod conformance;
mod faults;
mod journal;
mod rivals;
