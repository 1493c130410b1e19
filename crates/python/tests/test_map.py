import ctypes
import os
import sys
import tempfile
from pathlib import Path

import cloudpickle
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from support import FORMATS, NEAP, ROWS, awkward, result, run, script, write

import neap
from neap import _pickling

ALL = list(range(ROWS))
# Otherwise workers would import this file, and all that it does.
cloudpickle.register_pickle_by_value(sys.modules[__name__])


def failure(function, inputs="numbers", **options):
    with pytest.raises(neap.JobFailed) as caught:
        neap.map(function, inputs, "out", **{"retries": 0, "shards": 1, **options})
    return caught.value


@pytest.mark.parametrize("batch_format", FORMATS)
def test_each_format_goes_in_and_comes_out(numbers, batch_format):
    def double(batch):
        if batch_format == "pyarrow":
            return batch.set_column(1, "half", pa.array(batch["half"].to_numpy() * 2))
        if batch_format == "polars":
            return batch.with_columns(batch["half"] * 2)
        batch["half"] *= 2
        return batch

    status = neap.map(double, numbers, "out", batch_format=batch_format, batch_size=100, workers=1)
    assert result().equals(pa.table({"id": ALL, "half": np.arange(ROWS, dtype=float)}))
    assert (status.state, status.name, status.rows["written"]) == ("succeeded", "double", ROWS)


@pytest.mark.parametrize("batch_format", ["pyarrow", "numpy", "pandas", "polars"])
def test_no_value_changes_on_the_way_through_a_format(batch_format):
    table = awkward()
    with pa.ipc.new_file("awkward.arrow", table.schema) as writer:
        writer.write(table)
    neap.map(lambda batch: batch, "awkward.arrow", "out", batch_format=batch_format, batch_size=2)
    [got] = neap.Loader("out")
    assert got.to_pylist() == table.to_pylist()
    for name in ["big", "huge", "tiny", "single", "text", "raw", "moment", "price"]:
        assert got[name].type == table[name].type


def test_nested_types_come_back_from_numpy_unless_that_would_change_a_value():
    noon = awkward()["moment"][0].as_py()
    columns = {
        "times": pa.array([[noon], None], pa.list_(pa.timestamp("us", "Europe/Paris"))),
        "record": pa.array(
            [{"a": 1, "b": 0.5}, None], pa.struct({"a": pa.int8(), "b": pa.float32()})
        ),
        "counts": pa.array([[("a", 1)], None], pa.map_(pa.string(), pa.int64())),
    }
    pq.write_table(pa.table(columns), "nested.parquet")
    neap.map(lambda batch: batch, "nested.parquet", "out", batch_format="numpy", shards=1)
    assert result().equals(pq.read_table("nested.parquet"))
    finer = {"record": [{"a": 1, "b": 0.1}], "counts": [[("a", 0.5)]]}
    neap.map(lambda batch: finer, "nested.parquet", "finer", batch_format="numpy", shards=1)
    assert result("finer").to_pydict() == finer


def test_an_interpreter_that_keeps_failing_is_replaced(numbers):
    def poisoned(batch):
        assert os.environ.setdefault("FIRST_ATTEMPT_HERE", os.environ["NEAP_ATTEMPT"]) != "1"
        return {"id": [int(os.environ["NEAP_ATTEMPT"])]}

    neap.map(poisoned, numbers, "out", shards=1, workers=1)
    assert result()["id"].to_pylist() == [3]


def test_results_may_have_any_form_and_any_number_of_rows(numbers):
    def answer(batch):
        first = batch["id"][0].as_py()
        yield {"id": [], "note": np.array([])}
        yield {}
        yield {"id": [first], "note": [None]}
        yield pd.DataFrame({"id": [first + 1], "note": ["pandas"]}).set_index("id")
        yield pl.DataFrame({"id": [first + 2], "note": ["polars"], "late": [1.5]})
        yield pa.table({"id": pa.array([first + 3], pa.int16())})

    neap.map(answer, numbers, "out", shards=1, batch_size=600)
    assert result().to_pydict() == {
        "id": [0, 1, 2, 3, 600, 601, 602, 603],
        "note": [None, "pandas", "polars", None] * 2,
        "late": [None, None, 1.5, None] * 2,
    }


def test_shards_with_no_answer_widen_nothing(numbers):
    def few(batch):
        kept = [it for it in batch["id"].tolist() if it == 900]
        return {"id": np.array(kept), "vector": np.ones((len(kept), 3), np.float32)}

    neap.map(few, numbers, "out", shards=4, batch_format="numpy")
    assert result().to_pylist() == [{"id": 900, "vector": [1, 1, 1]}]
    assert result().schema.types == [pa.int64(), pa.list_(pa.float32(), 3)]


def test_a_class_is_built_once_in_a_slot_with_its_arguments_and_threads(numbers):
    class Counter:
        def __init__(self, start):
            self.calls = start

        def __call__(self, batch):
            self.calls += 1
            threads = [pa.cpu_count(), int(os.environ["OPENBLAS_NUM_THREADS"])]
            return {
                "id": [self.calls],
                "task": [int(os.environ["NEAP_INDEX"])],
                "threads": [threads],
            }

    neap.map(Counter, numbers, "out", shards=5, workers=(0, 1), args={"start": np.int64(10)})
    assert result()["id"].to_pylist() == [11, 12, 13, 14, 15]
    assert sorted(result()["task"].to_pylist()) == [0, 1, 2, 3, 4]
    assert result()["threads"].to_pylist() == [[1, 1]] * 5


def test_what_it_prints_or_reads_is_kept_from_the_data(numbers):
    def noisy(batch):
        print("from print", repr(sys.stdin.read()))
        os.write(1, b"\xff\xff\xff\xff from write\n")
        os.system("cat; echo from a child")
        return batch

    status = neap.map(noisy, numbers, "out", shards=2)
    assert result()["id"].to_pylist() == ALL
    log = neap.Job(status.job).logs(task=1)
    assert (
        log
        == "==> map, task 1, attempt 1 <==\nfrom print ''\n"
        + "\ufffd" * 4
        + " from write\nfrom a child\n"
    )


def test_an_exception_has_its_traceback_shard_and_attempt(numbers):
    def inner(batch):
        if 700 in batch["id"].to_pylist():
            raise ZeroDivisionError("row 700 is cursed")
        return batch

    error = failure(lambda batch: inner(batch), shards=3, retries=1, batch_size=10)
    assert (error.stage, error.task, error.attempt) == ("map", 2, 2)
    summary = str(error).splitlines()[0]
    assert f"rows 0 to 9 of shard 2 (from {os.getcwd()}/numbers/1.parquet to " in summary
    assert "raised ZeroDivisionError: row 700 is cursed (test_map.py, line" in summary
    assert 'raise ZeroDivisionError("row 700 is cursed")' in str(error)
    assert "in <lambda>" in error.log and "neap_runner" not in error.log


@pytest.mark.parametrize(
    ("crash", "words"),
    [
        (lambda: ctypes.string_at(0), "killed by signal 11"),
        (lambda: os._exit(3), "exited with status 3"),
        (lambda: sys.exit(0), "raised SystemExit"),
        (
            lambda: (os.fork() and os._exit(4)) or __import__("time").sleep(999),
            "exited with status 4",
        ),
    ],
)
def test_a_crash_fails_only_its_attempt(numbers, crash, words):
    def flaky(batch):
        if (os.environ["NEAP_INDEX"], os.environ["NEAP_ATTEMPT"]) == ("1", "1"):
            crash()
        return batch

    status = neap.map(flaky, numbers, "out", shards=3, workers=1)
    assert result()["id"].to_pylist() == ALL
    assert words in neap.Job(status.job).logs(task=1, attempt=1)


def test_a_stuck_function_meets_its_time_out(numbers):
    assert "time-out" in str(failure(lambda batch: __import__("time").sleep(999), timeout=1))


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda batch: None, "returned None"),
        (lambda batch: [1, 2], "returned a value of type list"),
        (lambda batch: {"a": 1}, "one int for column 'a'"),
        (lambda batch: {"a": [1], "b": [1, 2]}, "1 values for column 'a' and 2 for 'b'"),
        (lambda batch: {"a": [object()]}, "cannot hold the values of column 'a'"),
        (
            lambda batch: iter([{"a": [1]}, {"a": ["one"]}]),
            "is Int64 in one answer but Utf8 in a later one",
        ),
        (type("Mute", (), {}), "has no method __call__"),
    ],
)
def test_a_wrong_result_is_named(numbers, function, words):
    assert words in str(failure(function))


def test_a_column_that_the_format_cannot_hold_is_named():
    pq.write_table(pa.table({"word": ["a"]}), "words.parquet")
    assert "column 'word' has type string" in str(
        failure(lambda batch: batch, "words.parquet", batch_format="torch")
    )


@pytest.mark.parametrize(
    ("options", "kind", "words"),
    [
        ({"function": 5}, TypeError, "first argument must be a function"),
        ({"function": "missing.py:f"}, neap.Refused, "there is no file"),
        ({"function": "script.py"}, neap.Refused, "FILE.py:NAME"),
        ({"inputs": "nowhere"}, neap.Refused, "nowhere"),
        ({"inputs": []}, ValueError, "inputs is empty"),
        ({"out": None}, TypeError, "out must be text"),
        ({"workers": (3, 1)}, ValueError, r"workers.*write \(1, 3\)"),
        ({"batch_size": 0}, ValueError, "batch_size must be at least 1"),
        ({"batch_format": "csv"}, ValueError, "batch_format must be one of"),
        ({"timeout": "soon"}, ValueError, "timeout"),
        ({"retry": 1}, TypeError, "use `retries`"),
        ({"num_gpus": 1}, TypeError, "use `resources`"),
        (
            {"args": {"lock": __import__("threading").Lock()}},
            TypeError,
            "cannot be sent to workers",
        ),
    ],
)
def test_a_wrong_argument_is_named(numbers, options, kind, words):
    with pytest.raises(kind, match=words):
        neap.map(**{"function": lambda batch: batch, "inputs": numbers, "out": "out", **options})
    assert not os.path.exists("out")


RESUMABLE = """
    import dataclasses, functools, os, neap
    import helper
    WORDS = {"a", "b", "c", "d"}

    TOKEN = "not for workers"

    @functools.cache
    def factor(by):
        return by and factor(by - 1) + 1

    @dataclasses.dataclass
    class Scale:
        by: int = 2
        def __call__(self, batch):
            task = os.environ["NEAP_INDEX"]
            assert task != "2" or os.path.exists("mended"), "not mended"
            assert task not in {"x", "y", "z"} | WORDS
            open(f"ran-{task}", "a").write("x")
            return {"id": helper.scale(batch["id"], factor(self.by))}

    neap.map(Scale, "numbers", "out", shards=3, retries=0, workers=1, batch_format="numpy")
"""


def test_a_script_run_again_resumes_its_job_unless_the_code_has_changed(numbers):
    write("helper.py", "def scale(values, by):\n    import deep\n    return values * by * deep.ONE")
    write("deep/__init__.py", "ONE = 1")
    assert "not mended" in script(RESUMABLE, status=1).stderr
    [shipped] = Path(".neap").glob("**/files/*.tar")
    assert b"not mended" in shipped.read_bytes() and b"not for workers" not in shipped.read_bytes()
    write("deep/__init__.py", "ONE = 1.0")
    assert "overwrite=True" in script(RESUMABLE, status=1).stderr
    write("deep/__init__.py", "ONE = 1")
    assert "overwrite=True" in script(RESUMABLE.replace("= 2", "= 3"), status=1).stderr
    write("mended", "")
    assert "resumed" in script("\n    # A comment moves every line.\n" + RESUMABLE).stderr
    assert result()["id"].to_pylist() == [2 * it for it in ALL]
    assert [Path(f"ran-{task}").read_text() for task in range(3)] == ["x"] * 3


def test_a_fingerprint_follows_the_code_and_its_values_alone():
    def fingerprint(body, value=None, file="a.py"):
        scope = {"__name__": "__main__", "__file__": file, "np": np, "value": value}
        exec(compile(f"def f():\n {body}", file, "exec"), scope)
        return _pickling.pack(scope["f"], {}, tempfile.mkdtemp(dir="."))

    ones = fingerprint("return value", torch.ones(3))
    assert ones == fingerprint("return value", torch.ones(3), "./b.py")
    assert ones != fingerprint("return value", torch.zeros(3))
    before = fingerprint("return np.polynomial")
    assert np.polynomial and fingerprint("return np.polynomial") == before
    guarded = fingerprint("try:\n  a()\n  b()\n except E: pass")
    assert guarded != fingerprint("try:\n  a()\n except E: pass\n else: b()")


def test_a_function_from_a_notebook_s_cell_shows_its_lines(numbers):
    cell = "def broken(batch):\n    return batch.no_such_thing\n"
    done = script(
        f"""
        import linecache, neap
        linecache.cache["<cell-1>"] = (0, None, {cell!r}.splitlines(True), "<cell-1>")
        exec(compile({cell!r}, "<cell-1>", "exec"))
        neap.map(broken, "numbers", "out", retries=0)
    """,
        status=1,
    )
    assert "neap.JobFailed" in done.stderr and "|     return batch.no_such_thing" in done.stderr


STAGES = """
    import os, pathlib
    import sibling

    class Add:
        def __init__(self, amount):
            self.amount = amount * sibling.SIGN
        def __call__(self, batch):
            return {"id": batch["id"] + self.amount}

    def note(word):
        pathlib.Path(os.environ["NEAP_OUTPUT"], os.environ["NEAP_INDEX"] + ".txt").write_text(word)
"""


def test_the_command_and_job_files_call_a_file_s_function(numbers):
    write("code/stages.py", STAGES)
    write("code/sibling.py", "SIGN = -1")
    flags = ["--out", "out", "--python", "code/stages.py:Add", "--batch-format", "pandas", "--args"]
    run(NEAP, "map", numbers, *flags, '{"amount": 5}')
    assert result()["id"].to_pylist() == [it - 5 for it in ALL]

    write(
        "code/job.toml",
        """
        [[stage]]
        python = "stages.py:Add"
        args = { amount = -5 }
        batch_format = "numpy"
        input = "../out"
        output = "../back"
        [[stage]]
        python = "stages:note"
        args = { word = "hello" }
        count = 2
        output = "../notes"
    """,
    )
    assert neap.run("code/job.toml").outputs == [os.path.abspath(it) for it in ["back", "notes"]]
    assert result("back")["id"].to_pylist() == ALL
    assert Path("notes/1.txt").read_text() == "hello"


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("def mian(batch): pass", "f.py has no `main`; did you mean `mian`?"),
        ("def main(:", "SyntaxError"),
        ("import no_such_package", "add it to `requirements`"),
        ("main = 5", "is of type int"),
        ("async def main(batch): pass", "is async"),
        ("import neap\nneap.map(print, 'numbers', 'again')", '__name__ == "__main__"'),
    ],
)
def test_a_file_that_does_not_load_says_why(numbers, source, words):
    assert words in str(failure(write("f.py", source) + ":main"))


def test_a_cause_points_past_compiled_libraries_and_is_given_once(numbers):
    def misspelt(batch):
        return batch["nope"]

    message = str(failure(misspelt))
    assert message.splitlines()[0].endswith(", in misspelt)")
    assert message.count("the function raised") == 1


def test_a_failed_job_s_output_is_not_taken_for_whole(numbers):
    failure(lambda it: None if it["id"][0].as_py() else it, shards=2, workers=1)
    with pytest.warns(UserWarning, match="rows may be missing") as caught:
        neap.Loader("out")
    assert caught[0].filename == __file__
    assert "rows may be missing" in run(NEAP, "data", "info", "out").stderr
    with pytest.raises(neap.Refused, match="rows may be missing"):
        neap.map(lambda it: it, "out", "next")
    assert 0 < neap.map(lambda it: it, "out/*.parquet", "next").rows["written"] < ROWS


def test_a_value_that_would_not_be_published_is_not_dropped_in_silence():
    with pytest.raises(neap.JobFailed, match=r"save the value in the folder \$NEAP_OUTPUT"):
        neap.run(lambda: {"a": [1]}, count=1, out="out", retries=0)
    assert neap.run(lambda: 1, count=1).state == "succeeded"
    neap.run(lambda: Path(os.environ["NEAP_OUTPUT"], "a").write_text("x"), count=1, out="kept")
    assert Path("kept/a").read_text() == "x"


def test_a_setting_that_stays_behind_gets_a_warning(numbers):
    write("config.py", "RATE = 1\nSAME = 'a'\nCALLS = 0\nCALLS += 1\n")
    said = script("""
        import config, neap
        config.RATE = 5
        neap.map(lambda _: {"rate": [config.RATE]}, "numbers", "out", progress=False)
    """).stderr
    assert "script.py:4: UserWarning: config.RATE has another value" in said
    assert said.count("UserWarning") == 1
