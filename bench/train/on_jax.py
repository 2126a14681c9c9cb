"""The same steps on JAX, each one jitted whole, with its state donated."""

import functools
import os
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

import measure
from train import common

# A model asks for its parameters in order. `take(outputs, inputs, ...)` is a weight, stored as
# (..., inputs, outputs) unless it is an embedding `table`; `take(size, fill=n)` is a bias or scale.
Take = Callable[..., Array]


def linear(take: Take, x: Array, outputs: int) -> Array:
    return x @ take(outputs, x.shape[-1]) + take(outputs, fill=0)


def norm(take: Take, x: Array, axes: tuple[int, ...]) -> Array:
    """Keeps no running statistics, which cost next to nothing."""
    centred = x - x.mean(axes, keepdims=True)
    scaled = centred * lax.rsqrt((centred**2).mean(axes, keepdims=True) + 1e-5)
    return scaled * take(x.shape[-1], fill=1) + take(x.shape[-1], fill=0)


def cross_entropy(logits: Array, labels: Array) -> Array:
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[:, None], 1).mean()


def mlp(take: Take, x: Array, labels: Array) -> Array:
    for width in (256, 128):
        x = jax.nn.relu(linear(take, x, width))
    return cross_entropy(linear(take, x, 10), labels)


def cnn(take: Take, x: Array, labels: Array) -> Array:
    x = x.transpose(0, 2, 3, 1)
    for width in (32, 64):
        x = lax.conv_general_dilated(
            x,
            take(width, x.shape[-1], 3, 3),
            (1, 1),
            "SAME",
            dimension_numbers=("NHWC", "HWIO", "NHWC"),
        )
        x = jax.nn.relu(norm(take, x, (0, 1, 2)))
        # A reshape and a max differentiate faster than reduce_window does.
        x = x.reshape(len(x), x.shape[1] // 2, 2, -1, 2, width).max((2, 4))
    x = jax.nn.relu(linear(take, x.transpose(0, 3, 1, 2).reshape(len(x), -1), 128))
    return cross_entropy(linear(take, x, 10), labels)


def lstm_layer(take: Take, x: Array) -> Array:
    inputs = linear(take, x, 4 * 256)
    recurrent, bias = take(4 * 256, 256), take(4 * 256, fill=0)

    def cell(state: tuple[Array, Array], gates: Array) -> tuple[tuple[Array, Array], Array]:
        h, c = state
        i, f, g, o = jnp.split(gates + h @ recurrent, 4, 1)
        c = jax.nn.sigmoid(f) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
        h = jax.nn.sigmoid(o) * jnp.tanh(c)
        return (h, c), h

    return lax.scan(cell, (jnp.zeros((x.shape[1], 256)),) * 2, inputs + bias)[1]


def lstm(take: Take, ids: Array, labels: Array) -> Array:
    x = take(common.LSTM_WORDS, 128, table=True)[ids.T]
    return cross_entropy(linear(take, lstm_layer(take, lstm_layer(take, x)).mean(0), 10), labels)


def transformer(take: Take, ids: Array, labels: Array) -> Array:
    x = take(common.TRANSFORMER_WORDS, 256, table=True)[ids] + take(64, 256, table=True)
    x = x.reshape(-1, 256)
    for _ in range(4):
        q, k, v = (linear(take, x, 256).reshape(*ids.shape, 4, 64).swapaxes(1, 2) for _ in "qkv")
        mixed = (jax.nn.softmax(q @ k.mT / 8) @ v).swapaxes(1, 2).reshape(x.shape)
        x = norm(take, x + linear(take, mixed, 256), (1,))
        hidden = jax.nn.gelu(linear(take, x, 1024), approximate=False)
        x = norm(take, x + linear(take, hidden, 256), (1,))
    return cross_entropy(linear(take, x, common.TRANSFORMER_WORDS), labels)


def pinn(take: Take, x: Array, y: Array, source: Array) -> Array:
    def total(x: Array, y: Array) -> Array:
        u = jnp.concatenate([x, y], 1)
        for _ in range(4):
            u = jnp.tanh(linear(take, u, 64))
        return linear(take, u, 1).sum()

    pull = jax.vjp(jax.grad(total, (0, 1)), x, y)[1]
    one, zero = jnp.ones_like(x), jnp.zeros_like(x)
    return ((pull((one, zero))[0] + pull((zero, one))[1] - source) ** 2).mean()


def first_parameters(model: Callable[..., Array], batch: tuple[Array, ...]) -> list[np.ndarray]:
    drawn = []

    def take(*shape: int, fill: int | None = None, table: bool = False) -> Array:
        if fill is not None:
            drawn.append(np.full(shape, fill, "float32"))
        elif table:
            drawn.append(common.weight(*shape))
        else:
            drawn.append(np.moveaxis(common.weight(*shape), (0, 1), (-1, -2)))
        return jnp.asarray(drawn[-1])

    jax.eval_shape(functools.partial(model, take), *batch)
    return drawn


def trainer(
    model: Callable[..., Array], decay: float = 0.0, clip: float = 0.0
) -> Callable[..., float]:
    def loss_of(parameters: list[Array], batch: tuple[Array, ...]) -> Array:
        rest = iter(parameters)
        return model(lambda *_, **__: next(rest), *batch)

    @functools.partial(jax.jit, donate_argnums=0)
    def adamw(state: tuple, batch: tuple[Array, ...]) -> tuple[tuple, Array]:
        t, parameters, means, squares = state
        loss, grads = jax.value_and_grad(loss_of)(parameters, batch)
        if clip:
            length = jnp.sqrt(sum((g * g).sum() for g in grads))
            grads = [g * (clip / jnp.maximum(length, clip)) for g in grads]
        means = [0.9 * m + 0.1 * g for m, g in zip(means, grads, strict=False)]
        squares = [0.999 * v + 0.001 * g * g for v, g in zip(squares, grads, strict=False)]
        rate, unbias = 1e-3 / (1 - 0.9**t), 1 / (1 - 0.999**t)
        parameters = [
            p * (1 - 1e-3 * decay) - rate * m / (jnp.sqrt(v * unbias) + 1e-8)
            for p, m, v in zip(parameters, means, squares, strict=False)
        ]
        return (t + 1, parameters, means, squares), loss

    state = None

    def step(*batch: Array) -> float:
        nonlocal state
        if state is None:
            first = first_parameters(model, batch)
            zeros = [np.zeros_like(p) for p in first]
            state = jax.tree.map(jnp.array, (np.float32(1), first, zeros, zeros))
        state, loss = adamw(state, batch)
        return float(loss)

    return step


CASES = {
    "mlp": (mlp,),
    "cnn": (cnn,),
    "lstm": (lstm,),
    "transformer": (transformer, 0.01, 1.0),
    "pinn": (pinn,),
}

if __name__ == "__main__":
    args = measure.options()
    # XLA has no thread option: it starts one for each core that it may use.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: args.threads])
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    common.time_steps(
        trainer(*CASES[args.case]), common.BATCH[args.case], jnp.asarray, args.seconds
    )
