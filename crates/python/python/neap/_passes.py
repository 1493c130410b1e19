"""The iterators of a loader."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._cursor import Cursor


class Pass:
    """One epoch. Unlike a generator it can go on after Ctrl-C, or after a read has failed."""

    def __init__(self, cursor: Cursor, batch_format: str) -> None:
        self._cursor, self._format = cursor, batch_format
        self._take = cursor.taker(batch_format)
        self.is_running, self.has_moved, self.has_finished = True, False, False

    def __iter__(self) -> Pass:
        return self

    def __next__(self) -> Any:
        try:
            batch = self._take()
        except Exception:
            if self.is_running:
                self._take = self._take_anew
            raise
        if batch is None:
            self.finish()
            raise StopIteration
        self.has_moved = True
        return batch

    def state(self) -> dict[str, Any]:
        state: dict[str, Any] = json.loads(self._cursor.state())
        return state

    def has_given_all(self) -> bool:
        """A loop that counts to the loader's length never asks for the end."""
        batches, rows = self._cursor.reader().batches(), self.state()["now"]["rows"]
        size = self._cursor.settings.batch_size
        return (
            self.has_moved and batches is not None and size is not None and rows >= batches * size
        )

    def abandon(self) -> None:
        if self.is_running:
            self.is_running, self._take = False, _refuse

    def forked(self) -> None:
        if self.is_running:
            self._take = self._take_anew

    def finish(self) -> None:
        self.is_running, self.has_finished, self._take = False, True, lambda: None

    def _take_anew(self) -> Any:
        self._cursor.reopen(self._cursor.settings, self._cursor.state())
        self._take = self._cursor.taker(self._format)
        return self._take()


class WorkerPass(Pass):
    """A worker's part of an epoch. Of an iterable, each worker keeps the batches of its turn."""

    def __init__(
        self, cursor: Cursor, batch_format: str, turns: tuple[int, int], start: dict[str, Any]
    ) -> None:
        super().__init__(cursor, batch_format)
        self._number, self._workers = turns
        self._turn: int = start.get("turn", 0)
        self._last = super().state()

    def __next__(self) -> Any:
        while True:
            batch, turn = super().__next__(), self._turn
            self._turn = (turn + 1) % self._workers
            self._last = super().state()
            if turn == self._number:
                return batch

    def state(self) -> dict[str, Any]:
        return {**self._last, "turn": self._turn}

    def finish(self) -> None:
        """Its state stays at this epoch's end, as the other workers may be far from theirs."""
        self.has_finished, self._take = True, lambda: None


def _refuse() -> None:
    raise RuntimeError(
        "this iterator is out of date: the loader has begun another pass, or was moved by "
        "set_epoch() or load_state_dict(). Use a loader for each loop that runs at one time"
    )
