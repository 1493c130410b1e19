"""Fits a line with PyTorch. Stop it at any time, and it goes on from its last checkpoint.

python train.py
torchrun --nproc-per-node 2 train.py    # even from a checkpoint of one process
"""

import os
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
import torch.distributed as distributed

import neap

DATA, CHECKPOINT = Path("points.parquet"), Path("checkpoint.pt")
EPOCHS, STEPS_PER_CHECKPOINT = 3, 100


def make_points() -> None:
    x = np.random.default_rng(0).standard_normal((100_000, 4), dtype=np.float32)
    y = x @ np.array([1, -2, 3, 0], np.float32) + 0.5
    features = pa.FixedSizeListArray.from_arrays(x.ravel(), 4)
    pq.write_table(pa.table({"x": features, "y": y}), "points.draft", row_group_size=10_000)
    os.replace("points.draft", DATA)


def main() -> None:
    if "RANK" in os.environ:
        distributed.init_process_group("gloo")
    is_first = int(os.environ.get("RANK", 0)) == 0
    if is_first and not DATA.exists():
        make_points()
    torch.manual_seed(0)
    line = torch.nn.Linear(4, 1)
    model = (
        torch.nn.parallel.DistributedDataParallel(line) if distributed.is_initialized() else line
    )
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    loader = neap.Loader(DATA, batch_size=256, shuffle_rows=20_000, seed=7, batch_format="torch")

    parts = {"model": line, "optimizer": optimizer, "loader": loader}
    if CHECKPOINT.exists():
        for name, state in torch.load(CHECKPOINT).items():
            parts[name].load_state_dict(state)

    def save() -> None:
        # Every rank's loader has the same state after the same number of steps.
        if is_first:
            torch.save(
                {name: part.state_dict() for name, part in parts.items()}, "checkpoint.draft"
            )
            os.replace("checkpoint.draft", CHECKPOINT)

    while loader.epoch < EPOCHS:
        for step, batch in enumerate(loader, 1):
            loss = torch.nn.functional.mse_loss(model(batch["x"]).squeeze(1), batch["y"])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            if step % STEPS_PER_CHECKPOINT == 0:
                save()
        save()
    if is_first:
        print("weights:", line.weight.flatten().tolist(), "bias:", line.bias.item())
    if distributed.is_initialized():
        distributed.destroy_process_group()


if __name__ == "__main__":
    main()
