"""Turns what a function returns into Arrow."""

from __future__ import annotations

import contextlib
import itertools
import sys
from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from .loading import Unfit

types = pa.types
TEXT = (pa.string(), pa.large_string(), pa.string_view())
BYTES = (pa.binary(), pa.large_binary(), pa.binary_view())
CONVERSION_ERRORS = (ValueError, TypeError, NotImplementedError, OverflowError)


def to_arrow(result: Any, given: pa.Schema, batch_format: str) -> pa.Table | pa.RecordBatch:
    """`given` is the input's schema, whose types come back where the format could not keep them."""
    if isinstance(result, (pa.RecordBatch, pa.Table)):
        return result
    if _is_a(result, "pandas", "DataFrame"):
        # An index with names is data, as after `groupby`.
        names = [it for it in result.index.names if it is not None and it not in result.columns]
        columns = list((result.reset_index(level=names) if names else result).items())
    elif _is_a(result, "polars", "LazyFrame"):
        return to_arrow(result.collect(), given, batch_format)
    elif _is_a(result, "polars", "DataFrame"):
        columns = list(result.to_dict().items())
    elif isinstance(result, Mapping):
        columns = list(result.items())
    else:
        return _foreign_table(result)

    known = dict(zip(given.names, given.types, strict=True))
    names = [str(name) for name, _ in columns]
    arrays = [_column(str(it), values, known.get(it), batch_format) for it, values in columns]
    for name, array in zip(names, arrays, strict=True):
        if len(array) != len(arrays[0]):
            raise Unfit(
                f"the function returned {len(arrays[0])} values for column {names[0]!r} and "
                f"{len(array)} for {name!r}: give every column as many"
            )
    return pa.Table.from_arrays(arrays, names=names)


def _foreign_table(result: Any) -> pa.Table:
    if hasattr(result, "__arrow_c_stream__") or hasattr(result, "__arrow_c_array__"):
        with contextlib.suppress(*CONVERSION_ERRORS):
            return pa.table(result)
    what = "None" if result is None else f"a value of type {type(result).__name__}"
    raise Unfit(
        f"the function returned {what}: return a dict of columns, a pyarrow RecordBatch or Table, "
        "or a pandas or Polars DataFrame. For no rows, return {}"
    )


def _column(name: str, values: Any, was: pa.DataType | None, batch_format: str) -> Any:
    if isinstance(values, (pa.Array, pa.ChunkedArray)):
        return values
    is_single = isinstance(values, (str, bytes, Mapping, set)) or getattr(values, "ndim", 1) == 0
    if is_single or not hasattr(values, "__iter__"):
        raise Unfit(
            f"the function returned one {type(values).__name__} for column {name!r}: "
            "give a list or an array, with a value for each row"
        )
    try:
        array = _array(values, was)
    except CONVERSION_ERRORS as error:
        raise Unfit(
            f"Arrow cannot hold the values of column {name!r} ({error}): "
            "give numbers, text, bytes, times, or lists or dicts of them, all of one kind"
        ) from None
    if len(array) == 0:
        # numpy calls an empty list floats, which would widen the other shards' integers.
        return pa.nulls(0)
    if was is not None and array.type != was and _was_lost(array.type, was, batch_format):
        with contextlib.suppress(*CONVERSION_ERRORS):
            restored = array.cast(was)
            if not _may_round(was) or restored.cast(array.type).equals(array):
                return restored
    return array


def _was_lost(now: pa.DataType, was: pa.DataType, batch_format: str) -> bool:
    """Whether the trip through the format explains the change, and not the function."""
    if types.is_timestamp(now) and (types.is_timestamp(was) or types.is_date64(was)):
        return batch_format == "numpy" and now.tz is None
    if all(types.is_list(it) or types.is_large_list(it) for it in (now, was)) or all(
        map(types.is_fixed_size_list, (now, was))
    ):
        items = (now.value_type, was.value_type)
        return items[0] == items[1] or _was_lost(*items, batch_format)
    if types.is_struct(now) and types.is_struct(was):
        # numpy holds them as dicts of plain numbers.
        return (
            batch_format == "numpy"
            and [it.name for it in now] == [it.name for it in was]
            and all(_family(a.type) == _family(b.type) for a, b in zip(now, was, strict=True))
        )
    is_alike = (types.is_decimal, types.is_time, TEXT.__contains__, BYTES.__contains__)
    return any(is_kind(now) and is_kind(was) for is_kind in is_alike)


def _family(kind: pa.DataType) -> Any:
    families = (types.is_integer, types.is_floating, types.is_timestamp, TEXT.__contains__)
    return next((is_kind.__name__ for is_kind in families if is_kind(kind)), kind)


def _may_round(kind: pa.DataType) -> bool:
    """Whether a cast to it can change a value and not say so."""
    children = [kind.field(at).type for at in range(kind.num_fields)]
    return bool(types.is_struct(kind) or types.is_date64(kind) or any(map(_may_round, children)))


def _array(values: Any, was: pa.DataType | None) -> Any:
    if _is_a(values, "polars", "Series"):
        return _decoded(values.to_arrow())
    if _is_a(values, "pandas", "Series"):
        if values.dtype != object:
            return _decoded(pa.array(values))
        return _objects(values.where(values.notna(), None), was)
    values = _untensored(values)
    if not _is_a(values, "numpy", "ndarray"):
        return _objects(values, was)
    if values.ndim > 1:
        return _fixed_size_lists(values)
    return _objects(values.tolist(), was) if values.dtype == object else pa.array(values)


def _objects(values: Any, was: pa.DataType | None) -> pa.Array:
    items = list(values)
    first = next((item for item in items if item is not None), None)
    if hasattr(first, "ndim"):
        items = [_plain_item(item) for item in items]
    if was is not None and types.is_map(was):
        with contextlib.suppress(*CONVERSION_ERRORS):
            return _maps(items, was)
    try:
        return pa.array(items)
    except CONVERSION_ERRORS:
        # Inference knows no maps, and no integers past 63 bits. A given type may cut values.
        if was is None or (forced := pa.array(items, was)).to_pylist() != _as_lists(items):
            raise
        return forced


def _maps(rows: list[Any], was: pa.MapType) -> pa.Array:
    pairs = [
        list(it.items() if isinstance(it, Mapping) else [] if it is None else it) for it in rows
    ]
    keys, values = ([pair[at] for row in pairs for pair in row] for at in (0, 1))
    if not keys:
        return pa.array(rows, was)
    offsets = [0, *itertools.accumulate(map(len, pairs))]
    nulls = pa.array([it is None for it in rows])
    return pa.MapArray.from_arrays(
        offsets, pa.array(keys), _objects(values, was.item_type), mask=nulls
    )


def _as_lists(value: Any) -> Any:
    if isinstance(value, list):
        return [_as_lists(it) for it in value]
    return _as_lists(value.tolist()) if hasattr(value, "tolist") else value


def _plain_item(item: Any) -> Any:
    """Inside a list, pyarrow takes only flat arrays, and overlooks their masks."""
    item = _untensored(item)
    if not _is_a(item, "numpy", "ndarray"):
        return item
    if item.ndim == 0:
        return item[()]
    if item.ndim > 1 or item.dtype == object:
        return [_plain_item(it) for it in item]
    if hasattr(item, "mask"):
        return [None if it is sys.modules["numpy"].ma.masked else it for it in item]
    return item


def _fixed_size_lists(values: Any) -> pa.Array:
    import numpy as np

    rows, width, *rest = values.shape
    items = _array(values.reshape(rows * width, *rest), None)
    nulls = np.ma.getmaskarray(values).all(axis=tuple(range(1, values.ndim)))
    mask = pa.array(nulls) if nulls.any() else None
    return pa.FixedSizeListArray.from_arrays(items, width, mask=mask)


def _untensored(values: Any) -> Any:
    if not _is_a(values, "torch", "Tensor"):
        return values
    is_foreign = values.dtype == sys.modules["torch"].bfloat16
    return (values.float() if is_foreign else values).numpy(force=True)


def _decoded(array: Any) -> Any:
    return array.cast(array.type.value_type) if types.is_dictionary(array.type) else array


def _is_a(value: Any, package: str, name: str) -> bool:
    """Imports nothing: a package that is not loaded has made no value."""
    return isinstance(value, getattr(sys.modules.get(package), name, ()))
