//! [`Local`]: a value that survives a fork untouched.

use std::{process, sync::Arc};

/// Is dropped only by the process that made it. A forked child lacks the threads that held its locks.
pub(crate) struct Local<T> {
    value: Arc<T>,
    process: u32,
}

impl<T> Local<T> {
    pub(crate) fn new(value: T) -> Self {
        Self { value: Arc::new(value), process: process::id() }
    }
}

impl<T> std::ops::Deref for Local<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> Drop for Local<T> {
    fn drop(&mut self) {
        if self.process != process::id() {
            std::mem::forget(self.value.clone());
        }
    }
}
