//! Neap's cloud provider for EC2, spot first. The main type is [`Ec2Provider`].
//!
//! ```no_run
//! use neap_cloud::{CloudProvider, Shape};
//! use neap_ec2::{Ec2Pool, Ec2Provider, Ec2Type};
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let pool = Ec2Pool::new("cpu")
//!     .region("eu-west-1")
//!     .types([Ec2Type::new("c7i.large")])
//!     .user_data("#!/bin/sh\nmy-worker; shutdown -h now\n");
//! let ec2 = Ec2Provider::connect(&"nightly".into(), vec![pool]).await?;
//! let cheapest = ec2.offerings().await?.into_iter().min_by_key(|it| it.price).unwrap();
//! ec2.launch(&"first".into(), &Shape::from([(cheapest.id, 2)])).await?;
//! # Ok(())
//! # }
//! ```
//!
//! [`check`] tries pools without launching, and a program on a machine reads [`Metadata`].

mod api;
mod boot;
mod catalogue;
mod check;
mod error;
mod failure;
mod hardware;
mod image;
mod instances;
mod launch;
mod metadata;
mod network;
mod pool;
mod prices;
mod provider;
mod quota;
mod rate;
mod region;
mod run_request;
mod settings;
mod tags;
mod terminate;

pub use boot::{Architecture, Boot, Launch, USER_DATA_BYTES_MAX};
pub use check::{Finding, Verdict, check};
pub use error::Ec2Error;
pub use instances::Addresses;
pub use metadata::{Metadata, MetadataError, SpotNotice};
pub use pool::{Ec2Market, Ec2Pool, Ec2Type};
pub use provider::Ec2Provider;
pub use tags::{CLUSTER_TAG, OFFERING_TAG, REQUEST_TAG};
