"""Arrow batches in the forms that users ask for, in the loader and in tasks alike.

A column's dtype follows from its Arrow type alone, so it is the same in every batch.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import pyarrow as pa

if TYPE_CHECKING:
    from numpy.typing import NDArray

types = pa.types


def convert(batch: pa.RecordBatch, batch_format: str, *, writable: bool = False) -> Any:
    if batch_format == "pyarrow":
        return batch
    if batch_format == "pandas":
        return _to_pandas(batch)
    if batch_format == "polars":
        import polars

        return polars.from_arrow(batch)
    check(batch.schema, batch_format)
    arrays = {
        name: to_numpy(column, name)
        for name, column in zip(batch.schema.names, batch.columns, strict=True)
    }
    if batch_format == "torch":
        return to_torch(arrays)
    return {name: _writable(it) for name, it in arrays.items()} if writable else arrays


def check(schema: pa.Schema, batch_format: str) -> None:
    """Refuses a column that the format can never hold."""
    for field in schema if batch_format == "torch" else []:
        leaf = _plain(field.type)
        while types.is_fixed_size_list(leaf):
            leaf = _plain(leaf.value_type)
        if not _is_number(leaf):
            raise TypeError(
                f"column {field.name!r} has type {field.type}, which a torch tensor cannot hold: "
                'leave it out with `columns`, or use the batch format "numpy"'
            )


def to_torch(arrays: Mapping[str, NDArray[Any]]) -> dict[str, Any]:
    import numpy as np
    import torch

    tensors = {}
    for name, array in arrays.items():
        if type(array) is not np.ndarray:
            if array.dtype.kind != "f":
                raise ValueError(
                    f"column {name!r} has nulls, which a torch tensor of {array.dtype} cannot "
                    'hold: fill them first, or use the batch format "numpy", which masks them'
                )
            array = np.ma.filled(array, np.nan)
        # A tensor cannot be read-only.
        tensors[name] = torch.from_numpy(_writable(array))
    return tensors


def to_numpy(column: pa.Array, name: str) -> NDArray[Any]:
    """Nulls are masked among numbers, NaT among times, and None among objects."""
    try:
        return _to_numpy(column)
    except (ValueError, NotImplementedError, OverflowError) as error:
        raise ValueError(
            f"column {name!r} of type {column.type} does not fit in numpy ({error}): "
            'leave it out with `columns`, or use the batch format "pyarrow"'
        ) from None


def _to_numpy(column: pa.Array) -> NDArray[Any]:
    import numpy as np

    kind = column.type
    if isinstance(kind, pa.FixedShapeTensorType):
        tensors = _to_numpy(column.storage).reshape(len(column), *kind.shape)
        return tensors.transpose(0, *(it + 1 for it in kind.permutation or range(len(kind.shape))))
    if isinstance(kind, pa.BaseExtensionType):
        return _to_numpy(column.storage)
    if types.is_dictionary(kind):
        return _to_numpy(column.dictionary_decode())
    if types.is_fixed_size_list(kind):
        return _rows(column)
    if types.is_list(kind) or types.is_large_list(kind):
        return _ragged(column)
    if types.is_nested(kind) or types.is_null(kind) or kind in (pa.string_view(), pa.binary_view()):
        return np.fromiter(column.to_pylist(), object, len(column))

    filled = column
    if column.null_count and _is_number(kind) and not types.is_floating(kind):
        filled = column.fill_null(pa.scalar(0).cast(kind))
    values: NDArray[Any] = filled.to_numpy(zero_copy_only=False)
    if column.null_count and _is_number(kind):
        return np.ma.MaskedArray(values, _nulls(column))
    return values


def _rows(column: pa.FixedSizeListArray) -> NDArray[Any]:
    import numpy as np

    width = column.type.list_size
    items = _to_numpy(column.values.slice(column.offset * width, len(column) * width))
    rows = items.reshape(len(column), width, *items.shape[1:])
    if not column.null_count:
        return rows
    rows, nulls = rows.copy(), _nulls(column)
    blanks = {"O": None, "M": "NaT", "m": "NaT", "f": np.nan}
    rows[nulls] = blanks.get(rows.dtype.kind, 0)
    if rows.dtype.kind not in "OMm":
        rows = np.ma.asarray(rows)
        rows[nulls] = np.ma.masked
    return rows


def _ragged(column: pa.Array) -> NDArray[Any]:
    import numpy as np

    offsets = column.offsets.to_pylist() if len(column) else [0]
    first = offsets[0]
    items = _writable(_to_numpy(column.values.slice(first, offsets[-1] - first)))
    lists = np.empty(len(column), object)
    for row in np.flatnonzero(~_nulls(column)).tolist():
        one = items[offsets[row] - first : offsets[row + 1] - first]
        lists[row] = one if np.ma.is_masked(one) else np.asarray(one)
    return lists


def _to_pandas(batch: pa.RecordBatch) -> Any:
    import pandas

    def dtype(kind: pa.DataType) -> Any:
        """pandas' defaults turn integers into floats in just those batches that have a null."""
        if types.is_nested(kind):
            return pandas.ArrowDtype(kind)
        if kind not in nullable or types.is_floating(kind) or not _is_number(kind):
            return None
        name = "boolean" if types.is_boolean(kind) else str(kind).title().replace("Ui", "UI")
        return pandas.api.types.pandas_dtype(name)

    nullable = {_plain(field.type) for field in batch.schema if field.nullable}
    # Each batch would have other categories.
    columns = [
        it.dictionary_decode() if types.is_dictionary(it.type) else it for it in batch.columns
    ]
    columns = [it.storage if isinstance(it.type, pa.BaseExtensionType) else it for it in columns]
    return pa.record_batch(columns, names=batch.schema.names).to_pandas(
        types_mapper=dtype, use_threads=False
    )


def _plain(kind: pa.DataType) -> pa.DataType:
    if isinstance(kind, pa.BaseExtensionType):
        return _plain(kind.storage_type)
    return _plain(kind.value_type) if types.is_dictionary(kind) else kind


def _is_number(kind: pa.DataType) -> bool:
    return bool(types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind))


def _nulls(column: pa.Array) -> NDArray[Any]:
    nulls: NDArray[Any] = column.is_null().to_numpy(zero_copy_only=False)
    return nulls


def _writable(array: NDArray[Any]) -> NDArray[Any]:
    return array if array.flags.writeable else array.copy()
