"""What the embedding example does, without Neap. Run it in a copy of the example's folder.

python bare_embedding.py PROCESSES
"""

import os
import runpy
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor

import pyarrow as pa
import pyarrow.parquet as pq


def embed_share(share: int, shares: int) -> int:
    os.environ["OMP_NUM_THREADS"] = str(len(os.sched_getaffinity(0)) // shares)
    embedder = runpy.run_path("embed.py")["Embedder"]()
    batches = pq.read_table("texts").to_batches(256)[share::shares]
    table = pa.Table.from_batches(embedder(batch) for batch in batches)
    with tempfile.TemporaryFile(dir=".") as out:
        pq.write_table(table, out)
    return len(table)


if (shares := int(sys.argv[1])) == 1:
    print(embed_share(0, 1))
else:
    with ProcessPoolExecutor(shares) as pool:
        print(sum(pool.map(embed_share, range(shares), [shares] * shares)))
