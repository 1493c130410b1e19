//! Neap's worker: runs attempts for a controller.
