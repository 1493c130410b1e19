"""A job's progress: a bar in a terminal or a notebook, and plain lines in a pipe."""

from __future__ import annotations

import sys
import warnings
from typing import Any, Self

BAR_FORMAT = "{percentage:3.0f}%|{bar}| {desc} [{elapsed}<{remaining}]"
# What the bar shows already.
ROUTINE = ("tasks ", "workers: ")


class Display:
    def __init__(self, progress: bool | None) -> None:
        self._is_shown = progress is not False and sys.stderr is not None
        self._has_bar = self._is_shown and (progress or _is_notebook() or sys.stderr.isatty())
        self._bar: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def advance(self, name: str, done: float, counts: str) -> None:
        if not (self._has_bar and self._is_shown):
            return
        if self._bar is None:
            with warnings.catch_warnings():
                # A notebook without widgets gets a bar of text, which needs no warning.
                warnings.simplefilter("ignore")
                from tqdm.auto import tqdm
            self._bar = tqdm(
                total=1,
                initial=done,
                desc=name,
                bar_format=BAR_FORMAT,
                dynamic_ncols=True,
                miniters=0,
                smoothing=0,
            )
        self._bar.set_description_str(f"{name}: {counts}", refresh=False)
        self._bar.update(done - self._bar.n)

    def say(self, line: str) -> None:
        if line.startswith("error: "):
            # From here on it says what the exception will.
            self._is_shown = False
        if not self._is_shown or (self._has_bar and line.startswith(ROUTINE)):
            return
        if self._bar is None:
            print(line, file=sys.stderr)
        else:
            self._bar.write(line, file=sys.stderr)


def _is_notebook() -> bool:
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    return hasattr(shell, "kernel")
