"""inner and outer, against NumPy."""

import numpy as np
import pytest
from arrays import close, exact, noise, slopes, tensor
from modes import GRAPH_MODES, build

import proa as paddle

each = pytest.mark.parametrize


@each("name", ["inner", "outer"])
class TestInnerOuter:
    def check(self, name, left, right, dtype="float32"):
        a, b = noise(20, left, dtype), noise(21, right, dtype)
        out = getattr(paddle, name)(tensor(a), tensor(b))
        assert out.dtype == getattr(paddle, dtype)
        close(out, getattr(np, name)(a, b))
        exact(getattr(tensor(a), name)(tensor(b)), out.numpy())

    def test_ranks(self, name):
        for left, right in [
            ((5,), (5,)),
            ((2, 5), (5,)),
            ((5,), (3, 5)),
            ((2, 3, 4), (5, 1, 4)),
            ((), ()),
            ((), (2, 3)),
            ((4,), ()),
            ((3, 1), (2, 1)),
        ]:
            self.check(name, left, right)

    def test_empty_operands(self, name):
        for left, right in [
            ((0,), (0,)),
            ((2, 0), (3, 0)),
            ((0, 4), (3, 4)),
            ((3, 4), (2, 0, 4)),
            ((), (0, 2)),
        ]:
            self.check(name, left, right)

    def test_one_element_is_not_a_scalar(self, name):
        """Paddle 3.3.1's eager inner multiplies instead, against the shape that it documents."""
        for left, right in [((1,), (1,)), ((4, 1), (1, 1))]:
            self.check(name, left, right)

    @each("dtype", ["int32", "int64", "float64", "complex64", "complex128"])
    def test_dtypes(self, name, dtype):
        """Neither operand is conjugated."""
        self.check(name, (2, 3), (4, 3), dtype)

    def test_large_integers_stay_exact(self, name):
        """Paddle 3.3.1's inner loses the low digits: its integer matmul goes through floats."""
        a, b = np.array([2**31 + 1, 3]), np.array([2**30 + 1, -5])
        exact(getattr(paddle, name)(tensor(a), tensor(b)), getattr(np, name)(a, b))

    @each("left, right", [((3,), (3,)), ((2, 2, 3), (4, 3)), ((), (2, 3)), ((2, 0), (3, 0))])
    def test_gradients(self, name, left, right):
        a, b, op = noise(22, left, "float64"), noise(23, right, "float64"), getattr(np, name)
        weight = noise(24, op(a, b).shape, "float64")
        x, y = tensor(a, grad=True), tensor(b, grad=True)
        (getattr(paddle, name)(x, y) * tensor(weight)).sum().backward()
        close(x.grad, slopes(lambda a: (op(a, b) * weight).sum(), a))
        close(y.grad, slopes(lambda b: (op(a, b) * weight).sum(), b))

    def test_complex_gradient(self, name):
        """The gradient of a real loss is its slope along the real part plus i times the other."""
        a, b, op = noise(25, (2, 3), "complex128"), noise(26, (3,), "complex128"), getattr(np, name)
        x = tensor(a, grad=True)
        paddle.abs(getattr(paddle, name)(x, tensor(b))).sum().backward()
        along_real = slopes(lambda re: np.abs(op(re + 1j * a.imag, b)).sum(), a.real)
        along_imaginary = slopes(lambda im: np.abs(op(a.real + 1j * im, b)).sum(), a.imag)
        close(x.grad, along_real + 1j * along_imaginary)

    def check_graph(self, name, mode, declared, calls, dtype="float32"):
        op = getattr(paddle, name)

        def product(x, y):
            return op(x, y)

        run = build(mode, product, *((shape, dtype) for shape in declared))
        for left, right in calls:
            a, b = noise(27, left, dtype), noise(28, right, dtype)
            close(run(a, b)[0], getattr(np, name)(a, b))

    @each("mode", GRAPH_MODES)
    def test_graph_with_one_dynamic_size(self, name, mode):
        calls = [((2, 4), (3, 4)), ((1, 4), (3, 4)), ((7, 4), (3, 4))]
        self.check_graph(name, mode, ([None, 4], [3, 4]), calls)

    @each("mode", GRAPH_MODES)
    def test_graph_with_all_sizes_dynamic(self, name, mode):
        """Paddle 3.3.1's inner raises: it builds a reshape from two unknown sizes."""
        calls = [((2, 4), (3, 4)), ((1, 1), (5, 1)), ((6, 2), (1, 2))]
        self.check_graph(name, mode, ([None, None], [None, None]), calls)

    @each("mode", GRAPH_MODES)
    def test_graph_with_a_scalar(self, name, mode):
        """Paddle 3.3.1's inner raises IndexError, though it documents scalar operands."""
        self.check_graph(name, mode, ([], [2, 3]), [((), (2, 3))])

    @each("mode", GRAPH_MODES)
    @each("dtype", ["int64", "complex64"])
    def test_graph_takes_the_eager_dtypes(self, name, dtype, mode):
        """Paddle 3.3.1's inner refuses in a graph the dtypes that it takes in eager mode."""
        self.check_graph(name, mode, ([2, 3], [3]), [((2, 3), (3,))], dtype)

    def test_errors(self, name):
        with pytest.raises((TypeError, ValueError)):
            getattr(paddle, name)(np.ones(3, "float32"), paddle.ones([3]))
        if name == "inner":
            with pytest.raises(ValueError, match=r"(?s)3.*5"):
                paddle.inner(paddle.ones([2, 3]), paddle.ones([2, 5]))


def test_inner_scales_by_a_lone_element_that_fits_no_row():
    assert paddle.inner(paddle.full([1], 2), paddle.ones([2, 3])).tolist() == [[2] * 3] * 2
