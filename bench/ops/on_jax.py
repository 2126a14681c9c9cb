"""The same calls on JAX, each jitted and waited for, with images in channels-last order."""

import os

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

import measure
from ops import common


def rope(x: Array) -> Array:
    turns, even, odd = common.rope_turns(), x[..., ::2], x[..., 1::2]
    pairs = [even * turns.real - odd * turns.imag, odd * turns.real + even * turns.imag]
    return jnp.stack(pairs, -1).reshape(x.shape)


OPS = {
    "add": jnp.add,
    "cast-bf16": lambda x: x.astype(jnp.bfloat16),
    "cast-f16": lambda x: x.astype(jnp.float16),
    "inner": jnp.inner,
    "outer": jnp.outer,
    "ifftshift": jnp.fft.ifftshift,
    "fft": jnp.fft.fft,
    "rope": lambda q, k: (rope(q), rope(k)),
    "gelu": lambda x: jax.nn.gelu(x, approximate=False),
    "softmax": jax.nn.softmax,
    "layer-norm": lambda x, scale, bias: jax.nn.standardize(x) * scale + bias,
    "sum-first": lambda x: x.sum(0),
    "sum-last": lambda x: x.sum(-1),
    "transpose": jnp.transpose,
    "concat": lambda *xs: jnp.concatenate(xs, 1),
    "matmul": jnp.matmul,
    "conv2d": lambda x, w: lax.conv_general_dilated(
        x, w, (1, 1), "SAME", dimension_numbers=("NHWC", "OHWI", "NHWC")
    ),
    "max-pool": lambda x: lax.reduce_window(
        x, -jnp.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), [(0, 0), (1, 1), (1, 1), (0, 0)]
    ),
    "embedding": lambda ids, table: table[ids],
    "topk": lambda x: lax.top_k(x, 50)[0],
    "cumsum": lambda x: x.cumsum(-1),
}
CHANNELS_LAST = {"conv2d", "max-pool"}

if __name__ == "__main__":
    args = measure.options()
    # XLA has no thread option: it starts one for each core that it may use.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: args.threads])
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    op, moved = jax.jit(OPS[common.op_of(args.case)]), args.case in CHANNELS_LAST
    inputs = [jnp.array(np.moveaxis(a, 1, -1) if moved else a) for a in common.INPUTS[args.case]()]
    common.time_op(
        lambda *xs: jax.block_until_ready(op(*xs)),
        inputs,
        lambda x: np.moveaxis(np.asarray(x), -1, 1) if moved else x,
        args.seconds,
    )
