"""The same rank on PyTorch, whose gradients live in their buckets."""

import os
import tempfile
from collections.abc import Callable

import torch.distributed as dist
from timing import time_cases
from torch.nn.parallel import DistributedDataParallel

from train import on_torch as train


def trainer(case: str) -> Callable[..., float]:
    build, loss_of, optimize = train.CASES[case]
    # The buckets take their layout from the weights, so those come first.
    model = DistributedDataParallel(
        train.seeded(build()), forward_sync_buffers=False, gradient_as_bucket_view=True
    )
    optimizer = optimize(list(model.parameters()))

    def step(*batch: object) -> float:
        loss = loss_of(model, *batch)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.item()

    return step


rank = int(os.environ["PADDLE_TRAINER_ID"])
store = os.path.join(tempfile.gettempdir(), f"proa-bench-{os.getppid()}")
dist.init_process_group("gloo", f"file://{store}", rank=rank, world_size=2)
time_cases(rank, train.to_tensor, dist.all_reduce, trainer)
dist.barrier()
dist.destroy_process_group()
