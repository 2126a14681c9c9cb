"""The Fourier transforms and their shifts, against NumPy."""

import numpy as np
import pytest
from arrays import close, exact, noise, slopes, tensor
from modes import GRAPH_MODES, build

import proa as paddle

each = pytest.mark.parametrize


def numpy_fft(name, x, size=None, axes=None, norm="backward"):
    """NumPy's transform. It lacks the n-d Hermitian ones, so those come from the real ones."""
    if axes is None:
        axes = {"2": (-2, -1), "n": range(x.ndim)}.get(name[-1], -1)
    if hasattr(np.fft, name):
        return getattr(np.fft, name)(x, size, axes, norm)
    opposite = {"backward": "forward", "forward": "backward", "ortho": "ortho"}[norm]
    if name.startswith("i"):
        return np.fft.rfftn(x, size, axes, opposite).conj()
    return np.fft.irfftn(x.conj(), size, axes, opposite)


TRANSFORMS = [
    kind + rank
    for kind in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft")
    for rank in ("", "2", "n")
]


def input_dtype(name, real="float64", other="complex128"):
    return real if name.startswith(("rfft", "ihfft")) else other


class TestFFT:
    def check_shift(self, name, data, axes):
        exact(getattr(paddle.fft, name)(tensor(data), axes), getattr(np.fft, name)(data, axes))

    @each("name", ["fftshift", "ifftshift"])
    @each("dtype", ["int64", "float32", "complex64"])
    def test_shifts_of_several_axes(self, name, dtype):
        for shape in [(4, 6, 2), (5, 7, 3), (1, 4, 9), (3, 0, 5)]:
            data = noise(60, shape, dtype)
            for axes in (None, (0, 2), [-2, 0]):
                self.check_shift(name, data, axes)

    @each("name", ["fftshift", "ifftshift"])
    def test_shifts_of_one_axis(self, name):
        """Paddle 3.3.1 raises SystemError with NumPy 2.4, which it accepts; with 2.2 it passes."""
        for shape, axes in [
            ((5,), None),
            ((6,), None),
            ((1,), 0),
            ((3, 7), 1),
            ((3, 7), [0]),
            ((4, 5), -1),
        ]:
            self.check_shift(name, noise(61, shape), axes)

    def test_shift_of_the_last_axis_in_a_list(self):
        """Paddle 3.3.1 raises: it looks up the size of axis -1 with the empty slice [-1:0]."""
        for name in ("fftshift", "ifftshift"):
            self.check_shift(name, noise(62, (2, 3, 5)), (-2, -1))

    def test_each_shift_is_the_gradient_of_the_other(self):
        x, weight = tensor(noise(63, (3, 5)), grad=True), noise(64, (3, 5))
        (paddle.fft.fftshift(x) * tensor(weight)).sum().backward()
        exact(x.grad, np.fft.ifftshift(weight))
        exact(paddle.fft.ifftshift(paddle.fft.fftshift(x)), x.numpy())

    @each("name", TRANSFORMS)
    def test_transform(self, name):
        """Sizes crop or pad with zeros, and precision follows the input."""
        size, axes = ((7, 3), (2, 0)) if name[-1] in "2n" else (7, 0)
        for dtype, tol in [
            (input_dtype(name), 1e-10),
            (input_dtype(name, "float32", "complex64"), 1e-4),
        ]:
            for shape in [(4, 5, 6), (9, 2, 13)]:
                data = noise(66, shape, dtype)
                for args in [
                    (),
                    (size, axes, "backward"),
                    (None, axes, "ortho"),
                    (size, axes, "forward"),
                ]:
                    got = getattr(paddle.fft, name)(tensor(data), *args)
                    want = numpy_fft(name, data, *args)
                    assert got.numpy().dtype == want.dtype
                    close(got, want, tol)

    @each("name", TRANSFORMS)
    @each("shape", [(3, 4), (2, 5)])
    def test_gradient(self, name, shape):
        data = noise(67, shape, input_dtype(name))
        weight = noise(68, numpy_fft(name, data).shape, "float64")

        def loss(array):
            return (np.abs(numpy_fft(name, array)) ** 2 * weight).sum()

        x = tensor(data, grad=True)
        (paddle.abs(getattr(paddle.fft, name)(x)) ** 2 * tensor(weight)).sum().backward()
        want = slopes(lambda step: loss(data + step), np.zeros(shape))
        if np.iscomplexobj(data):
            want = want + 1j * slopes(lambda step: loss(data + 1j * step), np.zeros(shape))
        close(x.grad, want)

    def test_lengths_with_large_prime_factors(self):
        for length in (1, 2, 97, 1000, 1024, 4099):
            data = noise(69, (2, length))
            spectrum = paddle.fft.fft(tensor(data), norm="ortho")
            close(spectrum, np.fft.fft(data.astype("float64"), norm="ortho"))
            close(paddle.fft.irfft(paddle.fft.rfft(tensor(data)), n=length), data)

    def test_integers_and_frequencies(self):
        spectrum = paddle.fft.fft(paddle.arange(5))
        assert spectrum.dtype == paddle.complex64
        close(spectrum, np.fft.fft(np.arange(5)))
        for length in (1, 6, 7):
            close(paddle.fft.fftfreq(length, d=0.25), np.fft.fftfreq(length, d=0.25))
            close(paddle.fft.rfftfreq(length, d=0.25), np.fft.rfftfreq(length, d=0.25))

    @each(
        "name, options",
        [
            ("fft", {"n": 0}),
            ("fft", {"axis": 2}),
            ("rfft", {"norm": "unit"}),
            ("fftn", {"s": (2, 2), "axes": (0,)}),
            ("fft2", {"s": (2, -2)}),
        ],
    )
    def test_bad_arguments_raise(self, name, options):
        with pytest.raises(ValueError):
            getattr(paddle.fft, name)(paddle.ones([3, 4]), **options)


def test_shift_of_many_axes_takes_few_kernels():
    values = np.arange(3.0**2 * 2**7).reshape(3, *[2] * 7, 3)
    x, before = paddle.to_tensor(values), paddle._core.counts()["kernels"]
    np.testing.assert_array_equal(paddle.fft.fftshift(x).numpy(), np.fft.fftshift(values))
    assert paddle._core.counts()["kernels"] - before <= 24


@pytest.mark.parametrize(
    "name, shape, result",
    [("fft", [4, 0], [4, 0]), ("ifftn", [0, 3], [0, 3]), ("rfft", [4, 0], [4, 1])],
)
def test_an_empty_axis_has_an_empty_spectrum(name, shape, result):
    x = paddle.zeros(shape).requires_grad_()
    spectrum = getattr(paddle.fft, name)(x)
    spectrum.backward()
    np.testing.assert_array_equal(spectrum.numpy(), np.zeros(result, "complex64"), strict=True)
    assert x.grad.shape == shape


@each("mode", GRAPH_MODES)
@each("dtype", ["float32", "complex64", "complex128"])
def test_graph_shifts_and_shape_follow_the_size(dtype, mode):
    def shifts(x):
        return (
            paddle.fft.fftshift(x),
            paddle.fft.ifftshift(x),
            paddle.fft.ifftshift(x, axes=[1]),
            paddle.shape(x),
        )

    run = build(mode, shifts, ([None, None], dtype))
    for shape in [(4, 6), (5, 7), (2, 3), (1, 1)]:
        data = noise(65, shape, dtype)
        wants = np.fft.fftshift(data), np.fft.ifftshift(data), np.fft.ifftshift(data, 1), shape
        for got, want in zip(run(data), wants, strict=True):
            exact(got, want)


@each("mode", GRAPH_MODES)
def test_graph_transform_follows_the_length(mode):
    def spectra(x):
        half = paddle.fft.rfft(x)
        return paddle.fft.fft2(x), half, paddle.fft.irfft(half), paddle.shape(half)

    run = build(mode, spectra, ([None, None], "float32"))
    for shape in [(2, 8), (3, 7), (1, 2)]:
        data = noise(70, shape)
        half = np.fft.rfft(data)
        wants = np.fft.fft2(data), half, np.fft.irfft(half), half.shape
        for got, want in zip(run(data), wants, strict=True):
            close(got, want, 1e-4)
