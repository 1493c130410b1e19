import gc

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from support import ROWS, awkward

import neap
from neap import _formats

BIG = 2**62 + 1


@pytest.mark.parametrize("batch_format", ["numpy", "pandas", "polars"])
def test_a_column_has_one_dtype_whatever_its_nulls(batch_format):
    table = awkward()
    batches = list(neap.Loader(table, 2, batch_format=batch_format))
    for name in table.column_names:
        assert len({str(batch[name].dtype) for batch in batches}) == 1, name
    big = [it for batch in batches for it in pa.array(batch["big"]).to_pylist()]
    assert big == [BIG] * 3 + [None] * 3


def test_numpy_masks_numbers_and_has_its_own_null_for_the_rest():
    batch = list(neap.Loader(awkward(), 2, batch_format="numpy"))[1]
    assert batch["huge"].tolist() == [2**64 - 1, None]
    assert batch["flag"].tolist() == [True, None]
    assert batch["single"].tolist() == [1.5, None] and np.isnan(batch["single"].data[1])
    assert batch["pair"].tolist() == [[1, 2], [None, None]]
    assert batch["text"].tolist() == ["naïve ☃", None]
    assert batch["kind"].tolist() == ["cat", None]
    assert batch["moment"].astype(str).tolist() == ["2024-02-29T12:00:00.000000", "NaT"]
    assert batch["ragged"][0].tolist() == [BIG, None] and batch["ragged"][1] is None
    assert batch["record"].tolist() == [{"a": BIG}, None]


@pytest.mark.parametrize("shuffle_rows", [0, 6])
@pytest.mark.parametrize("batch_size", [1, 2, 3])
def test_the_native_conversion_agrees_with_the_plain_one(batch_size, shuffle_rows):
    table = awkward()
    for kind in [pa.date64(), pa.time64("us"), pa.timestamp("s"), pa.decimal64(9, 0)]:
        table = table.append_column(str(kind), pa.array([0] * 6, kind))
    table = table.append_column("half", pa.array(np.arange(6, dtype=np.float16)))
    table = table.append_column("view", table["text"].cast(pa.string_view()))
    native = neap.Loader(table, batch_size, shuffle_rows=shuffle_rows, batch_format="numpy")
    plain = neap.Loader(table, batch_size, shuffle_rows=shuffle_rows)
    for arrays, batch in zip(native, plain, strict=True):
        assert repr(arrays) == repr(_formats.convert(batch, "numpy"))


@pytest.mark.parametrize("batch_format", ["numpy", "torch"])
@pytest.mark.parametrize("shuffle_rows", [0, 10])
def test_fixed_size_lists_are_arrays_of_more_dimensions(batch_format, shuffle_rows):
    cubes = np.arange(60, dtype=np.float32).reshape(10, 2, 3)
    rows = pa.FixedSizeListArray.from_arrays(cubes.ravel(), 3)
    columns = {
        "flat": pa.FixedSizeListArray.from_arrays(cubes.ravel(), 6),
        "nested": pa.FixedSizeListArray.from_arrays(rows, 2),
        "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(cubes),
    }
    pq.write_table(pa.table({"id": range(10), **columns}), "cubes.parquet")
    for batch in neap.Loader(
        "cubes.parquet", 4, shuffle_rows=shuffle_rows, batch_format=batch_format
    ):
        expected = cubes[batch["id"].tolist()]
        assert batch["nested"].tolist() == batch["tensor"].tolist() == expected.tolist()
        assert batch["flat"].tolist() == expected.reshape(-1, 6).tolist()


def test_memory_is_handed_over_without_a_copy():
    table = pa.table({"id": np.arange(100)})
    address = table["id"].chunk(0).buffers()[1].address
    [batch] = neap.Loader(table, None)
    [arrays] = neap.Loader(table, None, batch_format="numpy")
    assert batch["id"].buffers()[1].address == arrays["id"].ctypes.data == address


@pytest.mark.parametrize("batch_format", ["numpy", "torch"])
@pytest.mark.parametrize("shuffle_rows", [0, 500])
def test_writing_is_refused_or_changes_no_other_batch(batch_format, shuffle_rows):
    shared = pa.array(np.arange(ROWS))
    table = pa.table({"id": shared, "twin": shared})
    kept = []
    for batch in neap.Loader(
        [table, table], 10, shuffle_rows=shuffle_rows, batch_format=batch_format
    ):
        if batch_format == "numpy" and not shuffle_rows:
            with pytest.raises(ValueError, match="read-only"):
                batch["id"][:] = -1
        else:
            batch["id"][:] = -1
        kept.append(batch["twin"])
    gc.collect()
    assert sorted(np.concatenate(kept).tolist()) == sorted([*range(ROWS)] * 2)
    assert shared.to_pylist() == list(range(ROWS))


def test_torch_names_the_column_that_it_cannot_hold():
    with pytest.raises(TypeError, match=r"column 'text' has type string.*columns"):
        neap.Loader(awkward(), batch_format="torch")
    with pytest.raises(ValueError, match="column 'big' has nulls"):
        list(neap.Loader(awkward(), columns=["big"], batch_format="torch"))
    [batch] = neap.Loader(awkward(), columns=["single", "pair"], batch_format="torch")
    assert batch["single"].dtype == torch.float32
    assert (
        batch["single"].isnan().tolist()
        == batch["pair"][:, 0].isnan().tolist()
        == [False] * 3 + [True] * 3
    )
