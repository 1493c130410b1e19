"""A position in a source, and the native reader that goes on from it in this process."""

from __future__ import annotations

import functools
import json
import os
from collections import Counter
from collections.abc import Callable
from typing import Any

import pyarrow as pa

from . import _formats, _native
from ._options import Settings
from ._sources import BlockSource, FileSource


class Cursor:
    """Readers come and go: with each pass over an iterable, a change of ranks, and a fork."""

    def __init__(self, source: FileSource | BlockSource, settings: Settings) -> None:
        self.source, self.settings = source, settings
        self._reader: _native.Reader | None = None
        self._process = os.getpid()
        self._retired: Counter[str] = Counter()
        # The position, while this process has no reader.
        self._state: str | None = None
        self.schema: pa.Schema = self.reader().schema
        self._state = self.reader().state()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_reader": None, "_state": self.state(), "_retired": Counter()}

    def reader(self) -> _native.Reader:
        if self._reader is None or self._process != os.getpid():
            return self.reopen(self.settings, self.state() if self._state else None)
        return self._reader

    def reopen(self, settings: Settings, state: str | None) -> _native.Reader:
        """If the state does not fit, nothing changes."""
        reader = self.source.reader(settings)
        if state:
            reader.restore(state)
        if self._process != os.getpid():
            self._retired = Counter()
        elif self._reader:
            self._retired.update(self._reader.stats())
        self._reader, self._process, self.settings = reader, os.getpid(), settings
        return reader

    def state(self) -> str:
        state = self._state
        if self._reader:
            is_own = self._process == os.getpid()
            state = self._reader.state() if is_own else self._reader.state_if_free()
        if state is None:
            raise RuntimeError("this process was forked while another thread read from the loader")
        return state

    def start_of(self, epoch: int) -> str:
        """It holds the files' fingerprint, so a process that finds other files refuses it."""
        state = json.loads(self._state or self.state())
        state.pop("earlier", None)
        return json.dumps({**state, "epoch": epoch, "now": {**state["now"], "rows": 0}})

    def epoch(self) -> int:
        return int(json.loads(self.state())["epoch"])

    def stats(self) -> dict[str, float]:
        return {name: value + self._retired[name] for name, value in self.reader().stats().items()}

    def taker(self, batch_format: str) -> Callable[[], Any]:
        """Gives the current reader's next batch, or None."""
        layout, finish = None, None
        if batch_format in ("numpy", "torch"):
            columns = [(it.name, it.type, _dtype(it)) for it in self.schema]
            # A shuffle copies each row into its batch. Other batches are slices of larger blocks.
            layout = _native.Layout(columns, _formats.to_numpy, self.settings.shuffle_rows > 0)
            finish = _formats.to_torch if batch_format == "torch" else None
        elif batch_format != "pyarrow":
            return functools.partial(
                self.reader().next,
                None,
                functools.partial(_formats.convert, batch_format=batch_format),
            )
        return functools.partial(self.reader().next, layout, finish)


def _dtype(field: pa.Field) -> Any:
    kind = field.type
    while pa.types.is_fixed_size_list(kind):
        kind = kind.value_type
    if isinstance(kind, pa.BaseExtensionType) or pa.types.is_nested(kind):
        return None
    return _formats.to_numpy(pa.nulls(0, kind), field.name).dtype
