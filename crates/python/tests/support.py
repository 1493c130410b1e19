import datetime
import decimal
import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

ROWS = 1003
NEAP = os.path.join(os.path.dirname(sys.executable), "neap")
EXAMPLES = Path(__file__).parents[3] / "examples"
FORMATS = ["pyarrow", "numpy", "pandas", "polars", "torch"]


def ids(batches):
    return [it for batch in batches for it in pa.array(_plain(batch["id"])).to_pylist()]


def _plain(column):
    return column.numpy() if type(column).__name__ == "Tensor" else column


def result(out="out"):
    table = pq.read_table(out)
    return table.sort_by("id") if "id" in table.column_names else table


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(textwrap.dedent(text))
    return path


def run(*words, status=0, **options):
    done = subprocess.run(words, capture_output=True, text=True, timeout=240, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def script(text, *words, **options):
    return run(sys.executable, write("script.py", text), *words, **options)


def until(condition):
    deadline = time.monotonic() + 120
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never came to pass"
        time.sleep(0.01)
    return value


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def awkward():
    """In batches of 2, the first has no null, the second some, and the third nothing else."""
    noon = datetime.datetime(2024, 2, 29, 12, tzinfo=datetime.UTC)
    columns = {
        "big": (2**62 + 1, pa.int64()),
        "huge": (2**64 - 1, pa.uint64()),
        "tiny": (-3, pa.int8()),
        "flag": (True, pa.bool_()),
        "single": (1.5, pa.float32()),
        "text": ("naïve ☃", pa.string()),
        "raw": (b"\x00\xff", pa.binary()),
        "moment": (noon, pa.timestamp("us", "Europe/Paris")),
        "day": (noon.date(), pa.date32()),
        "span": (datetime.timedelta(seconds=3), pa.duration("ms")),
        "price": (decimal.Decimal("1.50"), pa.decimal128(9, 2)),
        "ragged": ([2**62 + 1, None], pa.list_(pa.int64())),
        "pair": ([1.0, 2.0], pa.list_(pa.float32(), 2)),
        "record": ({"a": 2**62 + 1}, pa.struct({"a": pa.int64()})),
        "kind": ("cat", pa.dictionary(pa.int32(), pa.string())),
    }
    arrays = {name: pa.array([it] * 3 + [None] * 3, kind) for name, (it, kind) in columns.items()}
    return pa.table({"id": range(6), **arrays})
