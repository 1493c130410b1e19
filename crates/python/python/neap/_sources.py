"""Where a loader's rows come from: files, or the user's own Arrow batches."""

from __future__ import annotations

import atexit
import errno
import glob
import itertools
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from . import _native, _options
from ._options import Settings

atexit.register(_native.stop_releasing)

NOTHING = object()


@dataclass(frozen=True)
class Request:
    """What the native `Files` are opened from."""

    folder: str
    inputs: list[str]
    columns: list[str]
    text: dict[str, str]
    schema_from: list[str]
    memory: int | None


class FileSource:
    def __init__(self, request: Request, schema: pa.Schema | None) -> None:
        self._request, self._schema = request, schema
        self._opened: tuple[int, _native.Files] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return FileSource, (self._request, self._schema)

    def reader(self, settings: Settings) -> _native.Reader:
        # A forked child has none of its parent's threads and connections.
        if self._opened is None or self._opened[0] != os.getpid():
            self._opened = os.getpid(), self._open()
            if doubt := self._opened[1].doubt:
                _options.warn(doubt)
        return _native.Reader.of_files(self._opened[1], settings)

    def _open(self) -> _native.Files:
        request = self._request
        try:
            return _native.Files(request, self._schema)
        except ValueError as error:
            for name in request.inputs + request.schema_from:
                path = os.path.join(request.folder, name)
                if not ("://" in name or glob.has_magic(name) or os.path.lexists(path)):
                    raise FileNotFoundError(errno.ENOENT, str(error)) from None
            raise


class BlockSource:
    """Each pass iterates anew. An iterator, such as a generator, has only one."""

    def __init__(self, blocks: Any, columns: list[str], schema: pa.Schema | None) -> None:
        self._blocks, self._columns = blocks, columns
        self._is_once, self._is_used = isinstance(blocks, Iterator) or _is_reader(blocks), False
        # The pass that was begun to learn the schema, and the process that began it.
        self._begun: tuple[int, Iterator[pa.RecordBatch]] | None = None
        if schema is None:
            schema = getattr(blocks, "schema", None)
        if not isinstance(schema, pa.Schema):
            rest = _batches(blocks)
            first = list(itertools.islice(rest, 1))
            schema = first[0].schema if first else pa.schema([(it, pa.null()) for it in columns])
            self._begun = os.getpid(), itertools.chain(first, rest)
        self._schema = select(schema, columns)

    def __getstate__(self) -> dict[str, Any]:
        if self._is_once:
            raise TypeError("a loader whose source is an iterator cannot be copied: give a list")
        return {**vars(self), "_begun": None}

    def reader(self, settings: Settings) -> _native.Reader:
        return _native.Reader.of_blocks(self._pass(), self._schema, settings)

    def _pass(self) -> Iterator[pa.RecordBatch]:
        if self._is_once and self._is_used:
            raise RuntimeError(
                "the loader's source is an iterator, which has been read: for more than one pass, "
                "give a list, or an object whose __iter__ starts again"
            )
        begun, self._begun, self._is_used = self._begun, None, True
        # A forked child starts afresh if it can, since an open file would be shared.
        is_own = begun is not None and (self._is_once or begun[0] == os.getpid())
        for batch in begun[1] if begun and is_own else _batches(self._blocks):
            names = [name for name in self._columns if name in batch.schema.names]
            yield batch.select(names) if self._columns else batch


def source(
    inputs: Any, columns: Any, text: Any, schema_from: Any, memory: int | None
) -> FileSource | BlockSource:
    names = _options.column_names(columns)
    schema = schema_from if isinstance(schema_from, pa.Schema) else None
    if isinstance(inputs, Iterator) and not _is_arrow(inputs):
        # `Path.glob` gives an iterator too.
        first = next(inputs, NOTHING)
        inputs = itertools.chain([] if first is NOTHING else [first], inputs)
        inputs = list(inputs) if _is_path(first) else inputs
    is_list = isinstance(inputs, (list, tuple, set, frozenset))
    if _is_path(inputs) or (
        is_list and (any(map(_is_path, inputs)) or (not inputs and schema is None))
    ):
        request = Request(
            folder=os.getcwd(),
            inputs=_paths("inputs", inputs),
            columns=names,
            text=_options.table("text", {} if text is None else text),
            schema_from=_paths("schema_from", schema_from)
            if schema is None and schema_from is not None
            else [],
            memory=memory,
        )
        return FileSource(request, None if schema is None else select(schema, names))
    if not _is_arrow(inputs) and (
        isinstance(inputs, (bytes, Mapping)) or not isinstance(inputs, Iterable)
    ):
        wanted = "paths, URLs, or an iterable of Arrow batches or tables"
        hint = ", such as its to_batches()" if hasattr(inputs, "to_batches") else ""
        raise _options.wrong_type("inputs", wanted + hint, inputs)
    if text is not None or (schema_from is not None and schema is None):
        raise ValueError("Arrow batches take no `text`, and only a pyarrow.Schema as `schema_from`")
    return BlockSource(inputs, names, schema)


def select(schema: pa.Schema, columns: list[str]) -> pa.Schema:
    for name in columns:
        if name not in schema.names:
            raise ValueError(f"there is no column {name!r}; there are {', '.join(schema.names)}")
    return pa.schema([schema.field(name) for name in columns]) if columns else schema


def _paths(name: str, value: Any) -> list[str]:
    paths = [os.path.expanduser(path) for path in _options.words(name, value)]
    if not paths:
        raise ValueError(f"{name} is empty: name a file, a folder or a glob")
    return paths


def _batches(blocks: Any) -> Iterator[pa.RecordBatch]:
    for number, block in enumerate([blocks] if _is_arrow(blocks) else blocks):
        if isinstance(block, (pa.RecordBatch, pa.RecordBatchReader)):
            yield from [block] if isinstance(block, pa.RecordBatch) else block
        elif hasattr(block, "__arrow_c_stream__"):
            reader = pa.RecordBatchReader.from_stream(block)
            # A table without rows still says what the columns are.
            yield pa.RecordBatch.from_pylist([], reader.schema)
            yield from reader
        elif hasattr(block, "__arrow_c_array__"):
            yield pa.record_batch(block)
        else:
            raise _options.wrong_type(f"item {number} of inputs", "an Arrow batch or table", block)


def _is_path(value: object) -> bool:
    return isinstance(value, (str, os.PathLike))


def _is_reader(value: object) -> bool:
    return isinstance(value, pa.RecordBatchReader)


def _is_arrow(value: object) -> bool:
    return hasattr(value, "__arrow_c_stream__") or hasattr(value, "__arrow_c_array__")
