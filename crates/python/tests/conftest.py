import os
import signal
import subprocess

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import NEAP, ROWS, until

# A shell's background job ignores Ctrl-C, and so would all that it starts.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """Every test starts in an empty folder, and so with a state of its own."""
    monkeypatch.chdir(tmp_path)
    for name in list(os.environ):
        if name.startswith("NEAP_") or name.endswith("_NUM_THREADS") or name == "VIRTUAL_ENV":
            monkeypatch.delenv(name)
    return tmp_path


@pytest.fixture
def numbers(project):
    """Three files whose ids count from 0."""
    os.mkdir("numbers")
    table = pa.table({"id": range(ROWS), "half": [it / 2 for it in range(ROWS)]})
    for file, start in enumerate(range(0, ROWS, 400)):
        pq.write_table(table.slice(start, 400), f"numbers/{file}.parquet", row_group_size=100)
    return "numbers"


@pytest.fixture
def background(project):
    """Starts programs that end with the test."""
    started = []

    def start(*words, **options):
        started.append(subprocess.Popen(words, text=True, **options))
        return started[-1]

    yield start
    for process in started:
        process.terminate()
        process.wait()


@pytest.fixture
def cluster(background):
    """A controller in another folder, reached only by the join file that this gives."""
    os.mkdir("far")
    background(NEAP, "controller", "--listen", "127.0.0.1:0", cwd="far")

    def token():
        asked = subprocess.run([NEAP, "token", "client"], cwd="far", capture_output=True, text=True)
        return asked.returncode == 0 and "127.0.0.1" in asked.stdout and asked.stdout

    with open("client.json", "w") as file:
        file.write(until(token))
    os.chmod("client.json", 0o600)
    return "client.json"
