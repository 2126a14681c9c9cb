"""Programs that compute their sizes from `shape`."""

import numpy as np
import pytest
from arrays import close, noise, tensor
from modes import GRAPH_MODES, build, static_mode

import proa as paddle

each = pytest.mark.parametrize


def reshape_by_product(x):
    size = paddle.shape(x)
    return paddle.reshape(x + 1, [size[0] * size[1], 6]) * 2


def reshape_by_concat(x):
    size = paddle.shape(x).astype("int32")
    return paddle.reshape(x, paddle.concat([size[1:2], size[:1] * 2, size[2:] // 2]))


def expand_and_full(x):
    size = paddle.shape(x)
    return (
        paddle.expand(x[:1, :1], size) + x,
        paddle.full([size[1] + 1, size[0]], size[0].astype("float32"), "float32"),
    )


def slice_back_half(x):
    steps = paddle.shape(x)[1]
    return paddle.slice(x, [1], [steps // 2], [steps]), x[:, : (steps + 1) // 2]


def single_elements(x):
    size = paddle.shape(x)
    return size[0], size[1:2], (size[0] * size[-1] + 1).astype("int32"), paddle.prod(size)


def signed_arithmetic(x):
    size = paddle.shape(x)
    gap = size[0] - size[1]
    return paddle.stack([gap // 2, gap % 3, paddle.maximum(gap, size[0] - 3)]), gap > 0


def through_floats(x):
    steps = paddle.shape(x)[1].astype("float32")
    return x.sum(axis=1) / steps, paddle.arange((steps * 1.5).astype("int64"))


def pad_to_windows(x):
    size = paddle.shape(x)
    padded = paddle.concat([x, paddle.zeros([size[0], 4 - size[1] % 4, 6])], axis=1)
    return paddle.reshape(padded, [size[0], paddle.shape(padded)[1] // 4, 24])


def size_from_data(x):
    return paddle.ones([paddle.shape(paddle.nonzero(x > 0))[0] + 1])


# What each program gives for an array x of shape [b, n, 6].
SHAPE_PROGRAMS = {
    reshape_by_product: lambda x, b, n: [(x + 1).reshape(b * n, 6) * 2],
    reshape_by_concat: lambda x, b, n: [x.reshape(n, b * 2, 3)],
    expand_and_full: lambda x, b, n: [x[:1, :1] + x, np.full((n + 1, b), b, "float32")],
    slice_back_half: lambda x, b, n: [x[:, n // 2 :], x[:, : (n + 1) // 2]],
    single_elements: lambda x, b, n: [b, [n], np.int32(b * 6 + 1), b * n * 6],
    signed_arithmetic: lambda x, b, n: [[(b - n) // 2, (b - n) % 3, max(b - n, b - 3)], b > n],
    through_floats: lambda x, b, n: [x.mean(axis=1), np.arange(int(n * 1.5))],
    pad_to_windows: lambda x, b, n: [
        np.pad(x, [(0, 0), (0, 4 - n % 4), (0, 0)]).reshape(b, -1, 24)
    ],
    size_from_data: lambda x, b, n: [np.ones((x > 0).sum() + 1, "float32")],
}
SIZES = [(4, 4), (1, 1), (2, 7), (9, 2), (1, 12), (4, 4)]
INPUT = ([None, None, 6], "float32")


@each("mode", ["eager", *GRAPH_MODES])
@each("program", SHAPE_PROGRAMS)
def test_one_build_serves_every_size(program, mode):
    """Paddle 3.3.1 fails signed_arithmetic in eager mode alone: 0-d // 2 gets shape [1]."""
    run = build(mode, program, INPUT)
    for seed, size in enumerate(SIZES):
        data = noise(seed, (*size, 6))
        for got, want in zip(run(data), SHAPE_PROGRAMS[program](data, *size), strict=True):
            assert got.dtype == np.asarray(want).dtype
            close(got, want)


@each("mode", [mode for mode in GRAPH_MODES if mode != "static"])
def test_shape_attribute_is_symbolic(mode):
    def split_heads(x):
        batch, steps, width = x.shape
        return x.reshape([batch, steps, 2, width // 2]).transpose([0, 2, 1, 3]) * steps

    run = build(mode, split_heads, INPUT)
    for batch, steps in SIZES:
        data = noise(30, (batch, steps, 6))
        close(run(data)[0], data.reshape(batch, steps, 2, 3).swapaxes(1, 2) * steps)


def test_static_shape_attribute_marks_unknown_sizes():
    with static_mode(), paddle.static.program_guard(paddle.static.Program()):
        x = paddle.static.data("x", *INPUT)
        assert list(x.shape) == [-1, -1, 6]
        assert list(paddle.shape(x).shape) == [3]
        assert list(reshape_by_product(x).shape) == [-1, 6]


@each("mode", GRAPH_MODES)
def test_size_of_one_input_shapes_another(mode):
    def fold(flat, like):
        return paddle.reshape(flat, paddle.shape(like)) + like

    run = build(mode, fold, ([None], "float32"), ([None, None], "float32"))
    for shape in [(2, 6), (3, 4), (1, 1), (0, 5)]:
        like = noise(31, shape)
        flat = noise(32, (like.size,))
        close(run(flat, like)[0], flat.reshape(shape) + like)
    with pytest.raises(ValueError):
        run(noise(33, (7,)), noise(34, (2, 3)))


def test_gradient_through_computed_sizes():
    def loss(x):
        return paddle.sum(slice_back_half(x)[0] ** 2) + through_floats(x)[0].sum()

    spec = [paddle.static.InputSpec(*INPUT)]
    compiled = paddle.jit.to_static(loss, input_spec=spec, full_graph=True)
    for batch, steps in SIZES:
        data = noise(35, (batch, steps, 6))
        x = tensor(data, grad=True)
        compiled(x).backward()
        close(x.grad, 2 * data * (np.arange(steps) >= steps // 2)[:, None] + 1 / steps)
