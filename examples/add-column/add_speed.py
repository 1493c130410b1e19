"""A command for `neap map` in the default format: adds each flight's speed in miles an hour.

neap map flights/ --out out/ -- python examples/add-column/add_speed.py
"""

import sys

import pyarrow as pa
import pyarrow.compute as pc


def main() -> None:
    batches = pa.ipc.open_stream(sys.stdin.buffer)
    schema = batches.schema.append(pa.field("speed", pa.float64()))
    with pa.ipc.new_stream(sys.stdout.buffer, schema) as answer:
        for batch in batches:
            per_minute = pc.divide(batch["distance"].cast("float64"), batch["air_time"])
            answer.write_batch(batch.append_column("speed", pc.multiply(per_minute, 60)))


if __name__ == "__main__":
    main()
