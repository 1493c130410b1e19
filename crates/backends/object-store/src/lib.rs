//! Neap's storage and leader election in a bucket. The main type is [`BucketState`].
//!
//! Each log and each election has one object that decides everything. It changes only by a
//! conditional write and is never deleted, so a stale or late write is always turned away.
//!
//! ```
//! use std::sync::Arc;
//!
//! use neap_object_store::BucketState;
//! use neap_storage::{Storage, Version};
//! use object_store::memory::InMemory;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let state = BucketState::new(Arc::new(InMemory::new()), "nightly".into());
//! state.probe().await?;
//! assert_eq!(state.append(&"jobs".into(), Version(0), "first".into()).await?, Version(1));
//! # Ok(())
//! # }
//! ```

mod election;
mod failure;
mod format;
mod log;
mod names;
mod probe;
mod requests;
mod retry;
mod state;

pub use probe::ProbeError;
pub use state::BucketState;
