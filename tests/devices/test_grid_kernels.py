"""Each schedule of a loop nest on an accelerator, at sizes that reach its fast variants."""

import numpy as np
import pytest
from accelerator import place as place

import proa as paddle
import proa.nn.functional as F
from proa.incubate.nn.functional import fused_rotary_position_embedding


def normal(*shape, dtype="float32"):
    values = np.random.default_rng(sum(shape)).standard_normal(shape, "float32")
    return paddle.to_tensor(values).cast(dtype)


def ids(count, limit):
    return paddle.to_tensor(np.random.default_rng(limit).integers(0, limit, count))


def rope(neighbours):
    return lambda q: fused_rotary_position_embedding(q, use_neox_rotary_style=neighbours)[0]


def embedding_gradient(table, rows, grad):
    table.stop_gradient = False
    return paddle.grad(F.embedding(rows, table), table, grad)[0]


# The function, its operands, and the tolerance.
CASES = {
    "cast": (lambda x: x.cast("bfloat16"), lambda: [normal(1000, 520)], 0),
    "outer": (paddle.outer, lambda: [normal(700), normal(1024)], 0),
    "shift": (paddle.fft.ifftshift, lambda: [normal(1101, 1101)], 0),
    "transpose": (lambda x: x.T.contiguous(), lambda: [normal(700, 800)], 0),
    "pad": (lambda x: F.pad(x, [0, 0, 2, 3]), lambda: [normal(4, 2, 300, 256)], 0),
    "gather": (F.embedding, lambda: [ids(4000, 50), normal(50, 128, dtype="float16")], 0),
    "complex": (lambda x: paddle.as_real(paddle.as_complex(x) * 2j), lambda: [normal(2**18, 2)], 0),
    "rope of neighbours": (rope(True), lambda: [normal(2, 64, 32, 128, dtype="bfloat16")], 1e-2),
    "rope of halves": (rope(False), lambda: [normal(2, 64, 32, 128, dtype="bfloat16")], 1e-2),
    "norm": (
        lambda x, w: F.rms_norm(x, [4096], w)[0],
        lambda: [normal(101, 4096, dtype="bfloat16"), normal(4096, dtype="bfloat16")],
        1e-2,
    ),
    "long rows": (lambda x: F.softmax(x) * 1e4, lambda: [normal(9, 32000)], 1e-5),
    "odd rows": (F.log_softmax, lambda: [normal(301, 1001)], 1e-5),
    "short rows": (F.log_softmax, lambda: [normal(9001, 24)], 1e-5),
    "rows in pieces": (lambda x: x.mean([0, 2]), lambda: [normal(300, 40, 49)], 1e-6),
    "columns": (lambda x: x.var(0), lambda: [normal(3001, 200)], 1e-5),
    "scan of rows": (lambda x: x.cumsum(1), lambda: [normal(3, 100_003).abs()], 1e-6),
    "scan of columns": (lambda x: x.cumsum(0), lambda: [normal(1000, 300).abs()], 1e-6),
    "scatter": (
        embedding_gradient,
        lambda: [normal(900, 256), ids(2000, 900), normal(2000, 256)],
        1e-5,
    ),
    "crowded scatter": (
        embedding_gradient,
        lambda: [normal(2, 256), ids(2000, 2), normal(2000, 256)],
        1e-4,
    ),
}


def as_array(x):
    return (x.cast("float64") if x.is_floating_point() else x).numpy()


@pytest.mark.parametrize("name", CASES)
def test_it_agrees_with_the_cpu(place, name):
    function, operands, tolerance = CASES[name]
    wanted = function(*operands())
    with paddle.device.device_guard(place):
        got = function(*operands())
    assert got.place == place
    np.testing.assert_allclose(as_array(got), as_array(wanted), rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(("shape", "axis"), [([2**23], 0), ([2, 2**22], 1), ([2**21, 4], 0)])
def test_long_sums_do_not_drift(place, shape, axis):
    with paddle.device.device_guard(place):
        total = paddle.full(shape, 0.1).sum(axis)
        np.testing.assert_allclose(total.numpy(), shape[axis] * float(np.float32(0.1)), rtol=1e-6)
        assert (paddle.full(shape, float("inf")).sum(axis) == float("inf")).all()


def test_indices_that_need_64_bits(place):
    row = normal(40).to(place)
    table = row.as_strided([2**33, 40], [0, 1])
    picked = paddle.gather(table, paddle.to_tensor([0, 2**33 - 1], place=place))
    np.testing.assert_array_equal(picked.numpy(), [row.numpy()] * 2)


def test_a_kernel_with_many_operands(place):
    parts = [normal(5).to(place) for _ in range(100)]
    np.testing.assert_allclose(paddle.add_n(parts).numpy(), 100 * normal(5).numpy(), rtol=1e-5)


def test_alignment_changes_no_bit(place):
    values = normal(64 * 8192).to(place)
    shifted = paddle.concat([values[:1], values])[1:]
    first, second = (F.log_softmax(x.reshape([64, 8192])).numpy() for x in (values, shifted))
    np.testing.assert_array_equal(first, second)


def test_seeded_draws_are_those_of_the_cpu(place):
    def draws():
        paddle.seed(7)
        exact = [
            paddle.rand([2**19]),
            paddle.rand([99], "float64"),
            paddle.randint(-9, 2**40, [99]),
        ]
        return [x.numpy() for x in exact], paddle.randn([999]).numpy()

    exact, close = draws()
    with paddle.device.device_guard(place):
        got_exact, got_close = draws()
    for got, wanted in zip(got_exact, exact, strict=True):
        np.testing.assert_array_equal(got, wanted)
    np.testing.assert_allclose(got_close, close, rtol=1e-6, atol=1e-6)
