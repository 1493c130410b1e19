"""Which rows are this process's, among the ranks and among the workers of a `DataLoader`."""

from __future__ import annotations

import dataclasses
import os
from typing import Any, get_args

from . import _options, _torch
from ._options import Even, Settings


class Sharing:
    def __init__(self, rank: Any, world_size: Any, even: Any, split_by_worker: Any) -> None:
        self._rank = _options.whole_or_none("rank", rank)
        self._world_size = _options.whole_or_none("world_size", world_size, 1)
        self._even = None if even is None else _options.choice("even", even, get_args(Even))
        self._is_split = (
            None if split_by_worker is None else _options.flag("split_by_worker", split_by_worker)
        )
        self._distributed: tuple[int, int] | None = None
        # Why the user may have split by worker already. Doing so twice would lose rows.
        self.doubt: str | None = None
        if _torch.worker() and (self._world_size or 1) > 1:
            self.doubt = "it was made inside the worker with a rank, which may be the worker's own"

    def leave_to_source(self) -> None:
        """For a source that takes its own share."""
        self._world_size, self._is_split = self._world_size or 1, bool(self._is_split)

    def note_ranks(self) -> None:
        """A spawned worker has no process group, and keeps what its parent saw."""
        self._distributed = _torch.ranks() or self._distributed

    def part(self) -> tuple[int, int]:
        worker = _torch.worker()
        if worker is None or worker.workers == 1 or self._is_split is False:
            return 0, 1
        if self.doubt and self._is_split is None:
            raise ValueError(
                f"this loader cannot tell whether to split its rows by worker, since {self.doubt}: "
                "pass split_by_worker=True or False"
            )
        return worker.number, worker.workers

    def applied_to(self, base: Settings, has_parts: bool) -> Settings:
        self.note_ranks()
        rank, size = self._distributed or (None, None)
        size = self._world_size or size
        rank = self._rank if self._rank is not None else 0 if size == 1 else rank
        if (rank is None) != (size is None):
            raise ValueError("give both rank and world_size, or set up torch.distributed first")
        has_steps = base.batch_size or base.shuffle_rows
        threads = base.threads
        if worker := _torch.worker():
            threads = threads or max(1, (os.cpu_count() or 1) // worker.workers)
        return dataclasses.replace(
            base,
            rank=rank or 0,
            world_size=size or 1,
            even=self._even or ("pad" if self._distributed and has_steps else "off"),
            part=self.part() if has_parts else (0, 1),
            threads=threads,
        )
