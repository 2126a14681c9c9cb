"""The step of first_paddle.py on JAX."""

import jax
import numpy as np

rng = np.random.default_rng(0)
x, labels = rng.standard_normal((64, 784), "float32"), rng.integers(10, size=64)
layers = [
    (rng.standard_normal(shape, "float32") / 16, np.zeros(shape[1], "float32"))
    for shape in [(784, 128), (128, 10)]
]


def loss_of(layers: list, x: jax.Array, labels: jax.Array) -> jax.Array:
    (w1, b1), (w2, b2) = layers
    logits = jax.nn.relu(x @ w1 + b1) @ w2 + b2
    return -jax.nn.log_softmax(logits)[np.arange(64), labels].mean()


@jax.jit
def step(layers: list, x: jax.Array, labels: jax.Array) -> tuple[jax.Array, list]:
    loss, grads = jax.value_and_grad(loss_of)(layers, x, labels)
    return loss, jax.tree.map(lambda p, g: p - g, layers, grads)


loss, layers = step(layers, x, labels)
print(float(loss), *layers[1][1].tolist())
