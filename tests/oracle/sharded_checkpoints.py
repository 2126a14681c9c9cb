"""Exchanges a sharded checkpoint between Paddle and proa, under any numbers of ranks.

    sharded_checkpoints.py write|read FOLDER [safetensors]

Run it under either, alone or through the launcher with 2 or 3 ranks. tests/distributed/from_paddle
is what Paddle 3.3.1 wrote on 2. Without a GPU, Paddle can read only alone.
"""

import sys

import numpy as np
import paddle
import paddle.distributed as dist

WHOLE = np.arange(72, dtype="float32").reshape(6, 12)


def state_of(rank, count, factor):
    def part(key, offset, shape, span=None):
        box = WHOLE[tuple(slice(at, at + size) for at, size in zip(offset, shape, strict=True))]
        tensor = paddle.to_tensor((box if span is None else box.ravel()[span]) * factor)
        return dist.ShardedWeight(key, tensor, shape, WHOLE.shape, offset, span is not None, span)

    rows, columns, elements = 6 // count, 12 // count, [0, *[17, 40][: count - 1], 72]
    half = (paddle.to_tensor(WHOLE) * factor).astype("bfloat16")
    return {
        "rows": part("rows", (rank * rows, 0), (rows, 12)),
        "columns": part("columns", (0, rank * columns), (6, columns)),
        "flat": part(
            "flat", (0, 0), (6, 12), slice(*elements[rank : rank + 2]) if count > 1 else None
        ),
        "half": dist.ShardedWeight("half", half, (6, 12), (6, 12), (0, 0)),
    }


def main(action, folder, safetensors=False):
    rank, count = dist.get_rank(), dist.get_world_size()
    if count > 1:
        dist.init_parallel_env()
    expected = state_of(rank, count, 1)
    if action == "write":
        dist.save_state_dict(expected, folder, safetensors=bool(safetensors))
        return
    loaded = state_of(rank, count, 0)
    dist.load_state_dict(loaded, folder, safetensors=bool(safetensors))
    for key, shard in loaded.items():
        np.testing.assert_equal(shard.local_tensor.numpy(), expected[key].local_tensor.numpy(), key)
    print(f"rank {rank} of {count} read {folder}")


if __name__ == "__main__":
    main(*sys.argv[1:])
