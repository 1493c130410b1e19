//! Durable state: the [`Storage`] trait that backends implement, and the [`Journal`] built on it.
//!
//! ```
//! use std::sync::Arc;
//!
//! use neap_storage::{Journal, JournalError, JournalOptions, State, Storage};
//!
//! #[derive(Default, serde::Serialize, serde::Deserialize)]
//! struct Total(u64);
//!
//! impl State for Total {
//!     type Event = u64;
//!     const FORMAT: u16 = 1;
//!
//!     fn apply(&mut self, amount: &u64) {
//!         self.0 += amount;
//!     }
//! }
//!
//! async fn add(storage: Arc<dyn Storage>, amount: u64) -> Result<u64, JournalError> {
//!     let options = JournalOptions::default();
//!     let (journal, mut total) = Journal::<Total>::take_over(storage, "total".into(), options).await?;
//!     total.apply(&amount);
//!     journal.durable(journal.record([&amount])).await?;
//!     Ok(total.0)
//! }
//! ```
//!
//! The feature `conformance` adds the tests that every backend must pass.

#[cfg(feature = "conformance")]
pub mod conformance;
mod journal;
mod storage;

pub use journal::{Journal, JournalError, JournalOptions, Position, State, replay};
pub use storage::{Contents, LogName, Snapshot, Storage, StorageError, Version};
