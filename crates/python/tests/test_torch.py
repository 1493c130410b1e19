import json
import sys
from itertools import islice
from pathlib import Path

import pyarrow.parquet as pq
import pytest
import torch
from support import ROWS, ids, script, write
from torch.utils.data import DataLoader, IterableDataset
from torchdata.stateful_dataloader import StatefulDataLoader

import neap

ALL = list(range(ROWS))
pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:.*set_vital")


def loader_of(source="numbers", **options):
    return neap.Loader(source, 50, shuffle_rows=200, seed=7, batch_format="torch", **options)


def test_it_is_an_iterable_dataset_whichever_is_imported_first(numbers):
    assert isinstance(loader_of(), IterableDataset)
    script("""
        import neap
        loader = neap.Loader("numbers", batch_format="numpy")
        from torch.utils.data import DataLoader
        batches = DataLoader(loader, batch_size=None, num_workers=2)
        assert sum(len(it["id"]) for it in batches) == 1003
    """)


@pytest.mark.parametrize(
    ("workers", "persistent", "method"),
    [
        (0, False, None),
        (1, False, "fork"),
        (3, False, "fork"),
        (3, True, "fork"),
        (2, True, "spawn"),
    ],
)
def test_workers_give_each_row_once_in_a_new_order_every_epoch(
    numbers, workers, persistent, method
):
    loader = loader_of()
    next(iter(loader))
    batches = DataLoader(
        loader,
        batch_size=None,
        num_workers=workers,
        persistent_workers=persistent,
        multiprocessing_context=method,
    )
    epochs = []
    for _ in range(3):
        # The workers' seeds are then the same every time.
        torch.manual_seed(0)
        epochs.append(list(batches))
    assert all(sorted(ids(it)) == ALL and len(it) == len(batches) == 21 for it in epochs)
    assert len({tuple(ids(it)) for it in epochs}) == 3 == loader.epoch
    loader.set_epoch(1)
    assert ids(batches) == ids(epochs[1])


def test_workers_share_an_iterable(numbers):
    blocks = pq.read_table(numbers).to_batches(33)
    alone, shared = loader_of(blocks), DataLoader(loader_of(blocks), batch_size=None, num_workers=2)
    for _ in range(2):
        assert ids(shared) == ids(alone)


class Wrapper(IterableDataset):
    def __init__(self, make):
        self.make = make

    def __iter__(self):
        return iter(self.make(torch.utils.data.get_worker_info()))


def test_rows_are_never_split_twice(numbers):
    def read(dataset):
        return sorted(ids(DataLoader(dataset, batch_size=None, num_workers=2)))

    def own_half(worker):
        return [
            pq.read_table(numbers).slice(500 * worker.id, 500 + 3 * worker.id)
            if worker
            else pq.read_table(numbers)
        ]

    assert read(loader_of(neap.Loader(numbers))) == read(Wrapper(lambda _: loader_of())) == ALL
    assert (
        read(Wrapper(lambda it: loader_of(rank=it.id, world_size=2, split_by_worker=False))) == ALL
    )
    assert read(loader_of(Wrapper(own_half), split_by_worker=False)) == ALL
    for doubtful in [
        Wrapper(lambda it: loader_of(rank=it.id, world_size=2)),
        loader_of(Wrapper(own_half)),
    ]:
        with pytest.raises(ValueError, match="pass split_by_worker"):
            read(doubtful)


def test_the_state_behind_workers_is_refused_until_it_is_known_again(numbers):
    loader = loader_of()
    next(iter(DataLoader(loader, batch_size=None, num_workers=2)))
    with pytest.raises(RuntimeError, match="StatefulDataLoader"):
        loader.state_dict()
    loader.set_epoch(1)
    assert loader.state_dict()["epoch"] == 1


def test_workers_go_on_from_a_state_saved_without_them(numbers):
    first, second = loader_of(), loader_of()
    seen = ids(islice(first, 7))
    second.load_state_dict(first.state_dict())
    batches = DataLoader(second, batch_size=None, num_workers=2)
    assert sorted(seen + ids(batches)) == sorted(ids(batches)) == ALL


@pytest.mark.parametrize(("workers", "persistent"), [(0, False), (2, False), (2, True)])
@pytest.mark.parametrize("steps", [0, 5, 20, 21, 22])
@pytest.mark.parametrize("is_iterable", [False, True])
def test_a_stateful_data_loader_resumes_exactly(numbers, workers, persistent, steps, is_iterable):
    def make():
        loader = loader_of(pq.read_table(numbers) if is_iterable else numbers)
        return StatefulDataLoader(
            loader, batch_size=None, num_workers=workers, persistent_workers=persistent
        )

    reference = make()
    epochs = [ids(reference) for _ in range(3)]
    stopped = make()
    assert ids(stopped) == epochs[0]
    seen = ids(islice(iter(stopped), steps))
    resumed = make()
    resumed.load_state_dict(stopped.state_dict())
    while len(seen) < 2 * ROWS:
        seen += ids(resumed)
    assert seen == epochs[1] + epochs[2]


def test_two_ranks_on_gloo_take_as_many_steps(numbers, background):
    write(
        "rank.py",
        """
        import json, os, sys, neap, torch
        import torch.distributed as distributed
        rank = int(sys.argv[1])
        # 1,003 rows would give only one rank a second batch.
        loader = neap.Loader("numbers", 501, shuffle_rows=100, batch_format="torch")
        meeting = f"file://{os.getcwd()}/meeting"
        distributed.init_process_group("gloo", meeting, rank=rank, world_size=2)
        passes = []
        workers = torch.utils.data.DataLoader(loader, batch_size=None, num_workers=2)
        for batches in [loader, workers]:
            passes.append([])
            for batch in batches:
                distributed.all_reduce(torch.ones(1))
                passes[-1].append(batch["id"].tolist())
            assert len(passes[-1]) == len(batches)
        distributed.destroy_process_group()
        with open(f"{rank}.json", "w") as file:
            json.dump(passes, file)
    """,
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GLOO_SOCKET_IFNAME", "lo")
        ranks = [background(sys.executable, "rank.py", str(rank)) for rank in range(2)]
    assert [rank.wait(200) for rank in ranks] == [0, 0]
    for first, second in zip(
        *(json.loads(Path(f"{rank}.json").read_text()) for rank in range(2)), strict=True
    ):
        assert sorted(map(len, first)) == sorted(map(len, second)) == [1, 501]
        assert sorted({it for batch in first + second for it in batch}) == ALL
