//! MinIO.
