"""The loader and the process around it: threads, signals, forks and the exit."""

import contextlib
import os
import signal
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pyarrow as pa
import pytest
from support import ROWS, ids, script

import neap
from neap import _formats


@pytest.fixture
def store(numbers, monkeypatch):
    """An S3 endpoint in this very process, with one file. `before` is called at each request."""
    data = Path(f"{numbers}/0.parquet").read_bytes()
    listing = (
        f"<ListBucketResult><Contents><Key>data/0.parquet</Key><Size>{len(data)}</Size>"
        "<LastModified>2030-01-01T00:00:00Z</LastModified><ETag>1</ETag></Contents></ListBucketResult>"
    )

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.before()
            body, headers = listing.encode(), {"ETag": "1"}
            if wanted := self.headers["Range"]:
                first, last = map(int, wanted.removeprefix("bytes=").split("-"))
                body = data[first : last + 1]
                headers["Content-Range"] = f"bytes {first}-{first + len(body) - 1}/{len(data)}"
            self.send_response(206 if wanted else 200)
            for name, value in {**headers, "Content-Length": len(body)}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        def do_HEAD(self):
            self.send_error(404)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.before = lambda: None
        settings = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.server_port}",
            "AWS_ALLOW_HTTP": "true",
            "AWS_ACCESS_KEY_ID": "key",
            "AWS_SECRET_ACCESS_KEY": "secret",
            "AWS_REGION": "us-east-1",
        }
        for name, value in settings.items():
            monkeypatch.setenv(name, value)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@contextlib.contextmanager
def interrupted_by(store):
    """The store's next request sends Ctrl-C, and gets no answer until that has been raised."""
    raised, first = threading.Event(), iter([True])

    def interrupt():
        if next(first, False):
            os.kill(os.getpid(), signal.SIGINT)
        raised.wait()

    store.before = interrupt
    try:
        with pytest.raises(KeyboardInterrupt):
            yield
    finally:
        raised.set()


def test_it_waits_without_the_gil_and_goes_on_after_ctrl_c(store):
    with interrupted_by(store):
        neap.Loader("s3://bucket/data/")
    batches = iter(neap.Loader("s3://bucket/data/", schema_from=pa.schema({"id": pa.int64()})))
    with interrupted_by(store):
        next(batches)
    assert ids(batches) == list(range(400))


def test_a_batch_whose_conversion_is_interrupted_is_not_lost(monkeypatch):
    def interrupt_once(batch, batch_format):
        if batch["id"][0].as_py() == 2 and not interrupts:
            interrupts.append(True)
            raise KeyboardInterrupt
        return batch

    interrupts = []
    monkeypatch.setattr(_formats, "convert", interrupt_once)
    loader = neap.Loader(iter([pa.table({"id": range(6)})]), 2, batch_format="pandas")
    batches = iter(loader)
    seen, state = ids([next(batches)]), loader.state_dict()
    with pytest.raises(KeyboardInterrupt):
        next(batches)
    assert loader.state_dict() == state
    assert seen + ids(batches) == list(range(6))


@pytest.mark.parametrize(
    "source", ["'numbers'", "(pa.record_batch({'id': np.arange(9999)}) for _ in itertools.count())"]
)
def test_a_program_exits_with_a_loader_alive(numbers, source):
    done = script(f"""
        import itertools, threading, neap, numpy as np, pyarrow as pa
        def read():
            while True:
                for _ in other:
                    pass
        loader, other = [neap.Loader({source}, 10, shuffle_rows=500) for _ in range(2)]
        batches = iter(loader)
        batch = next(batches)
        threading.Thread(target=read, daemon=True).start()
    """)
    assert done.stderr == ""


def test_a_forked_child_reads_and_exits(numbers):
    script(f"""
        import os, sys, neap
        def ids(batches):
            return [it for batch in batches for it in batch["id"].tolist()]
        make = lambda: neap.Loader("numbers", 10, shuffle_rows=200, batch_format="numpy")
        whole, loader = ids(make()), make()
        assert len(whole) == {ROWS}
        batches, kept = iter(loader), []
        for _ in range(12):
            kept.append(next(batches))
            if os.fork() == 0:
                seen = ids(kept)
                del kept[:]
                sys.exit(seen + ids(batches) != whole or ids(make()) != whole or loader.epoch != 1)
            assert os.wait()[1] == 0
        assert ids(kept) + ids(batches) == whole
    """)


def test_the_optional_packages_are_optional(numbers):
    assert os.path.exists(os.path.join(os.path.dirname(neap.__file__), "py.typed"))
    script("""
        import sys
        for name in ["pandas", "polars", "torch"]:
            sys.modules[name] = None
        import neap
        assert "pyarrow" not in sys.modules
        assert len(list(neap.Loader("numbers", batch_format="numpy"))) == 4
        try:
            neap.Loader("numbers", batch_format="polars")
        except ImportError as error:
            sys.exit("pip install polars" not in str(error))
        sys.exit(1)
    """)
