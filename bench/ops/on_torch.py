"""The same calls on PyTorch, with images and filters in channels-last order."""

import argparse
from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

import measure
from ops import common

TURNS = torch.tensor(common.rope_turns())


def rope(x: Tensor) -> Tensor:
    return torch.view_as_real(torch.view_as_complex(x.unflatten(3, (-1, 2))) * TURNS).flatten(3)


OPS = {
    "add": lambda x, y: x + y,
    "getitem": lambda x: x[1, 2:6],
    "setitem": common.set_part,
    "cast-bf16": lambda x: x.bfloat16(),
    "cast-f16": lambda x: x.half(),
    "cast-int64": lambda x: x.long(),
    "inner": lambda x, y: torch.inner(x, y),
    "outer": lambda x, y: torch.outer(x, y),
    "ifftshift": lambda x: torch.fft.ifftshift(x),
    "fft": lambda x: torch.fft.fft(x),
    "rope": lambda q, k: (rope(q), rope(k)),
    "gelu": lambda x: F.gelu(x),
    "softmax": lambda x: x.softmax(-1),
    "layer-norm": lambda x, scale, bias: F.layer_norm(x, (768,), scale, bias),
    "sum-first": lambda x: x.sum(0),
    "sum-last": lambda x: x.sum(-1),
    "transpose": lambda x: x.T.contiguous(),
    "concat": lambda *xs: torch.cat(xs, 1),
    "matmul": lambda x, y: x @ y,
    "matmul-bf16": lambda x, y: x.bfloat16() @ y.bfloat16(),
    "conv2d": lambda x, w: F.conv2d(x, w, padding=1),
    "max-pool": lambda x: F.max_pool2d(x, 3, 2, 1),
    "embedding": lambda ids, table: F.embedding(ids, table),
    "topk": lambda x: x.topk(50)[0],
    "cumsum": lambda x: x.cumsum(-1),
    "interpolate": lambda x: F.interpolate(x, (128, 128), mode="bilinear"),
}
CHANNELS_LAST = {"conv2d", "max-pool", "interpolate"}


def to_numpy(x: Tensor) -> np.ndarray:
    return (x.float() if x.dtype == torch.bfloat16 else x).numpy()


def run(
    op: Callable, arrays: list[np.ndarray], channels_last: bool, args: argparse.Namespace
) -> None:
    with torch.inference_mode():
        inputs = [torch.tensor(a) for a in arrays]
        if channels_last:
            inputs = [x.to(memory_format=torch.channels_last) if x.ndim == 4 else x for x in inputs]
        if args.mode == "compile":
            op = torch.compile(op, dynamic=False)
        common.time_op(op, inputs, to_numpy, args.seconds)


if __name__ == "__main__":
    args = measure.options()
    run(OPS[common.op_of(args.case)], common.INPUTS[args.case](), args.case in CHANNELS_LAST, args)
