"""Tells the workers of a `DataLoader` where each pass starts.

Workers are copies of the loader, and no call reaches its own process when a pass begins or ends. So
they all share a small file, in which the first worker of a pass moves the epoch on.
"""

from __future__ import annotations

import fcntl
import json
import os
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing import reduction
from typing import Any, NamedTuple

from ._torch import Worker

# A worker that starts late must still find its own pass.
PASSES_KEPT = 8


class Start(NamedTuple):
    epoch: int
    # A restored position within it.
    state: str | None = None


class Board:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        weakref.finalize(self, os.close, descriptor).atexit = False

    @classmethod
    def create(cls, start: Start) -> Board:
        with tempfile.TemporaryFile() as file:
            board = cls(os.dup(file.fileno()))
        board.post(start)
        return board

    def __reduce__(self) -> tuple[Any, ...]:
        return _receive, (reduction.DupFd(self._descriptor),)

    def post(self, start: Start) -> None:
        """Sets where the next pass starts."""
        with self._edit() as record:
            record.update(start=start, is_taken=False)

    def taken(self) -> int | None:
        """The next epoch, if workers have begun a pass since the last post."""
        with self._edit() as record:
            return record["start"][0] if record["is_taken"] else None

    def join(self, worker: Worker, restored: Start | None) -> Start:
        """Where this worker's pass starts. It is a new pass if the worker was in the last one."""
        with self._edit() as record:
            passes = record["passes"]
            own = [it for it in passes if it["crew"] == worker.crew]
            waiting = [
                it
                for it in own
                if worker.number not in it["joined"] and it["workers"] == worker.workers
            ]
            if not waiting:
                start = restored or Start(*record["start"])
                waiting = [
                    {"crew": worker.crew, "workers": worker.workers, "joined": [], "start": start}
                ]
                record["passes"] = [*passes, *waiting][-PASSES_KEPT:]
                record.update(start=Start(start.epoch + 1), is_taken=True)
            waiting[0]["joined"].append(worker.number)
            return restored or Start(*waiting[0]["start"])

    @contextmanager
    def _edit(self) -> Iterator[dict[str, Any]]:
        # Unlike `flock`, this kind of lock keeps apart processes that share a descriptor.
        fcntl.lockf(self._descriptor, fcntl.LOCK_EX)
        try:
            before = os.pread(self._descriptor, os.fstat(self._descriptor).st_size, 0)
            record = json.loads(before) if before else {"passes": []}
            yield record
            # One write, so that a worker which is killed leaves it whole.
            os.pwrite(self._descriptor, json.dumps(record).encode().ljust(len(before)), 0)
        finally:
            fcntl.lockf(self._descriptor, fcntl.LOCK_UN)


def _receive(duplicate: Any) -> Board:
    return Board(duplicate.detach())
