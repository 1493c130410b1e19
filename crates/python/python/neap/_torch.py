"""What a loader learns from PyTorch. Nothing here imports it: a program that has not has no use."""

from __future__ import annotations

import sys
from typing import NamedTuple


class Worker(NamedTuple):
    """A worker process of a `DataLoader`."""

    number: int
    workers: int
    # The same for all that one iterator has started.
    crew: int


def is_loaded() -> bool:
    return "torch.utils.data" in sys.modules


def register(dataset: type) -> None:
    base = getattr(sys.modules.get("torch.utils.data"), "IterableDataset", None)
    if base is not None:
        base.register(dataset)


def is_dataset(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch.utils.data"), "IterableDataset", ()))


def worker() -> Worker | None:
    find = getattr(sys.modules.get("torch.utils.data"), "get_worker_info", None)
    info = find() if find else None
    return info and Worker(info.id, info.num_workers, info.seed - info.id)


def ranks() -> tuple[int, int] | None:
    distributed = sys.modules.get("torch.distributed")
    if distributed is None or not (distributed.is_available() and distributed.is_initialized()):
        return None
    return distributed.get_rank(), distributed.get_world_size()
