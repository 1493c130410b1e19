//! Neap's embedded backends: SQLite, a file lock and child processes.
