"""Elastic batch compute, and a fast loader of Arrow batches."""

from ._command import NeapError, Refused
from ._job import Job, JobFailed, Status
from ._loader import Loader
from ._native import VERSION as __version__
from ._running import RustFunction, map, run, submit

__all__ = [
    "Job",
    "JobFailed",
    "Loader",
    "NeapError",
    "Refused",
    "RustFunction",
    "Status",
    "__version__",
    "map",
    "run",
    "submit",
]

for _public in (Job, JobFailed, Loader, NeapError, Refused, RustFunction, Status):
    _public.__module__ = __name__
