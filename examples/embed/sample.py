"""Saves the paragraphs of Python's own language reference as a small data set in texts/."""

from pathlib import Path
from pydoc_data.topics import topics

import pyarrow as pa
import pyarrow.parquet as pq

paragraphs = (" ".join(part.split()) for page in topics.values() for part in page.split("\n\n"))
texts = [text for text in dict.fromkeys(paragraphs) if len(text) > 40]
Path("texts").mkdir(exist_ok=True)
pq.write_table(pa.table({"id": range(len(texts)), "text": texts}), "texts/reference.parquet")
print(f"texts/reference.parquet has {len(texts)} paragraphs")
