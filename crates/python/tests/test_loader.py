import copy
import json
import pickle
import random
from itertools import islice
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import FORMATS, NEAP, ROWS, ids, run, write

import neap

ALL = list(range(ROWS))
SHUFFLE = {"batch_size": 50, "shuffle_rows": 300, "seed": 7}


@pytest.mark.parametrize("batch_format", FORMATS)
def test_every_format_gets_the_same_rows_in_exact_batches(numbers, batch_format):
    loader = neap.Loader(numbers, batch_format=batch_format, **SHUFFLE)
    batches = list(loader)
    assert [len(batch["id"]) for batch in batches] == [50] * 20 + [3]
    assert len(loader) == 21
    assert ids(batches) == ids(neap.Loader(numbers, **SHUFFLE)) != ALL
    assert sorted(ids(batches)) == ALL


def test_a_finished_pass_moves_the_epoch_on_and_an_unfinished_one_does_not(numbers):
    loader = neap.Loader(numbers, **SHUFFLE)
    peeked = ids(islice(loader, 2))
    first, second = ids(loader), ids(loader)
    assert first[:100] == peeked and first != second and sorted(first) == sorted(second) == ALL
    assert loader.epoch == 2
    loader.set_epoch(1)
    assert ids(loader) == second
    assert (loader.stats()["rows"], loader.stats()["batches"]) == (2 * ROWS + 100 + ROWS, 65)


@pytest.mark.parametrize("seed", range(12))
def test_a_state_resumes_exactly(numbers, seed):
    rng = random.Random(seed)
    source = rng.choice([numbers, pq.read_table(numbers).to_batches(37)])
    options = {"batch_size": rng.randint(1, 99), "shuffle_rows": rng.choice([0, 250]), "seed": seed}
    loader = neap.Loader(source, **options)
    loader.set_epoch(3)
    batches = iter(loader)
    ids(islice(batches, rng.randint(0, 10)))
    state = json.loads(json.dumps(loader.state_dict()))
    resumed = neap.Loader(source, **options)
    resumed.load_state_dict(state)
    resumed.set_epoch(3)
    assert resumed.state_dict() == state
    assert ids(resumed) == ids(batches)
    assert ids(resumed) == ids(loader)


def test_a_state_goes_on_under_another_world_size_and_in_the_command(numbers):
    loader = neap.Loader(numbers, **SHUFFLE)
    seen = ids(islice(loader, 5))
    ranks = [neap.Loader(numbers, rank=rank, world_size=3, **SHUFFLE) for rank in range(3)]
    for rank in ranks:
        rank.load_state_dict(loader.state_dict())
    assert sorted(seen + [it for rank in ranks for it in ids(rank)]) == ALL

    write("state.json", json.dumps(loader.state_dict()))
    flags = "--batch-size 50 --shuffle-rows 300 --seed 7 --format jsonl --resume state.json"
    rest = run(NEAP, "data", "cat", numbers, *flags.split()).stdout.splitlines()
    assert seen + [json.loads(line)["id"] for line in rest] == ids(loader)


def test_a_state_that_does_not_fit_is_refused_and_changes_nothing(numbers):
    loader = neap.Loader(numbers, **SHUFFLE)
    before = loader.state_dict()
    with pytest.raises(ValueError, match="batch size 10"):
        loader.load_state_dict(neap.Loader(numbers, 10).state_dict())
    with pytest.raises(ValueError, match="not a loader's state"):
        loader.load_state_dict({})
    with pytest.raises(TypeError, match="state_dict"):
        loader.load_state_dict("state")
    assert loader.state_dict() == before


def test_an_outdated_iterator_says_so(numbers):
    loader = neap.Loader(numbers)
    old, _ = iter(loader), iter(loader)
    with pytest.raises(RuntimeError, match="out of date"):
        next(old)


@pytest.mark.parametrize(
    ("even", "rows"), [("pad", [251] * 4), ("drop", [250] * 4), (None, [251, 251, 251, 250])]
)
def test_ranks_are_evened_out_on_request(numbers, even, rows):
    ranks = [neap.Loader(numbers, rank=it, world_size=4, even=even) for it in range(4)]
    assert [len(ids(rank)) for rank in ranks] == rows


def test_the_other_options(numbers):
    loader = neap.Loader(
        Path(numbers).glob("*.parquet"),
        100,
        columns=["half"],
        drop_last=True,
        memory="64MiB",
        threads=1,
    )
    assert (loader.schema.names, len(loader), len(list(loader))) == (["half"], 10, 10)
    assert ids(neap.Loader(numbers, None, schema_from=f"{numbers}/0.parquet")) == ALL
    write("a.csv", "7;8\n9;10\n")
    loader = neap.Loader("a.csv", text={"delimiter": ";", "header": False})
    assert [column.to_pylist() for column in next(iter(loader))] == [[7, 9], [8, 10]]


def test_it_is_an_arrow_stream(numbers):
    loader = neap.Loader(numbers, batch_format="numpy")
    assert pa.table(loader).equals(pq.read_table(numbers))
    assert pl.DataFrame(loader)["id"].to_list() == ALL


def test_copies_are_independent(numbers):
    loader = neap.Loader(numbers, **SHUFFLE)
    loader.set_epoch(4)
    copies = [pickle.loads(pickle.dumps(loader)), copy.deepcopy(loader)]
    assert ids(copies[0]) == ids(copies[1]) == ids(loader)


def test_any_iterable_of_batches_or_tables_is_a_source(numbers):
    table = pq.read_table(numbers)
    mixed = [
        table.slice(0, 0),
        table.slice(0, 10),
        pl.from_arrow(table.slice(10, 5)),
        *table.slice(15).to_batches(7),
    ]
    for source in [table, mixed, iter(mixed), table.to_reader(), neap.Loader(numbers, 9)]:
        batches = list(neap.Loader(source, 100, columns=["id"]))
        assert ids(batches) == ALL and [it.shape for it in batches] == [(100, 1)] * 10 + [(3, 1)]
    assert list(neap.Loader(iter([]))) == []


def test_a_source_that_drains_a_queue_loses_nothing_to_the_look_at_its_schema():
    class Drain:
        def __iter__(self):
            while queue:
                yield queue.pop(0)

    queue = [pa.record_batch({"id": [it]}) for it in range(5)]
    assert ids(neap.Loader(Drain())) == [0, 1, 2, 3, 4]


def test_a_loop_that_counts_to_the_length_finishes_its_pass(numbers):
    loader = neap.Loader(numbers, **SHUFFLE)
    assert ids(islice(loader, len(loader))) != ids(islice(loader, len(loader)))


def test_an_iterator_has_one_pass_and_keeps_its_own_exception():
    def blocks():
        yield pa.record_batch({"id": [1, 2]})
        raise KeyError("the source broke")

    loader = neap.Loader(blocks(), 2)
    batches = iter(loader)
    assert ids([next(batches)]) == [1, 2]
    with pytest.raises(KeyError, match="the source broke"):
        next(batches)
    with pytest.raises(RuntimeError, match="has been read"):
        list(loader)


def test_a_failed_read_is_an_error_every_time_and_never_the_end(numbers):
    loader = neap.Loader(numbers, 400, threads=1)
    Path(f"{numbers}/0.parquet").write_bytes(b"spoilt")
    batches = iter(loader)
    for _ in range(2):
        with pytest.raises((OSError, ValueError), match=r"0\.parquet"):
            next(batches)
    assert loader.epoch == 0


@pytest.mark.parametrize(
    ("options", "kind", "words"),
    [
        ({"batch_size": 0}, ValueError, "batch_size must be at least 1"),
        ({"batch_size": 2.5}, TypeError, "batch_size must be a whole number"),
        ({"batch_size": 2**70}, ValueError, "batch_size must be less"),
        ({"shuffle_rows": True}, TypeError, "shuffle_rows"),
        ({"shuffle_rows": 2**40}, ValueError, "at most"),
        ({"seed": -1}, ValueError, "seed"),
        ({"batch_format": "arrow"}, ValueError, "'pyarrow', 'numpy'"),
        ({"columns": ["hafl"]}, ValueError, "hafl"),
        ({"columns": []}, ValueError, "columns is empty"),
        ({"rank": 1}, ValueError, "both rank and world_size"),
        ({"rank": 2, "world_size": 2}, ValueError, "no rank 2"),
        ({"even": "yes"}, ValueError, "even must be one of"),
        ({"memory": "much"}, ValueError, "512MiB"),
        ({"text": {"delimeter": ";"}}, ValueError, "delimeter"),
        ({"inputs": "nowhere"}, FileNotFoundError, "nowhere"),
        ({"inputs": []}, ValueError, "inputs is empty"),
        ({"inputs": 5}, TypeError, "inputs must be paths"),
        ({"inputs": "a\0b"}, ValueError, "NUL"),
        ({"inputs": [{"id": 1}]}, TypeError, "item 0 of inputs"),
    ],
)
def test_a_wrong_argument_is_named(numbers, options, kind, words):
    with pytest.raises(kind, match=words):
        neap.Loader(**{"inputs": numbers, **options})
