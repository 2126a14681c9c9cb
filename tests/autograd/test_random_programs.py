"""Random programs of views and writes, run in step on tensors and on NumPy's arrays.

The arrays are complex, and their tiny imaginary parts carry the derivative along one direction.
PROA_FUZZ_SEED is the first program's seed, and PROA_FUZZ_COUNT the number of programs.
"""

import os
import random

import numpy as np
import pytest

import proa as paddle

TINY = 1e-30
FIRST = int(os.environ.get("PROA_FUZZ_SEED", 0))
COUNT = int(os.environ.get("PROA_FUZZ_COUNT", 40))


class Program:
    def __init__(self, seed):
        self.rng, self.data = random.Random(seed), np.random.default_rng(seed)
        values, self.direction = self.data.uniform(-1, 1, (2, 2, 3, 4))
        self.leaf = paddle.to_tensor(values, stop_gradient=False)
        self.pairs = [(self.leaf * 1, values + 1j * TINY * self.direction), self.constant((4, 3))]
        self.loss, self.expected = self.leaf.sum() * 0, 0

    def constant(self, shape):
        values = self.data.uniform(-1, 1, shape)
        return paddle.to_tensor(values), values.astype(complex)

    def source(self, shape):
        """Something that broadcasts to `shape`, and may well overlap what it is written to."""
        for x, a in self.rng.sample(self.pairs, len(self.pairs)):
            if 0 < a.ndim <= len(shape) and all(map(int.__ge__, a.shape[::-1], shape[::-1])):
                corner = tuple(slice(size) for size in shape[-a.ndim :])
                return x[corner], a[corner]
        return self.constant(shape)

    def basic_index(self, shape):
        choices = [slice(None), slice(None, None, -1), slice(1, None), slice(None, None, 2), -1]
        return *(self.rng.choice(choices if size > 1 else choices[:2]) for size in shape), ...

    def derive(self, x, a):
        order = self.rng.sample(range(a.ndim), a.ndim)
        match self.rng.randrange(8):
            case 0:
                return x.transpose(order), a.transpose(order)
            case 1:
                shape = [a.shape[axis] for axis in order]
                y, b = x.reshape(shape), a.reshape(shape)
                return y, b if y._is_shared_buffer_with(x) else b.copy()
            case 2:
                return x.clone(), a.copy()
            case 3:  # Its buffer is in another order than its strides say.
                return x.transpose(order) * 0.5, np.array(a.transpose(order) * 0.5, order="C")
            case 4:
                y = x[...]
                with paddle.set_grad_enabled(self.rng.random() < 0.5):
                    y.transpose_(order)
                return y, a.transpose(order)
            case 5 if a.ndim:
                return x.unbind()[-1], a[-1, ...]
        index = self.basic_index(a.shape)
        return x[index], a[index]

    def write(self, x, a):
        y, b = self.source(a.shape)
        match self.rng.randrange(8):
            case 0:
                x.add_(y)
                a += b
            case 1:
                x.multiply_(y).tanh_()
                a[...] = np.tanh(a * b)
            case 2:
                x.fill_(0.5)
                a[...] = 0.5
            case 3:
                paddle.subtract(y, x, out=x)
                a[...] = b - a
            case 4:
                x.copy_(y.expand_as(x))
                a[...] = b.real.copy()
            case 5:  # Pinning changes how it is copied and saved, and nothing else.
                x.data_ptr()
            case choice:
                mask = self.data.random(a.shape[:1]) < 0.7
                index = mask if choice == 6 and a.ndim and mask.any() else self.basic_index(a.shape)
                y, b = self.source(a[index].shape)
                x[index] = y
                a[index] = b.copy()

    def use(self, x, a):
        y, b = self.constant(a.shape)
        self.loss = self.loss + (x * x * y).sum()
        self.expected += (a * a * b).sum()

    def step(self):
        pair = self.rng.choice(self.pairs)
        made = self.rng.choice([self.derive, self.derive, self.write, self.write, self.use])(*pair)
        if made:
            self.pairs.append(made)


@pytest.mark.parametrize("seed", range(FIRST, FIRST + COUNT))
def test_values_and_gradients(seed):
    program = Program(seed)
    for _ in range(20):
        program.step()
    for x, a in program.pairs:
        program.use(x, a)
        np.testing.assert_allclose(x.numpy(), a.real, atol=1e-12)
    program.loss.backward()
    slope = (program.leaf.grad.numpy() * program.direction).sum()
    assert slope == pytest.approx(program.expected.imag / TINY, abs=1e-10)
