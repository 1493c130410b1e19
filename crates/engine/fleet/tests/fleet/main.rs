//! The fleet and its instance manager, through their public API and on the memory backend.

mod adaptive;
mod calls;
mod chaos;
mod driver;
mod elected;
mod instances;
mod money;
mod purge;
mod world;
