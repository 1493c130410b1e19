"""`neap.Loader`."""

from __future__ import annotations

import importlib.util
import json
import os
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from multiprocessing.context import get_spawning_popen
from typing import TYPE_CHECKING, Any

from . import _options, _torch
from ._board import Board, Start
from ._options import BatchFormat, Even, Paths, Settings, TextOptions
from ._passes import Pass, WorkerPass
from ._sharing import Sharing

if TYPE_CHECKING:
    import pyarrow as pa

_LOADERS: weakref.WeakSet[Loader] = weakref.WeakSet()


class Loader:
    """Batches of exact size from files or from Arrow batches, in order or shuffled.

    Each `for` loop is one epoch. It is also a PyTorch `IterableDataset`, for a `DataLoader` with
    `batch_size=None`.

    Args:
        inputs: Files, folders, globs or URLs of Parquet, Arrow, CSV or JSON Lines. Or any iterable
            of Arrow batches or tables.
        batch_size: The rows of every batch but the last. With None, blocks pass through as they
            are decoded.
        shuffle_rows: Draw each batch from at least so many rows. With 0, rows keep their order.
        seed: Chooses the order, together with the epoch. All ranks need the same.
        batch_format: What a batch is. "numpy" and "torch" give a dict of columns.
        columns: Read only these, in this order.
        drop_last: Leave out a last batch that is short.
        rank: Which share to read, from 0. It comes from `torch.distributed` if that is set up.
        world_size: How many shares there are.
        even: Whether ranks "drop" or "pad" rows to get as many batches each, or not ("off"). It is
            "pad" under `torch.distributed`.
        text: How to read CSV and JSON, where detection is not enough.
        schema_from: A file to take the schema from, or a `pyarrow.Schema`, so that the first batch
            need not wait until every file has been opened.
        memory: The most that the loader holds, in bytes or as in "2GiB". 512 MiB by default.
        threads: How many decode and shuffle. One for each core by default.
        split_by_worker: Whether each worker of a `DataLoader` reads only its own part. It does by
            default, and must be told where that is in doubt.
    """

    def __init__(
        self,
        inputs: Paths | Iterable[Any] | pa.Table | pa.RecordBatch,
        batch_size: int | None = 256,
        *,
        shuffle_rows: int = 0,
        seed: int = 0,
        batch_format: BatchFormat = "pyarrow",
        columns: Sequence[str] | None = None,
        drop_last: bool = False,
        rank: int | None = None,
        world_size: int | None = None,
        even: Even | None = None,
        text: TextOptions | None = None,
        schema_from: Paths | pa.Schema | None = None,
        memory: int | str | None = None,
        threads: int | None = None,
        split_by_worker: bool | None = None,
    ) -> None:
        # A program that only runs jobs starts sooner without pyarrow.
        from . import _cursor, _formats, _sources

        self._format = _options.choice("batch_format", batch_format, _options.BATCH_FORMATS)
        if importlib.util.find_spec(self._format) is None:
            raise ImportError(f"this batch format needs {self._format}: pip install {self._format}")
        self._base = Settings(
            batch_size=_options.whole_or_none("batch_size", batch_size, 1),
            drop_last=_options.flag("drop_last", drop_last),
            shuffle_rows=_options.whole("shuffle_rows", shuffle_rows),
            seed=_options.whole("seed", seed, bits=64),
            memory=_options.size("memory", memory),
            threads=_options.whole_or_none("threads", threads, 1),
        )
        source = _sources.source(inputs, columns, text, schema_from, self._base.memory)
        self._is_iterable = isinstance(source, _sources.BlockSource)
        self._sharing = Sharing(rank, world_size, even, split_by_worker)
        if isinstance(inputs, Loader):
            self._sharing.leave_to_source()
        elif _torch.is_dataset(inputs):
            self._sharing.doubt = "its source is an IterableDataset, which may split by itself"
        self._cursor = _cursor.Cursor(source, self._settings())
        _formats.check(self.schema, self._format)

        # Where a new pass starts. One that is left unfinished does not move the epoch on.
        self._start = Start(0)
        self._pass: Pass | None = None
        self._board: Board | None = None
        self._board_owner = 0
        # What `load_state_dict` gave a worker of a `DataLoader`.
        self._restored: Start | None = None
        _LOADERS.add(self)

    @property
    def schema(self) -> pa.Schema:
        """The Arrow schema of every batch."""
        return self._cursor.schema

    @property
    def epoch(self) -> int:
        """The epoch that it is in, from 0. After a finished pass it is the next."""
        if not (self._pass and self._pass.is_running and _torch.worker()):
            self._catch_up()
        return self._start.epoch

    def set_epoch(self, epoch: int) -> None:
        """Goes to the start of an epoch. The epoch that it is in keeps a restored position."""
        epoch = _options.whole("epoch", epoch)
        if epoch != self.epoch:
            self._go_to(Start(epoch))
        elif self._workers_have_read():
            self._go_to(self._start)

    def state_dict(self) -> dict[str, Any]:
        """Its position, after the batches that it has handed out. The dict is fit for JSON."""
        if self._workers_have_read():
            raise RuntimeError(
                "the workers of a DataLoader read copies of this loader, so its own position is "
                "stale: use torchdata's StatefulDataLoader and its state_dict(), or num_workers=0, "
                "or call set_epoch() first to save the start of an epoch"
            )
        if self._pass and self._pass.is_running:
            return self._pass.state()
        self._catch_up()
        state: dict[str, Any] = json.loads(self._state_of(self._restored or self._start))
        return state

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Makes the next pass go on from a saved position, even of another world size."""
        try:
            state = json.dumps({**state_dict})
        except TypeError:
            raise _options.wrong_type("the state", "what state_dict() gave", state_dict) from None
        self._cursor.reopen(self._settings(), state)
        start = Start(self._cursor.epoch(), state)
        self._go_to(start)
        self._restored = start if _torch.worker() else None

    def stats(self) -> dict[str, float]:
        """Counts, and where the time went in seconds, over all epochs in this process."""
        return self._cursor.stats()

    def __iter__(self) -> Iterator[Any]:
        return self._begin(self._format)

    def __len__(self) -> int:
        """The batches that this rank gets in an epoch."""
        reader = None if self._is_iterable else self._cursor.source.reader(self._settings())
        count = reader and reader.batches()
        if count is None:
            raise TypeError(
                "a loader has a length only for files, with a batch size and no `schema_from`"
            )
        return count

    def __bool__(self) -> bool:
        return True

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """One pass as an Arrow stream, whatever the batch format."""
        import pyarrow as pa

        def batches() -> Iterator[pa.RecordBatch]:
            # Some consumers ask for a stream only to see its schema.
            yield from self._begin("pyarrow")

        reader = pa.RecordBatchReader.from_batches(self.schema, batches())
        return reader.__arrow_c_stream__(requested_schema)

    def __repr__(self) -> str:
        return (
            f"<neap.Loader of {', '.join(self.schema.names)}: {self._format}, epoch {self.epoch}>"
        )

    def __getstate__(self) -> dict[str, Any]:
        is_for_child = get_spawning_popen() is not None
        self._prepare_copies(with_board=is_for_child)
        self._catch_up()
        return {
            **vars(self),
            "_pass": None,
            "_board": self._board if is_for_child else None,
            "_board_owner": 0,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        _LOADERS.add(self)

    if not TYPE_CHECKING:

        @property
        def __class__(self):
            """`isinstance` asks this, which may be the first sign that torch has been imported."""
            _torch.register(Loader)
            return type(self)

    def _settings(self) -> Settings:
        return self._sharing.applied_to(self._base, has_parts=not self._is_iterable)

    def _begin(self, batch_format: str) -> Pass:
        worker = _torch.worker()
        if not worker and self._pass and self._pass.is_running and self._pass.has_given_all():
            self._pass.finish()
        self._catch_up()
        start = self._start
        if worker and self._board:
            start = self._board.join(worker, self._restored)
        elif worker:
            # It was made in the worker, which alone counts its epochs.
            start = self._restored or start
        self._go_to(start)
        self._restored = None
        state = self._state_of(start)
        self._cursor.reopen(self._settings(), state)
        if worker:
            turns = self._sharing.part() if self._is_iterable else (0, 1)
            self._pass = WorkerPass(self._cursor, batch_format, turns, json.loads(state))
        else:
            self._pass = Pass(self._cursor, batch_format)
        return self._pass

    def _state_of(self, start: Start) -> str:
        return start.state or self._cursor.start_of(start.epoch)

    def _go_to(self, start: Start) -> None:
        if self._pass:
            self._pass.abandon()
        self._start, self._pass = start, None
        if board := self._own_board():
            board.post(start)

    def _catch_up(self) -> None:
        """Takes in what the last pass, or the workers of a `DataLoader`, have done."""
        board = self._own_board()
        if board and (epoch := board.taken()) is not None:
            self._start = Start(epoch)
        elif self._pass and self._pass.has_finished:
            self._go_to(Start(self._start.epoch + 1))
        elif self._pass and self._pass.has_moved and self._start.state:
            self._start = Start(self._start.epoch)
            if board:
                board.post(self._start)

    def _own_board(self) -> Board | None:
        return self._board if self._board_owner == os.getpid() else None

    def _workers_have_read(self) -> bool:
        board = self._own_board()
        return board is not None and board.taken() is not None

    def _prepare_copies(self, with_board: bool = True) -> None:
        """Comes before a fork or a pickling, either of which may make a worker."""
        self._sharing.note_ranks()
        if with_board and _torch.is_loaded() and not _torch.worker():
            self._catch_up()
            if not self._own_board():
                self._board, self._board_owner = Board.create(self._start), os.getpid()


def _before_fork() -> None:
    for loader in list(_LOADERS):
        loader._prepare_copies()


def _in_child() -> None:
    for loader in list(_LOADERS):
        if loader._pass:
            loader._pass.forked()


os.register_at_fork(before=_before_fork, after_in_child=_in_child)
