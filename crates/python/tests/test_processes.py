"""The loader and the process around it: threads, signals, forks and the exit."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import threading

import pytest
from support import ROWS, script, write

import neap


@pytest.fixture
def silent_store(monkeypatch):
    """An S3 endpoint that takes requests and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(120)
        settings = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.getsockname()[1]}",
            "AWS_ALLOW_HTTP": "true",
            "AWS_ACCESS_KEY_ID": "key",
            "AWS_SECRET_ACCESS_KEY": "secret",
            "AWS_REGION": "us-east-1",
        }
        for name, value in settings.items():
            monkeypatch.setenv(name, value)
        yield server


def test_ctrl_c_stops_a_loader_that_waits(silent_store, background):
    write("waits.py", "import neap\nneap.Loader('s3://bucket/data/')")
    process = background(sys.executable, "waits.py", stderr=subprocess.PIPE)
    with silent_store.accept()[0]:
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=20)[1].endswith("KeyboardInterrupt\n")


def test_other_threads_run_while_it_waits(silent_store):
    def refuse():
        with silent_store.accept()[0] as connection:
            connection.recv(65536)
            connection.sendall(
                b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"
            )

    def serve():
        with contextlib.suppress(OSError):
            while True:
                refuse()

    threading.Thread(target=serve, daemon=True).start()
    with pytest.raises((OSError, ValueError), match=r"403|[Dd]enied|credentials"):
        neap.Loader("s3://bucket/data/")


def test_ctrl_c_stops_an_endless_pass_that_runs_no_python_loop():
    script(
        """
        import collections, itertools, signal, neap, pyarrow as pa
        endless = itertools.repeat(pa.record_batch({"id": range(1000)}))
        loader = neap.Loader(endless, shuffle_rows=5000)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        try:
            collections.deque(loader, 0)
        except KeyboardInterrupt:
            raise SystemExit(7)
    """,
        status=7,
    )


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
