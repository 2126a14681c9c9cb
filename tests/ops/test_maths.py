"""What the op table cannot say of the mathematical ops: kinks, exactness and reuse of kernels."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import proa as paddle

quickly = settings(max_examples=40, deadline=None, derandomize=True, database=None)


@pytest.mark.parametrize(
    ("function", "point", "slopes"),
    [
        (lambda x: x.clip(0, 1), [-1, 0, 1, 2], [0, 1, 1, 0]),
        (lambda x: x.max(), [3, 1, 3], [0.5, 0, 0.5]),
        (lambda x: paddle.maximum(x, paddle.ones([2])), [1, 2], [0.5, 1]),
        (lambda x: x.prod(), [2, 0, 3], [0, 6, 0]),
        (lambda x: x.std(), [4, 4], [0, 0]),
        (lambda x: x.norm(), [0, 0], [0, 0]),
        (lambda x: x.norm(0.5), [0, 1], [0, 1]),
        (lambda x: x**0, [0], [0]),
        (lambda x: x**1.5, [0, 4], [0, 3]),
        (lambda x: x.logit(0.1), [0, 0.5, 2], [0, 4, 0]),
        (lambda x: x.logsumexp(), [1e8, 1e8, -np.inf], [0.5, 0.5, 0]),
        (lambda x: x.nanmean(), [1, np.nan, 2], [0.5, 0, 0.5]),
        (paddle.abs, [0], [0]),
        (paddle.sigmoid, [-200, 200], [0, 0]),
        (paddle.asinh, [0, -1e30], [1, 1e-30]),
    ],
)
def test_gradient_at_a_kink_or_an_extreme(function, point, slopes):
    x = paddle.to_tensor(point, "float32", stop_gradient=False)
    function(x).sum().backward()
    np.testing.assert_allclose(x.grad.numpy(), slopes, rtol=1e-5)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_logarithms_are_exact_at_powers_of_their_base(dtype):
    for function, base, count in [(paddle.log2, 2.0, 100), (paddle.log10, 10.0, 10)]:
        powers = paddle.to_tensor(base ** np.arange(count), dtype)
        assert function(powers).tolist() == list(range(count))


@pytest.mark.parametrize("name", ["sinh", "tan", "asin", "atan", "asinh", "atanh", "expm1"])
def test_odd_functions_keep_their_digits_near_zero(name):
    tiny = np.array([1e-30, -1e-12, 1e-8], "float32")
    np.testing.assert_allclose(getattr(paddle, name)(paddle.to_tensor(tiny)).numpy(), tiny, 1e-6)


def test_results_never_share_memory_with_an_input():
    x = paddle.ones([3])
    copies = [x**1, x.cast("float32"), x.real(), x.conj(), paddle.add_n([x]), paddle.assign(x)]
    copies += [x.clip(), paddle.einsum("i", x), paddle.meshgrid(x)[0]]
    x[0] = 5
    assert [copy.tolist() for copy in copies] == [[1, 1, 1]] * len(copies)


def test_changing_numbers_and_sizes_compile_nothing():
    def run(n):
        x = paddle.uniform([n, n + 1], min=-0.1 * n, max=0.2 * n)
        paddle.add(x, x * (0.5 * n), alpha=0.3 * n).clip(-1 / n, 1 / n).scale(0.1 * n, n).tril(n)
        paddle.full([n], 1 / n) + paddle.linspace(1 / n, 2 * n, n)
        paddle.arange(n), paddle.arange(0.1 * n, 2.5 * n, 1 / n), paddle.randint(-n, n, [n])

    run(4)
    before = paddle._core.counts()["compiles"]
    for n in (5, 8, 12):
        run(n)
    assert paddle._core.counts()["compiles"] == before


@st.composite
def equations(draw):
    labels = st.text("abcd", max_size=3)
    inputs = draw(st.lists(labels, min_size=1, max_size=3))
    kept = [label for label in sorted(set("".join(inputs))) if draw(st.booleans())]
    sizes = {label: draw(st.sampled_from([2, 3, 1, 0])) for label in "abcd"}
    shapes = [[sizes[label] for label in term] for term in inputs]
    return ",".join(inputs) + "->" + "".join(draw(st.permutations(kept))), shapes


@quickly
@given(equations())
def test_einsum_agrees_with_numpy(example):
    equation, shapes = example
    rng = np.random.default_rng(0)
    arrays = [np.asarray(rng.integers(-9, 9, shape)) for shape in shapes]
    got = paddle.einsum(equation, *map(paddle.to_tensor, arrays)).numpy()
    np.testing.assert_array_equal(got, np.einsum(equation, *arrays), strict=True)


@quickly
@given(st.integers(1, 70), st.integers(1, 70))
def test_real_transforms_agree_with_numpy_at_any_length(size, length):
    x = np.random.default_rng(size).standard_normal((2, 3, size))
    z = x[0] + 1j * x[1]
    for name, data in [("rfft", x), ("irfft", z), ("hfft", z), ("ihfft", x)]:
        got = getattr(paddle.fft, name)(paddle.to_tensor(data), length).numpy()
        np.testing.assert_allclose(got, getattr(np.fft, name)(data, length), atol=1e-10)


@quickly
@given(st.integers(-(2**63), 2**63 - 1), st.integers(-(2**63), 2**63 - 1).filter(bool))
def test_integer_division_agrees_with_python(top, bottom):
    x = paddle.to_tensor([top])
    assert ((x // bottom).item() - top // bottom) % 2**64 == 0
    assert (x % bottom).item() == top % bottom


@pytest.mark.parametrize("bits", [20, 52, 53, 62])
def test_vectors_divide_long_integers_exactly(bits):
    """Tops one short of a multiple are those whose float quotient could round up."""
    rng = np.random.default_rng(bits)
    bottom = rng.integers(1, 2 ** (bits // 2), 999) * rng.choice([-1, 1], 999)
    top = rng.integers(-(2**bits), 2**bits, 999) // bottom * bottom - rng.integers(0, 2, 999)
    x, y = paddle.to_tensor(top), paddle.to_tensor(bottom)
    np.testing.assert_array_equal((x // y).numpy(), top // bottom)
    np.testing.assert_array_equal(paddle.gcd(x, y).numpy(), np.gcd(top, bottom))


@pytest.mark.cpu_only("an accelerator has its own library")
def test_float64_powers_are_within_an_ulp_and_exact_where_they_can_be():
    rng = np.random.default_rng(0)
    x = np.concatenate([np.exp(rng.uniform(-700, 700, 9999)), rng.uniform(0.5, 2, 9999)])
    y = rng.uniform(-740, 709, x.size) / np.log(x)
    got = paddle.pow(paddle.to_tensor(x), paddle.to_tensor(y)).numpy()
    np.testing.assert_array_max_ulp(got, np.array(list(map(math.pow, x, y))), 1)
    pairs = [(a, n) for a in range(1, 99) for n in range(53) if a**n < 2**53]
    x, y = paddle.to_tensor(pairs, "float64").unbind(1)
    assert paddle.pow(x, y).tolist() == [a**n for a, n in pairs]


@pytest.mark.parametrize("shape", [(128, 40), (3, 60, 9), (67, 5), (96, 2), (2, 9000, 8)])
@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_a_transform_of_columns_moves_no_axis(shape, dtype):
    data = (np.random.default_rng(0).standard_normal((*shape, 2)) @ [1, 1j]).astype(dtype)
    x = paddle.to_tensor(data)
    before = paddle._core.counts()["kernels"]
    got = paddle.fft.fft(x, axis=-2)
    assert paddle._core.counts()["kernels"] - before == 1 or paddle.get_device() != "cpu"
    np.testing.assert_allclose(got.numpy(), np.fft.fft(data, axis=-2), atol=1e-3)


def test_the_gradient_of_a_long_logcumsumexp_compiles():
    x = paddle.zeros([5000], "float64").requires_grad_()
    x.logcumsumexp().sum().backward()
    np.testing.assert_allclose(x.grad.numpy(), np.cumsum(1 / np.arange(5000, 0, -1))[::-1])


@pytest.mark.parametrize(("name", "kernels"), [("sort", 2), ("median", 3)])
def test_backward_does_not_sort_again(name, kernels):
    x = paddle.randn([3, 9]).requires_grad_()
    out = getattr(paddle, name)(x, 1)
    weights, before = paddle.ones_like(out), paddle._core.counts()["kernels"]
    paddle.grad(out, x, weights)
    assert paddle._core.counts()["kernels"] - before == kernels


@quickly
@given(st.integers(0, 40), st.integers(0, 40), st.integers(-45, 45))
def test_triangles_have_numpys_indices(rows, columns, offset):
    for name in ("tril_indices", "triu_indices"):
        got = getattr(paddle, name)(rows, columns, offset).numpy()
        np.testing.assert_array_equal(got, getattr(np, name)(rows, offset, columns))
