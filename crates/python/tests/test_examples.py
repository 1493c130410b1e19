import json
import os
import runpy
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import huggingface_hub
import numpy as np
import pyarrow.parquet as pq
import pytest
import torch
from support import EXAMPLES, NEAP, result, run, until


def workers_under(parent):
    children = " ".join(it.read_text() for it in Path(f"/proc/{parent}/task").glob("*/children"))
    return [
        int(it) for it in children.split() if b"worker" in Path(f"/proc/{it}/cmdline").read_bytes()
    ]


def test_the_embedding_job_survives_a_killed_worker(background, project, monkeypatch):
    if not huggingface_hub.try_to_load_from_cache("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"):
        pytest.skip("the model has not been downloaded")
    monkeypatch.setenv("HF_HUB_CACHE", huggingface_hub.constants.HF_HUB_CACHE)
    monkeypatch.setenv("XDG_CACHE_HOME", str(project / "cache"))
    shutil.copytree(
        EXAMPLES / "embed", ".", dirs_exist_ok=True, ignore=shutil.ignore_patterns("out", ".neap")
    )
    run(sys.executable, "sample.py")
    texts = pq.read_table("texts").slice(0, 600)
    pq.write_table(texts, "few.parquet")

    flags = ["--input", "few.parquet", "--shards", "12", "--workers", "0..2"]
    job = background(NEAP, "run", "job.toml", *flags, stderr=subprocess.PIPE)
    until(lambda: list(Path("out").glob("part-*")) or job.poll() is not None)
    assert job.poll() is None, job.stderr.read()
    os.kill(workers_under(job.pid)[0], signal.SIGKILL)
    assert not os.path.exists("out/_SUCCESS")
    assert job.wait() == 0, job.stderr.read()
    assert "its machine is gone" in run(NEAP, "fleet", "list", "--all").stdout

    got, embedder = result(), runpy.run_path("embed.py")["Embedder"]()
    assert got.select(["id", "text"]).equals(texts)
    vectors = np.array(got["embedding"].to_pylist())
    bare = np.concatenate([embedder.embed([text]) for text in texts["text"].to_pylist()])
    np.testing.assert_allclose(vectors, bare, atol=1e-5)
    cat, kitten, tax = embedder.embed(["A cat sleeps.", "The kitten naps.", "Taxes are due."])
    assert vectors.shape == (600, 384) and cat @ kitten > 0.5 > cat @ tax


def test_the_training_loop_ends_the_same_after_being_stopped():
    train = EXAMPLES / "train/train.py"
    whole = run(sys.executable, train).stdout
    os.remove("checkpoint.pt")
    stop = (
        "import os, runpy, sys, torch\n"
        "steps, step = iter(range(650)), torch.optim.SGD.step\n"
        "torch.optim.SGD.step = lambda it: os._exit(9) if next(steps, None) is None else step(it)\n"
        "runpy.run_path(sys.argv[1], run_name='__main__')"
    )
    run(sys.executable, "-c", stop, train, status=9)
    state = torch.load("checkpoint.pt")["loader"]
    assert (state["epoch"], state["now"]["rows"]) == (1, 200 * 256)
    assert run(sys.executable, train).stdout == whole
    weights = json.loads(whole[whole.index("[") : whole.index("]") + 1])
    assert weights == pytest.approx([1, -2, 3, 0], abs=1e-3)
