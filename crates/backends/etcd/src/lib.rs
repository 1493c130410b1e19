//! Neap's storage and leader election in etcd. The main type is [`Etcd`].
//!
//! ```no_run
//! use neap_etcd::{Etcd, EtcdOptions};
//! use neap_storage::{Storage, Version};
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let options = EtcdOptions::parse("etcd://10.0.0.1:2379,10.0.0.2:2379/nightly")?.with_env()?;
//! let etcd = Etcd::connect(options).await?;
//! etcd.append(&"log".into(), Version(0), "first".into()).await?;
//! # Ok(())
//! # }
//! ```

mod connection;
mod election;
mod error;
mod failure;
mod format;
mod keys;
mod log;
mod options;
mod state;
mod url;

pub use error::ConnectError;
pub use options::EtcdOptions;
pub use state::Etcd;
