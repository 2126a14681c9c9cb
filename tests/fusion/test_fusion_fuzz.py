"""Random programs give the same bits, gradients and errors in a window as one op at a time.

PROA_FUZZ_SEED is the first program's seed, and PROA_FUZZ_COUNT the number of programs.
"""

import os
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import proa as paddle
import proa.nn.functional as F

FIRST = int(os.environ.get("PROA_FUZZ_SEED", 0))
COUNT = int(os.environ.get("PROA_FUZZ_COUNT", 25))

UNARY = [
    *(F.relu, F.gelu, F.hardswish, F.sigmoid, F.silu, F.softplus, paddle.tanh, paddle.sin),
    *(paddle.abs, paddle.square, paddle.floor, paddle.clone, paddle.zeros_like),
    lambda x: x * 0.3 + 1,
    lambda x: x.clip(-0.5, 0.7),
    lambda x: F.dropout(x, 0.25),
    lambda x: (x > 0).astype(x.dtype) * x,
]
BINARY = [
    *(paddle.add, paddle.subtract, paddle.multiply, paddle.maximum),
    lambda x, y: x / (y * y + 1),
    lambda x, y: paddle.where(x > y, x, y * 2),
]
SUMS = [
    *(paddle.cumsum, F.softmax, F.log_softmax),
    lambda x, axis: x.sum(axis, keepdim=True),
    lambda x, axis: x.mean(axis),
    lambda x, axis: x.max(axis, keepdim=True),
    lambda x, axis: x.logsumexp(axis, keepdim=True),
    lambda x, axis: F.normalize(x, axis=axis),
    lambda x, axis: paddle.concat([x, x], axis),
    lambda x, axis: x.sort(axis),
    lambda x, axis: F.layer_norm(x, x.shape[axis:]),
    lambda x, axis: x.mean() * x,
]


class Program:
    """Its steps follow from the seed. `seen` collects all that it reads."""

    def __init__(self, seed, batch):
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.seen, self.leaves = [], []
        self.dtype = self.random.choice(["float32"] * 5 + ["float64", "float16", "bfloat16"])
        sizes = [self.random.choice([1, 3, 8, 17, 32]) for _ in range(self.random.randint(1, 3))]
        self.values = [self.leaf(batch, *sizes) for _ in range(2)]

    def leaf(self, *shape):
        x = paddle.to_tensor(self.numbers.standard_normal(shape)).astype(self.dtype)
        x.stop_gradient, x.persistable = self.random.random() < 0.2, bool(self.leaves[1:])
        self.leaves.append(x)
        return x

    def pick(self):
        return self.values[-1] if self.random.random() < 0.7 else self.random.choice(self.values)

    def partner(self, x):
        alike = [y for y in self.values if y.shape == x.shape and y.dtype == x.dtype]
        if self.random.random() < 0.7:
            return self.random.choice(alike)
        return self.leaf(*(self.random.choice([1, size]) for size in x.shape)).astype(x.dtype)

    def see(self, x):
        if x is not None:
            array = x.astype("float64").numpy() if x.dtype == paddle.bfloat16 else x.numpy()
            # Which of two NaNs an instruction passes on depends on its registers.
            x = x.shape, x.strides, np.where(np.isnan(array), np.nan, array).tobytes()
        self.seen.append(x)

    def unary(self, x):
        return self.random.choice(UNARY)(x)

    def binary(self, x):
        return self.random.choice(BINARY)(*self.random.sample([x, self.partner(x)], 2))

    def cast(self, x):
        return x.astype(self.random.choice(["float16", "float64", "int32"])).astype(self.dtype)

    def summed(self, x):
        return self.random.choice(SUMS)(x, self.random.randrange(x.ndim))

    def linear(self, x):
        width = self.random.choice([1, 5, 48, 600 if x.size < 3000 else 16])
        return F.linear(x, self.leaf(x.shape[-1], width), self.leaf(width))

    def attention(self, x):
        # The gradient for many keys has another form.
        keys = self.leaf(*x.shape[:-3], 260, *x.shape[-2:]) if self.random.random() < 0.4 else x
        chance = self.random.choice([0.0, 0.2])
        return F.scaled_dot_product_attention(
            x, self.partner(keys) if keys is x else keys, keys, None, chance, x.shape[1] > 8
        )

    def grow(self, x):
        """Adds to a cache, some of whose older states stay, and are added to again."""
        axis = self.random.randrange(max(x.ndim - 1, 1))
        cache = x.tile([1] * (x.ndim - 1) + [32 // x.shape[-1] + 1])
        for _ in range(self.random.randint(2, 5)):
            new = self.unary(cache[(slice(None),) * axis + (slice(1),)])
            longer = paddle.concat([cache, new], axis)
            if self.random.random() < 0.3:
                self.values.append(longer)
            else:
                cache = longer
        return cache

    def repeat(self, x):
        axis, times = self.random.randrange(x.ndim), self.random.choice([2, 3])
        if self.random.random() < 0.5:
            return x.repeat_interleave(times, axis)
        return x.tile([times if each == axis else 1 for each in range(x.ndim)])

    def grouped_heads(self, x):
        x = x.reshape([1, -1, *x.shape[-2:]]) if x.ndim > 2 else x[None, :, None]
        keys = self.unary(self.leaf(1, x.shape[1], x.shape[-1], 40)).repeat_interleave(2, 1)
        weights = F.softmax(paddle.matmul(paddle.concat([x, -x], 1), keys) * 0.5 + self.leaf(40))
        return paddle.matmul(weights, keys, transpose_y=True)

    @paddle.no_grad()
    def plain_attention(self, x):
        choose = self.random.choice
        batch, heads, group = choose([1, 2]), choose([1, 2]), choose([1, 1, 3])
        queries, keys, width = choose([64, 70, 200]), choose([3, 64, 600]), choose([8, 32, 512])
        q = self.unary(self.leaf(batch, queries, heads * group, width) * x.mean())
        k = self.leaf(batch, heads, keys, width).repeat_interleave(group, 1)
        v = self.leaf(batch, heads, keys, choose([1, 4, 32])).repeat_interleave(group, 1)
        scores = paddle.matmul(q.transpose([0, 2, 1, 3]), k, transpose_y=True) * width**-0.5
        if self.random.random() < 0.7:
            scores += self.leaf(choose([1, queries]), keys).triu()
        weights = choose([F.softmax, F.log_softmax, F.relu, lambda x: F.softmax(x, -2)])(scores)
        if self.random.random() < 0.3:
            self.values.append(weights := self.unary(weights))
        return paddle.matmul(weights, v)

    def convolution(self, x):
        groups = self.random.choice([1, x.shape[1]])
        taps = [self.random.choice([1, 3])] * (x.ndim - 2)
        weight = self.leaf(groups * (2 if groups > 1 else 64), x.shape[1] // groups, *taps)
        convolve = F.conv2d if x.ndim == 4 else F.conv1d
        return convolve(x, weight, None, self.random.choice([1, 2]), taps[0] // 2, 1, groups)

    def batch_norm(self, x):
        mean, variance = paddle.zeros(x.shape[1:2]), paddle.ones(x.shape[1:2])
        self.leaves += [mean, variance]
        scale, shift = self.leaf(*mean.shape), self.leaf(*mean.shape)
        return F.batch_norm(x, mean, variance, scale, shift, self.random.random() < 0.7)

    def pool(self, x):
        return self.random.choice([F.max_pool2d, F.avg_pool2d])(x, 2, padding=1)

    def view(self, x):
        order = self.random.sample(range(x.ndim), x.ndim)
        views = [lambda: x.transpose(order), lambda: x.flatten(1), lambda: x[..., ::2], x.detach]
        return self.random.choice([*views, lambda: x.reshape(x.shape), lambda: x[1:]])()

    def write(self, x):
        y = self.partner(x)
        writes = [lambda: x.add_(y), x.tanh_, x.zero_, lambda: x.__setitem__(0, 0.5)]
        self.random.choice([*writes, lambda: x.set_value(x.detach() * 2)])()

    def write_leaf(self, x):
        with paddle.no_grad():
            leaf = self.random.choice(self.leaves)
            leaf.scale_(0.5) if self.random.random() < 0.5 else leaf.set_value(leaf + 1)

    def pin(self, x):
        np.from_dlpack(x.detach())[...] *= 2

    def hook(self, x):
        x.register_hook(self.random.choice([self.see, lambda grad: grad * 2 + 1]))

    def without_gradient(self, x):
        with paddle.no_grad():
            return self.unary(self.random.choice([self.linear, self.convolution])(x))

    def data_sized(self, x):
        return x + F.relu(x[x > 0] * 2).sum()

    def bad_index(self, x):
        return paddle.gather(x, (x.flatten()[:2] * 0 + 99).astype("int64"))

    def interrupted(self, x):
        def body():
            self.values.append(self.unary(x))
            raise KeyError("midway")

        paddle._core.in_window(body, (), {})

    def in_thread(self, x):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(self.random.choice([self.see, self.unary, self.write]), x).result()

    def derivative(self, x):
        return paddle.grad(x, self.leaves[0], create_graph=True, allow_unused=True)[0]

    def run(self):
        rare = [
            *(self.cast, self.attention, self.pool, self.write, self.write_leaf, self.pin),
            *(self.hook, self.without_gradient, self.data_sized, self.bad_index, self.see),
            *(self.interrupted, self.in_thread, self.derivative),
            *(self.grow, self.repeat, self.grouped_heads, self.plain_attention) * 2,
        ]
        common = [self.summed, self.linear, self.convolution, self.batch_norm, self.view]
        for _ in range(self.random.randint(4, 24)):
            step = self.random.choice([self.unary, self.binary] * 12 + common * 3 + rare)
            try:
                result = step(self.pick())
                if result is not None and result.size < 300_000:
                    self.values.append(result)
                del result
            except (
                ValueError,
                TypeError,
                IndexError,
                KeyError,
                RuntimeError,
                BufferError,
            ) as error:
                # A kernel that the device refuses would fail alike in a window and out of it.
                assert f"{paddle.get_device()} cannot" not in str(error)
                self.seen.append(repr(error))
            while len(self.values) > self.random.choice([1, 2, 4, 9]):
                del self.values[self.random.randrange(len(self.values) - 1)]


def outcome(seed, batch, fusion):
    paddle.set_flags({"FLAGS_fusion": fusion})
    paddle.seed(seed)
    program = Program(seed, batch)
    paddle._core.in_window(program.run, (), {})
    assert paddle._core.counts()["pending"] == 0
    for value in program.values:
        program.see(value)
    if losses := [
        x.astype("float32").square().sum() for x in program.values if not x.stop_gradient
    ]:
        sum(losses).backward()
    for leaf in program.leaves:
        program.see(leaf)
        program.see(leaf.grad)
    return program.seen


@pytest.mark.parametrize("seed", range(FIRST, FIRST + COUNT))
def test_a_window_changes_no_bit(seed, fusion):
    for batch in (2, 40 if seed % 4 == 0 else 7):
        fused, plain = outcome(seed, batch, 2), outcome(seed, batch, 0)
        assert len(fused) == len(plain)
        assert [index for index, seen in enumerate(fused) if seen != plain[index]] == []
