"""Times shuffled epochs of numpy batches, each from opening the input to its last batch.

python epochs.py FOLDER SHUFFLE_ROWS FORMAT
"""

import json
import resource
import statistics
import sys
import time
from typing import Any

import numpy as np

import neap


def open_loader(seed: int) -> neap.Loader:
    folder, shuffle_rows = sys.argv[1], int(sys.argv[2])
    batch_format: Any = sys.argv[3]
    return neap.Loader(folder, 256, shuffle_rows=shuffle_rows, seed=seed, batch_format=batch_format)


def count_rows() -> int:
    """Warms the caches, and checks that every id comes once."""
    loader = open_loader(0)
    seen, rows = np.zeros(len(loader) * 256, bool), 0
    for batch in loader:
        ids = np.asarray(batch["id"])
        seen[ids], rows = True, rows + len(ids)
    assert seen[:rows].all()
    return rows


def time_epoch(seed: int) -> float:
    start = time.perf_counter()
    for _ in open_loader(seed):
        pass
    return time.perf_counter() - start


rate = count_rows() / statistics.median(time_epoch(seed) for seed in (1, 2, 3))
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
print(json.dumps({"rows_per_second": rate, "peak_rss_mib": peak}))
