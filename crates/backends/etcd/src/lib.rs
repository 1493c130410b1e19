//! Neap's storage and leader election in etcd.
