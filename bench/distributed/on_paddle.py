"""One rank, as an ordinary Paddle program. Each has a whole batch of the `train` workload."""

from collections.abc import Callable

import paddle
import paddle.distributed as dist
from timing import time_cases

from train import on_paddle as train


def trainer(case: str) -> Callable[..., float]:
    build, loss_of, optimize = train.CASES[case]
    return train.trainer(lambda: paddle.DataParallel(build()), loss_of, optimize)


dist.init_parallel_env()
time_cases(dist.get_rank(), paddle.to_tensor, dist.all_reduce, trainer)
dist.barrier()
