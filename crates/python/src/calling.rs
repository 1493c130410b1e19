//! Calling Python code from a thread that the interpreter may end.
//!
//! Before 3.14, an exiting interpreter ends a daemon thread by unwinding it, and unwinding into Rust aborts
//! the process. These calls leave the thread asleep instead, as later versions do.
#![allow(unsafe_code)]

use std::{mem, thread};

use pyo3::{ffi::PyObject, prelude::*, types::PyTuple};

unsafe extern "C-unwind" {
    fn PyObject_CallObject(callable: *mut PyObject, args: *mut PyObject) -> *mut PyObject;
}

struct SleepIfUnwound;

impl Drop for SleepIfUnwound {
    fn drop(&mut self) {
        loop {
            thread::park();
        }
    }
}

pub(crate) fn call<'py>(
    callable: &Bound<'py, PyAny>,
    args: impl IntoPyObject<'py, Target = PyTuple, Output = Bound<'py, PyTuple>, Error: Into<PyErr>>,
) -> PyResult<Bound<'py, PyAny>> {
    let args = args.into_pyobject(callable.py()).map_err(Into::into)?;
    // PyO3 declares the same function as one that never unwinds, and the compiler must not believe that.
    let call = std::hint::black_box(PyObject_CallObject as unsafe extern "C-unwind" fn(_, _) -> _);
    let guard = SleepIfUnwound;
    // SAFETY: the thread is attached, and both objects are alive. It returns a new reference, or null.
    let result = unsafe { call(callable.as_ptr(), args.as_ptr()) };
    mem::forget(guard);
    // SAFETY: see above.
    unsafe { Bound::from_owned_ptr_or_err(callable.py(), result) }
}

pub(crate) fn call_method<'py>(
    object: &Bound<'py, PyAny>,
    name: &str,
) -> PyResult<Bound<'py, PyAny>> {
    call(&object.getattr(name)?, ())
}
