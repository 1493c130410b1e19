//! Neap's storage and leader election in a bucket, by conditional writes.
