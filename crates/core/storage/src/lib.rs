//! Durable state: the [`Storage`] trait that backends implement, and the [`Journal`] built on it.

mod journal;
mod storage;

pub use journal::{Journal, JournalError, JournalOptions, Position, State, replay};
pub use storage::{Contents, LogName, Snapshot, Storage, StorageError, Version};
