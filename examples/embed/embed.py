"""Adds an embedding of each row's text, by all-MiniLM-L6-v2 in its ONNX form."""

import os

import numpy as np
import onnxruntime
import pyarrow as pa
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Padding, Tokenizer, Truncation

# The model was trained on no more.
TOKENS_MAX = 256
# Texts of about one length go through the model together, so that little is padding.
TEXTS_AT_ONCE = 32


class Embedder:
    def __init__(self, model: str = "Xenova/all-MiniLM-L6-v2", column: str = "text") -> None:
        self.column = column
        tokenizer = Tokenizer.from_file(hf_hub_download(model, "tokenizer.json"))
        tokenizer.truncation, tokenizer.padding = Truncation(max_length=TOKENS_MAX), Padding()
        self.tokenizer = tokenizer.compile()

        options = onnxruntime.SessionOptions()
        # Neap sets this to the task's CPUs. ONNX Runtime does not look at it by itself.
        options.intra_op_num_threads = int(os.environ.get("OMP_NUM_THREADS", 0))
        providers = ["CPUExecutionProvider"]
        if os.environ.get("CUDA_VISIBLE_DEVICES"):
            onnxruntime.preload_dlls()
            providers.insert(0, "CUDAExecutionProvider")
        path = hf_hub_download(model, "onnx/model.onnx")
        self.session = onnxruntime.InferenceSession(path, options, providers=providers)

    def __call__(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        texts = [text or "" for text in batch[self.column].to_pylist()]
        order = np.argsort([len(text) for text in texts])
        groups = [order[at : at + TEXTS_AT_ONCE] for at in range(0, len(order), TEXTS_AT_ONCE)]
        vectors = np.concatenate([self.embed([texts[row] for row in rows]) for rows in groups])
        vectors = vectors[np.argsort(order)]
        column = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
        return batch.append_column("embedding", column)

    def embed(self, texts: list[str]) -> NDArray[np.float32]:
        """The mean of each text's tokens, scaled to length 1."""
        encodings = self.tokenizer.encode_batch(texts)
        ids = np.array([encoding.ids for encoding in encodings])
        mask = np.array([encoding.attention_mask for encoding in encodings])
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        sums = np.einsum("bth,bt->bh", self.session.run(None, inputs)[0], mask.astype(np.float32))
        vectors: NDArray[np.float32] = sums / np.linalg.norm(sums, axis=1, keepdims=True)
        return vectors
