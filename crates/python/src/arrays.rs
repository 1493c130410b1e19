//! A batch as a dict of numpy arrays. The main type is [`Layout`].
//!
//! Common columns without nulls are converted here, where one takes a tenth of a microsecond. The rest go
//! to `neap._formats`, which defines the result for all.

use std::{ffi::c_int, ptr};

use neap_data::arrow::{
    array::{Array, ArrayRef, AsArray, RecordBatch, downcast_primitive_array},
    datatypes::DataType,
};
use numpy::{
    PY_ARRAY_API, PyArray1, PyArrayDescr, PyArrayDescrMethods,
    npyffi::{self, NPY_ARRAY_WRITEABLE, NpyTypes, npy_intp},
};
use pyo3::{
    prelude::*,
    types::{PyDict, PyString},
};

use crate::{calling::call, exchange::export_column};

const DIMENSIONS_MAX: usize = 8;

/// How the columns of one schema are converted.
#[pyclass(frozen, module = "neap._native")]
pub(crate) struct Layout {
    columns: Vec<Column>,
    /// Takes a pyarrow array and its name.
    convert: Py<PyAny>,
    /// Whether no two batches share a byte.
    is_exclusive: bool,
}

/// Its name, its pyarrow type, and its dtype if no extension type gives it another meaning.
#[derive(FromPyObject)]
struct Column(Py<PyString>, Py<PyAny>, Option<Py<PyArrayDescr>>);

/// Keeps the memory of a batch's arrays alive.
#[pyclass(frozen, module = "neap._native")]
struct Memory(Vec<ArrayRef>);

#[pymethods]
impl Layout {
    #[new]
    fn new(columns: Vec<Column>, convert: Py<PyAny>, is_exclusive: bool) -> Self {
        Self { columns, convert, is_exclusive }
    }
}

impl Layout {
    pub(crate) fn arrays<'py>(
        &self,
        py: Python<'py>,
        batch: &RecordBatch,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (memory, arrays) = (Bound::new(py, Memory(batch.columns().into()))?, PyDict::new(py));
        for (Column(name, kind, dtype), column) in self.columns.iter().zip(&memory.get().0) {
            let quick = dtype.as_ref().and_then(|dtype| {
                self.view(column, dtype.bind(py), &memory).or_else(|| copy(py, column).map(Ok))
            });
            let slow =
                || call(self.convert.bind(py), (export_column(column, kind.bind(py))?, name));
            arrays.set_item(name, quick.unwrap_or_else(slow)?)?;
        }
        Ok(arrays.into_any())
    }

    /// `column` is one of those in `memory`.
    #[allow(unsafe_code)]
    fn view<'py>(
        &self,
        mut column: &dyn Array,
        dtype: &Bound<'py, PyArrayDescr>,
        memory: &Bound<'py, Memory>,
    ) -> Option<PyResult<Bound<'py, PyAny>>> {
        let (mut shape, mut depth) = ([column.len() as npy_intp; DIMENSIONS_MAX], 1);
        while let Some(lists) = column.as_fixed_size_list_opt().filter(|it| it.null_count() == 0) {
            *shape.get_mut(depth)? = lists.value_length() as npy_intp;
            (column, depth) = (lists.values(), depth + 1);
        }
        let bytes = downcast_primitive_array!(column => column.values().inner(), _ => return None);
        let count = shape[..depth].iter().product::<npy_intp>() as usize;
        // Dates are wider in numpy, and decimals and times of day are objects.
        if column.null_count() > 0 || dtype.has_object() || count * dtype.itemsize() != bytes.len()
        {
            return None;
        }
        let (py, flags) = (memory.py(), if self.is_exclusive { NPY_ARRAY_WRITEABLE } else { 0 });
        // SAFETY: the bytes are as many as the shape needs, and live as long as `memory`, which the array
        // holds. They are writable only if nothing else reads them. Each call takes one reference.
        Some(unsafe {
            let array = PY_ARRAY_API.PyArray_NewFromDescr(
                py,
                npyffi::get_type_object(py, NpyTypes::PyArray_Type),
                dtype.clone().into_dtype_ptr(),
                depth as c_int,
                shape.as_mut_ptr(),
                ptr::null_mut(),
                bytes.as_ptr().cast_mut().cast(),
                flags,
                ptr::null_mut(),
            );
            Bound::from_owned_ptr_or_err(py, array).and_then(|array| {
                let base = memory.clone().into_ptr();
                match PY_ARRAY_API.PyArray_SetBaseObject(py, array.as_ptr().cast(), base) {
                    0 => Ok(array),
                    _ => Err(PyErr::fetch(py)),
                }
            })
        })
    }
}

fn copy<'py>(py: Python<'py>, column: &dyn Array) -> Option<Bound<'py, PyAny>> {
    Some(match column.data_type() {
        DataType::Utf8 => strings(py, column.as_string::<i32>()),
        DataType::LargeUtf8 => strings(py, column.as_string::<i64>()),
        DataType::Utf8View => strings(py, column.as_string_view()),
        DataType::Boolean if column.null_count() == 0 => {
            PyArray1::from_iter(py, column.as_boolean().values()).into_any()
        }
        _ => return None,
    })
}

fn strings<'py, 'a>(
    py: Python<'py>,
    texts: impl IntoIterator<Item = Option<&'a str>>,
) -> Bound<'py, PyAny> {
    let object = |text: Option<&str>| {
        text.map_or_else(|| py.None(), |text| PyString::new(py, text).into_any().unbind())
    };
    PyArray1::from_iter(py, texts.into_iter().map(object)).into_any()
}
