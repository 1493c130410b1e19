"""A command stage that adds an embedding of each row's `text`, by the model that it is given."""

import sys

import pyarrow as pa
from sentence_transformers import SentenceTransformer  # type: ignore[import-not-found]


def main() -> None:
    model = SentenceTransformer(sys.argv[1])
    width = model.get_sentence_embedding_dimension()
    field = pa.field("embedding", pa.list_(pa.float32(), width))
    batches = pa.ipc.open_stream(sys.stdin.buffer)
    with pa.ipc.new_stream(sys.stdout.buffer, batches.schema.append(field)) as answer:
        for batch in batches:
            texts = [text or "" for text in batch["text"].to_pylist()]
            numbers = pa.array(model.encode(texts, batch_size=256).reshape(-1), pa.float32())
            vectors = pa.FixedSizeListArray.from_arrays(numbers, width)
            answer.write_batch(batch.append_column(field, vectors))


if __name__ == "__main__":
    main()
