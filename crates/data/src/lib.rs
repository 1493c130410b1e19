//! Neap's loader: Arrow batches from files on any object store.
