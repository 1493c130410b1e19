//! Decoders assert things that damaged bytes can make false. Here their panics become errors.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};

use crate::{Error, Result};

thread_local! {
    static IS_CATCHING: Cell<bool> = const { Cell::new(false) };
}

/// Keeps the panic hook from printing the panics that this crate turns into errors.
///
/// It wraps the hook of the whole process, so it is for a program to call, once, at its start.
pub fn silence_caught_panics() {
    let hook = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        if !IS_CATCHING.get() {
            hook(info);
        }
    }));
}

pub(crate) fn without_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    let was_catching = IS_CATCHING.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    IS_CATCHING.set(was_catching);
    outcome.unwrap_or_else(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let text =
            text.or_else(|| payload.downcast_ref::<&str>().copied()).unwrap_or("no reason given");
        Err(Error::failed(format!(
            "the data is damaged or of a kind that is not supported ({text})"
        )))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_an_error_with_its_reason() {
        let error = without_panic::<()>(|| panic!("index {} is out of range", 7)).unwrap_err();
        assert!(error.to_string().contains("index 7 is out of range"));
        assert!(!IS_CATCHING.get());
    }
}
