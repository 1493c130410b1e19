import contextlib
import os
import pty
import signal
import subprocess
import sys
import termios
import types
import zipfile
from pathlib import Path

import cloudpickle
import pytest
from support import NEAP, ROWS, is_running, result, script, until, write

import neap

cloudpickle.register_pickle_by_value(sys.modules[__name__])


def gated(batch):
    import time

    print("waiting in", os.getpid())
    while not os.path.exists("gate"):
        time.sleep(0.01)
    return batch


def test_a_job_on_a_remote_cluster_is_submitted_watched_cancelled_and_retried(numbers, cluster):
    job = neap.submit(gated, numbers, "out", shards=2, join=cluster, key="once", name="gated")
    assert neap.submit(gated, numbers, "out", join=cluster, key="once", name="gated").id == job.id
    until(lambda: "waiting in" in job.logs())
    with pytest.raises(TimeoutError):
        job.wait(0.1)
    assert neap.Job("gated", join=cluster).status().state == "running"
    assert job.cancel().state == "cancelled"
    with pytest.raises(neap.JobFailed, match="cancelled"):
        job.wait()
    write("gate", "")
    assert job.retry().rows["written"] == result().num_rows == ROWS
    assert not os.path.exists(".neap")
    with pytest.raises(neap.NeapError, match="99"):
        neap.Job(99, join=cluster).status()


def test_a_waiting_job_keeps_the_modules_that_it_was_given_with(numbers, background):
    write("helper.py", "def label(batch):\n    return {'id': ['before']}")
    script(
        "import neap, helper\n"
        "neap.submit(helper.label, 'numbers', 'out', shards=1, state='far/.neap')"
    )
    write("helper.py", "def label(batch):\n    return {'id': ['after']}")
    background(NEAP, "controller", cwd="far")
    neap.Job(1, state="far/.neap").wait()
    assert result()["id"].to_pylist() == ["before"]


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_map_ends_with_its_caller_and_resumes(numbers, background, ending):
    program = """
        import os, time, neap
        def gated(batch):
            if not os.path.exists("gate"):
                os.symlink(str(os.getpid()), "pid")
                time.sleep(999)
            return batch
        neap.map(gated, "numbers", "out", workers=1)
    """
    process = background(sys.executable, write("script.py", program), stderr=subprocess.PIPE)
    until(lambda: os.path.islink("pid"))
    process.send_signal(ending)
    said = process.communicate()[1]
    assert said.endswith("KeyboardInterrupt\n") == (ending == signal.SIGINT)
    until(lambda: not is_running(os.readlink("pid")))
    until(lambda: neap.Job(1).status().state == "paused")
    write("gate", "")
    script(program)
    assert result().num_rows == ROWS


def test_a_terminal_gets_a_bar(numbers, background):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 120))
    process = background(
        sys.executable, "-c", "import neap; neap.map(['cat'], 'numbers', 'out')", stderr=theirs
    )
    os.close(theirs)
    shown = b""
    with contextlib.suppress(OSError), open(ours, "rb", buffering=0) as terminal:
        while more := terminal.read(4096):
            shown += more
    assert process.wait() == 0
    assert "100%|" in shown.decode() and "rows 1,003/1,003" in shown.decode()


@pytest.mark.parametrize(
    ("is_notebook", "progress", "shown"),
    [(True, None, "100%|"), (False, None, "succeeded"), (True, False, "")],
)
def test_a_notebook_gets_a_bar_and_a_pipe_lines(monkeypatch, capsys, is_notebook, progress, shown):
    if is_notebook:
        import tqdm.auto  # noqa: F401

        shell = types.SimpleNamespace(kernel=True)
        monkeypatch.setitem(
            sys.modules, "IPython", types.SimpleNamespace(get_ipython=lambda: shell)
        )
    neap.run(["true"], count=3, progress=progress)
    said = capsys.readouterr().err
    assert shown in said and bool(said) == bool(shown) and ("%|" in said) == ("%|" in shown)


def test_values_that_look_like_flags_or_lists_stay_text():
    write("-in.csv", '"a,b",c\n1,2\n')
    seen = lambda batch: {"seen": [batch.schema.names[0], os.environ["X"]]}  # noqa: E731
    status = neap.map(
        seen, "-in.csv", "--out", columns=["a,b"], env={"X": "$(a), b=c"}, name="--json"
    )
    assert result("--out")["seen"].to_pylist() == ["a,b", "$(a), b=c"] and status.name == "--json"


def wheel_of(name, version):
    os.makedirs("wheels", exist_ok=True)
    about = f"{name}-{version}.dist-info"
    with zipfile.ZipFile(f"wheels/{name}-{version}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{name}.py", f"VERSION = {version!r}")
        wheel.writestr(
            f"{about}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        )
        wheel.writestr(
            f"{about}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        wheel.writestr(f"{about}/RECORD", "")


def test_requirements_are_built_once_for_each_text(numbers, project, monkeypatch):
    def report(batch):
        import rare

        return {"rare": [rare.VERSION], "python": [sys.version_info[1]], "prefix": [sys.prefix]}

    def builds(out, requirements):
        status = neap.map(report, numbers, out, requirements=requirements, shards=4, workers=2)
        return neap.Job(status.job).logs().count("building an environment")

    monkeypatch.setenv("XDG_CACHE_HOME", str(project / "cache"))
    wheel_of("rare", "1.0")
    wheel_of("rare", "2.0")
    write("deps/base.txt", "--find-links wheels\n")
    Path("deps/all.txt").write_text("# pinned\r\n-r base.txt\r\nrare==1.0\r\n", encoding="utf-16")
    assert builds("a", "deps/all.txt") == 1
    assert builds("b", ["--find-links wheels", "rare==1.0"]) == 0
    assert builds("c", ["--find-links wheels", "rare==2.0"]) == 1
    first, same, other = (result(out).to_pylist()[0] for out in "abc")
    assert first == same and (first["rare"], other["rare"]) == ("1.0", "2.0")
    assert first["python"] == sys.version_info[1] and first["prefix"].startswith(f"{project}/cache")

    with pytest.raises(neap.JobFailed, match=r"(?s)cannot build the stage's requirements.*rare==3"):
        neap.map(report, numbers, "d", requirements=["--find-links wheels", "rare==3"], retries=0)


def test_a_rust_function_is_asked_for_by_name(numbers):
    triple = neap.RustFunction("triple")
    (stage,) = neap.map(triple, numbers, "out", dry_run=True).details["stages"]
    assert (stage["function"], stage["rows"]) == ("triple", ROWS)
    with pytest.raises(neap.Refused, match="no worker has a function named `triple`"):
        neap.map(triple, numbers, "out")
