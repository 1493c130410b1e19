"""`neap.map`, `neap.run` and `neap.submit`."""

from __future__ import annotations

import os
import re
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Unpack

from . import _flags, _options
from ._command import NeapError, call
from ._flags import JobOptions
from ._job import Job, Status
from ._options import BatchFormat, Paths, StrPath


@dataclass(frozen=True)
class RustFunction:
    """Stands for the function that a cluster's custom workers have under this name."""

    name: str


Work = Callable[..., Any] | RustFunction | StrPath | Sequence[str]
# Its path would start from the list's temporary file.
INCLUDE = re.compile(r"^(?:-r|--requirement)[ =]*((?!.*://).+)$", re.MULTILINE)

Collect = Literal["jsonl", "csv"]
Workers = int | tuple[int, int]


def map(
    function: Work,
    inputs: Paths,
    out: StrPath,
    *,
    batch_size: int | None = None,
    batch_format: BatchFormat | None = None,
    workers: Workers | None = None,
    progress: bool | None = None,
    **options: Unpack[JobOptions],
) -> Status:
    """Passes every batch of a data set through a function, and publishes the results as Parquet.

    It returns when the job has succeeded, and raises `JobFailed` otherwise. After that, or after
    Ctrl-C, the same call goes on with what is missing.

    Args:
        function: A function, or a class that is built once in each slot and then called. It returns
            or yields batches in any format, of any number of rows. "FILE.py:NAME" works too, and so
            do a command as a list of words and a `RustFunction`.
        inputs: Files, folders, globs or URLs.
        out: The folder or URL to publish to.
        batch_size: The most rows that the function gets at once. 1,024 by default.
        batch_format: What it gets them as. "pyarrow" by default.
        workers: The fewest and the most local workers. From 0 to one for each core by default.
        progress: Whether to draw a bar. By default a terminal or a notebook gets one, and a pipe
            gets lines.
        options: Any other key of a job or a stage, such as `args`, `resources` or `overwrite`.
    """
    own = {"inputs": _listed(inputs), "out": _options.word("out", out), "workers": workers}
    shape = {"batch_size": batch_size, "batch_format": batch_format}
    job, document = _start("map", function, {**options, **own, **shape}, progress)
    return job._outcome(document)


def run(
    work: Work,
    *,
    count: int | None = None,
    each_file: Paths | None = None,
    each_row: Paths | None = None,
    collect: Collect | None = None,
    out: StrPath | None = None,
    workers: Workers | None = None,
    progress: bool | None = None,
    **options: Unpack[JobOptions],
) -> Status:
    """Runs a job file, or a function or a command many times, and waits as `map` does.

    The files that a task leaves in `$NEAP_OUTPUT` are published to `out`.

    Args:
        count: So many tasks. A function takes no argument, and finds its number in `$NEAP_INDEX`.
        each_file: A task for each file of these folders, globs or URLs. A function gets its `Path`.
        each_row: A task for each row of this table. A function gets the row as a dict.
        collect: Joins what a function returns ("jsonl"), or what a command prints, to its file or
            row in one Parquet table.
    """
    source = {"count": count, "each_file": each_file, "each_row": each_row, "collect": collect}
    own = {"out": out, "workers": workers}
    job, document = _start("run", work, {**options, **source, **own}, progress)
    return job._outcome(document)


def submit(
    work: Work,
    inputs: Paths | None = None,
    out: StrPath | None = None,
    *,
    batch_size: int | None = None,
    batch_format: BatchFormat | None = None,
    count: int | None = None,
    each_file: Paths | None = None,
    each_row: Paths | None = None,
    collect: Collect | None = None,
    key: str | None = None,
    progress: bool | None = None,
    **options: Unpack[JobOptions],
) -> Job:
    """Leaves what `map` or `run` would do with the state's controller, and returns at once.

    The job outlives this process. Submitting again under the same `key` gives the same job.
    """
    own = {
        "inputs": None if inputs is None else _listed(inputs),
        "out": out,
        "count": count,
        "each_file": each_file,
        "each_row": each_row,
        "collect": collect,
        "key": key,
    }
    if options.get("dry_run"):
        raise TypeError("a dry run leaves no job to return: pass dry_run to `map` or `run`")
    shape = {"batch_size": batch_size, "batch_format": batch_format}
    return _start("submit", work, {**options, **own, **shape}, progress)[0]


def _listed(inputs: Any) -> list[str]:
    if not (paths := _options.words("inputs", inputs)):
        raise ValueError("inputs is empty: name a file, a folder or a glob")
    return paths


def _start(
    command: str, work: Any, options: dict[str, Any], progress: bool | None
) -> tuple[Job, Any]:
    if "NEAP_IMPORTING" in os.environ:
        raise NeapError(
            "a task is importing this file, which would start a job of its own: put the call under "
            '`if __name__ == "__main__":`'
        )
    with tempfile.TemporaryDirectory(prefix="neap-") as folder:
        requirements = options.get("requirements")
        if isinstance(requirements, (list, tuple)):
            options["requirements"] = os.path.join(folder, "requirements.txt")
            with open(options["requirements"], "w", encoding="utf-8") as file:
                lines = "\n".join(_options.words("requirements", requirements))
                file.write(INCLUDE.sub(lambda it: f"-r {os.path.abspath(it[1])}", lines))
        arguments = options.pop("args", None) if callable(work) else None
        flags = _flags.spell(options)
        what = _pickled(work, arguments, folder) if callable(work) else _named(work)
        document = call([command, f"--interpreter={sys.executable}", *flags, *what], progress)
    place = {key: options.get(key) for key in ("state", "join", "config")}
    if "local_state" in document:
        place = {"state": document["local_state"]}
    return Job(document.get("job", ""), **place), document


def _pickled(work: Callable[..., Any], arguments: Any, folder: str) -> list[str]:
    from . import _pickling

    if arguments is not None and not isinstance(arguments, Mapping):
        raise _options.wrong_type("args", "a dict of keyword arguments", arguments)
    os.mkdir(folder := os.path.join(folder, "pickled"))
    fingerprint = _pickling.pack(work, dict(arguments or {}), folder)
    inner = getattr(work, "func", work)
    name = str(getattr(inner, "__name__", type(inner).__name__)).strip("<>")
    return [f"--python={name}", f"--pickled={folder}", f"--fingerprint={fingerprint}"]


def _named(work: Any) -> list[str]:
    if isinstance(work, RustFunction):
        return [f"--function={_options.word('the name of a RustFunction', work.name)}"]
    if isinstance(work, (list, tuple)) and work:
        return ["--", *_options.words("the command", work)]
    if not isinstance(work, (str, os.PathLike)):
        wanted = 'a function, a class, "FILE.py:NAME", a job file or a command as a list of words'
        raise _options.wrong_type("the first argument", wanted, work)
    text = _options.word("the first argument", work)
    is_job_file = text.endswith(".toml") or (os.path.isfile(text) and not text.endswith(".py"))
    return [os.path.join(".", text)] if is_job_file else [f"--python={text}"]
