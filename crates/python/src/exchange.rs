//! Arrow memory to and from pyarrow, by Arrow's C data interface. Nothing is copied.
#![allow(unsafe_code)]

use std::{
    ffi::c_void,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    thread,
    time::{Duration, Instant},
};

use neap_data::arrow::{
    array::{Array, RecordBatch, RecordBatchOptions, StructArray},
    datatypes::{DataType, Schema, SchemaRef},
    error::ArrowError,
    ffi::{FFI_ArrowArray, FFI_ArrowSchema, from_ffi_and_data_type},
};
use pyo3::{exceptions::PyTypeError, prelude::*, sync::PyOnceLock, types::PyCapsule};

use crate::calling::{call, call_method};

const RELEASE_PATIENCE: Duration = Duration::from_secs(1);

static IS_EXITING: AtomicBool = AtomicBool::new(false);
static RELEASING: AtomicUsize = AtomicUsize::new(0);

fn unfit(error: ArrowError) -> PyErr {
    PyTypeError::new_err(format!("a column cannot pass between pyarrow and Neap: {error}"))
}

pub(crate) fn export_schema<'py>(py: Python<'py>, schema: &Schema) -> PyResult<Bound<'py, PyAny>> {
    let mut exported = FFI_ArrowSchema::try_from(schema).map_err(unfit)?;
    let address = (&raw mut exported).expose_provenance();
    call(&py.import("pyarrow")?.getattr("Schema")?.getattr("_import_from_c")?, (address,))
}

/// `schema` is the batch's own, as pyarrow has it.
pub(crate) fn export_batch<'py>(
    batch: RecordBatch,
    schema: &Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyAny>> {
    static IMPORT: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    export(&IMPORT, "RecordBatch", &StructArray::from(batch), schema)
}

/// `kind` is the column's own type, as pyarrow has it.
pub(crate) fn export_column<'py>(
    column: &dyn Array,
    kind: &Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyAny>> {
    static IMPORT: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    export(&IMPORT, "Array", column, kind)
}

/// This takes a type that pyarrow knows already, where a capsule would have it parsed for every batch.
fn export<'py>(
    import: &PyOnceLock<Py<PyAny>>,
    class: &str,
    array: &dyn Array,
    kind: &Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyAny>> {
    let py = kind.py();
    let find =
        || py.import("pyarrow")?.getattr(class)?.getattr("_import_from_c").map(Bound::unbind);
    let mut exported = FFI_ArrowArray::new(&array.to_data());
    call(
        import.get_or_try_init(py, find)?.bind(py),
        ((&raw mut exported).expose_provenance(), kind),
    )
}

pub(crate) fn import_schema(schema: &Bound<'_, PyAny>) -> PyResult<SchemaRef> {
    read_schema(&call_method(schema, "__arrow_c_schema__")?.cast_into()?)
}

fn read_schema(capsule: &Bound<'_, PyCapsule>) -> PyResult<SchemaRef> {
    let pointer = capsule.pointer_checked(Some(c"arrow_schema"))?;
    // SAFETY: a capsule of this name holds such a struct, and outlives the reference.
    let schema = unsafe { pointer.cast::<FFI_ArrowSchema>().as_ref() };
    Schema::try_from(schema).map(Arc::new).map_err(unfit)
}

pub(crate) fn import_batch(batch: &Bound<'_, PyAny>) -> PyResult<RecordBatch> {
    let (schema, array): (Bound<'_, PyCapsule>, Bound<'_, PyCapsule>) =
        call_method(batch, "__arrow_c_array__")?.extract()?;
    let (schema, pointer) = (read_schema(&schema)?, array.pointer_checked(Some(c"arrow_array"))?);
    // SAFETY: a capsule of this name holds such a struct, which its consumer may move out, and which has
    // the type in the other capsule.
    let data = unsafe {
        let array = guarded(FFI_ArrowArray::from_raw(pointer.cast().as_ptr()));
        from_ffi_and_data_type(array, DataType::Struct(schema.fields().clone()))
    };
    let rows = StructArray::from(data.map_err(unfit)?);
    let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
    RecordBatch::try_new_with_options(schema, rows.into_parts().1, &options).map_err(unfit)
}

/// Call this before the interpreter ends. Freeing imported memory may take the GIL, and by then Python
/// ends any thread that asks for it, which aborts a Rust one.
#[pyfunction]
pub(crate) fn stop_releasing(py: Python<'_>) {
    IS_EXITING.store(true, SeqCst);
    let deadline = Instant::now() + RELEASE_PATIENCE;
    py.detach(|| {
        while RELEASING.load(SeqCst) > 0 && Instant::now() < deadline {
            thread::yield_now();
        }
    });
}

/// What the producer had put in the struct.
struct Original {
    release: Option<unsafe extern "C" fn(*mut FFI_ArrowArray)>,
    private_data: *mut c_void,
}

/// Makes the array obey [`stop_releasing`].
fn guarded(mut array: FFI_ArrowArray) -> FFI_ArrowArray {
    let original = Original { release: array.release(), private_data: array.private_data() };
    // SAFETY: the callback and its data are replaced together.
    unsafe {
        array.set_private_data(Box::into_raw(Box::new(original)).cast());
        array.set_release(Some(release_guarded));
    }
    array
}

unsafe extern "C" fn release_guarded(array: *mut FFI_ArrowArray) {
    RELEASING.fetch_add(1, SeqCst);
    // SAFETY: this is called once, for an array that `guarded` has changed, and undoes that.
    unsafe {
        let original = Box::from_raw((*array).private_data().cast::<Original>());
        let release = original.release.filter(|_| !IS_EXITING.load(SeqCst));
        (*array).set_private_data(original.private_data);
        (*array).set_release(release);
        release.inspect(|release| release(array));
    }
    RELEASING.fetch_sub(1, SeqCst);
}
