//! Neap's embedded backends: SQLite, a file lock and child processes.
//!
//! All three keep their state in one folder on a local disk, which any number of processes may
//! share and any of them may be killed in.
//!
//! ```
//! use neap_coordination::Coordinator;
//! use neap_local::{LocalCoordinator, LocalStorage};
//! use neap_storage::{Storage, Version};
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let temporary = tempfile::tempdir()?;
//! # let folder = temporary.path();
//! let coordinator = LocalCoordinator::open(folder)?;
//! let leadership = coordinator.campaign(&"laptop".into(), "127.0.0.1:7070").await?;
//!
//! let log = "jobs".into();
//! LocalStorage::open(folder)?.append(&log, Version(0), "submitted".into()).await?;
//! assert_eq!(LocalStorage::open(folder)?.load(&log).await?.records, ["submitted"]);
//! leadership.resign().await;
//! # Ok(())
//! # }
//! ```
//!
//! | In the folder | Holds |
//! | --- | --- |
//! | `state.db` | the logs, and each cluster's last term |
//! | `elections/` | each cluster's lock, and its leader's address |
//! | `machines/` | the launches, and each machine's record, disk and output |

mod coordinator;
mod database;
mod error;
mod files;
mod provider;
mod storage;

pub use coordinator::LocalCoordinator;
pub use error::LocalError;
pub use provider::LocalProvider;
pub use storage::LocalStorage;
