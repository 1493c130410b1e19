"""Writes readings/: a made-up year of hourly temperatures at four stations. Needs pyarrow."""

import math
import random
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

YEARLY_MEANS = {"harbour": 12.0, "meadow": 10.0, "ridge": 4.0, "valley": 8.0}
HOURS = range(365 * 24)
START = datetime(2025, 1, 1, tzinfo=UTC)


def temperature(mean: float, hour: int, noise: random.Random) -> float:
    season = -9 * math.cos(2 * math.pi * hour / len(HOURS))
    daylight = -4 * math.cos(2 * math.pi * hour / 24)
    return round(mean + season + daylight + noise.gauss(0, 2), 1)


def main() -> None:
    for station, mean in YEARLY_MEANS.items():
        noise = random.Random(station)
        table = pa.table(
            {
                "station": [station] * len(HOURS),
                "time": [START + timedelta(hours=hour) for hour in HOURS],
                "celsius": [temperature(mean, hour, noise) for hour in HOURS],
            }
        )
        pq.write_table(
            table,
            Path(__file__).parent / "readings" / f"{station}.parquet",
            row_group_size=len(HOURS) // 2,
            compression="zstd",
            use_dictionary=["station", "celsius"],
            column_encoding={"time": "DELTA_BINARY_PACKED"},
        )


if __name__ == "__main__":
    main()
