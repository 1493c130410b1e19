"""Adds a column to the flights, as the peers do.

python map_flights.py FOLDER
"""

import sys

import pyarrow as pa
import pyarrow.compute as pc

import neap


def add_speed(batch: pa.RecordBatch) -> pa.RecordBatch:
    per_minute = pc.divide(batch["distance"].cast("float64"), batch["air_time"])
    return batch.append_column("speed", pc.multiply(per_minute, 60))


print(neap.map(add_speed, sys.argv[1], "out", workers=(0, 2)).rows["written"])
