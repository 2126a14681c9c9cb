"""Single eager Paddle calls."""

from collections.abc import Callable

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import Tensor
from paddle.incubate.nn.functional import fused_rotary_position_embedding

import measure
from ops import common


def rope(q: Tensor, k: Tensor) -> tuple[Tensor, Tensor]:
    return fused_rotary_position_embedding(q, k, rotary_emb_base=common.ROPE_BASE)[:2]


def available_rope() -> Callable:
    """Real Paddle has no CPU kernel for the fused op, so there it multiplies complex pairs."""
    try:
        rope(paddle.ones([1, 1, 1, 2]), paddle.ones([1, 1, 1, 2]))
        return rope
    except RuntimeError as error:
        if "`fused_rotary_position_embedding` is not registered" not in str(error):
            raise
    turns = paddle.to_tensor(common.rope_turns())
    return lambda *xs: [
        paddle.as_real(paddle.as_complex(x.unflatten(3, [-1, 2])) * turns).flatten(3) for x in xs
    ]


OPS = {
    "add": lambda x, y: x + y,
    "getitem": lambda x: x[1, 2:6],
    "setitem": common.set_part,
    "cast-bf16": lambda x: x.astype(paddle.bfloat16),
    "cast-f16": lambda x: x.astype(paddle.float16),
    "cast-int64": lambda x: x.astype(paddle.int64),
    "inner": lambda x, y: paddle.inner(x, y),
    "outer": lambda x, y: paddle.outer(x, y),
    "ifftshift": lambda x: paddle.fft.ifftshift(x),
    "fft": lambda x: paddle.fft.fft(x),
    "gelu": lambda x: F.gelu(x),
    "softmax": lambda x: F.softmax(x),
    "layer-norm": lambda x, scale, bias: F.layer_norm(x, 768, scale, bias),
    "sum-first": lambda x: x.sum(0),
    "sum-last": lambda x: x.sum(-1),
    "transpose": lambda x: x.transpose([1, 0]).contiguous(),
    "concat": lambda *xs: paddle.concat(xs, 1),
    "matmul": lambda x, y: x @ y,
    "matmul-bf16": lambda x, y: x.astype(paddle.bfloat16) @ y.astype(paddle.bfloat16),
    "conv2d": lambda x, w: F.conv2d(x, w, padding=1),
    "max-pool": lambda x: F.max_pool2d(x, 3, 2, 1),
    "embedding": lambda ids, table: F.embedding(ids, table),
    "topk": lambda x: paddle.topk(x, 50)[0],
    "cumsum": lambda x: x.cumsum(-1),
    "interpolate": lambda x: F.interpolate(x, size=[128, 128], mode="bilinear"),
}


def to_numpy(x: Tensor) -> np.ndarray:
    return (x.astype("float32") if x.dtype == paddle.bfloat16 else x).numpy()


if __name__ == "__main__":
    args = measure.options()
    op = available_rope() if args.case == "rope" else OPS[common.op_of(args.case)]
    inputs = [paddle.to_tensor(a) for a in common.INPUTS[args.case]()]
    common.time_op(op, inputs, to_numpy, args.seconds)
