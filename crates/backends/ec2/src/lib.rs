//! Neap's cloud provider for EC2.
