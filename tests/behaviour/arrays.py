"""Seeded arrays, and comparisons of tensors with them."""

import numpy as np

import proa as paddle

INTEGERS = ["uint8", "int8", "int16", "int32", "int64"]
INEXACT = ["float16", "bfloat16", "float32", "float64", "complex64", "complex128"]
DTYPES = ["bool", *INTEGERS, *INEXACT]


def noise(seed, shape, dtype="float32"):
    real, imaginary = np.random.default_rng(seed).standard_normal((2, *shape))
    if dtype.startswith("complex"):
        return np.asarray(real + 1j * imaginary, dtype)
    return np.asarray(real * 9 if dtype in INTEGERS else real).astype(dtype)


def converted(array, dtype):
    """NumPy's cast. NumPy has no bfloat16, so that is a float32 rounded to 8 bits, ties to even."""
    if dtype == "bool" or dtype.startswith("complex"):
        return array.astype(dtype)
    if dtype != "bfloat16":
        return array.real.astype(dtype)
    fraction, exponent = np.frexp(array.real.astype("float64"))
    return np.ldexp(np.rint(fraction * 256) / 256, exponent).astype("float32")


def tensor(array, dtype=None, grad=False):
    x = paddle.to_tensor(array)
    if dtype == "bfloat16":
        x = x.astype(dtype)
    x.stop_gradient = not grad
    return x


def values(x):
    if isinstance(x, np.ndarray):
        return x
    return (x.astype("float32") if x.dtype == paddle.bfloat16 else x).numpy()


def exact(got, want):
    """Same shape, dtype and values."""
    np.testing.assert_array_equal(values(got), np.asarray(want), strict=True)


def close(got, want, tol=1e-5):
    assert values(got).shape == np.shape(want)
    np.testing.assert_allclose(values(got), want, rtol=tol, atol=tol)


def slopes(loss, array):
    """The gradient of a NumPy function by central differences."""
    steps = np.eye(array.size).reshape(array.size, *array.shape) * 1e-5
    return np.reshape([loss(array + h) - loss(array - h) for h in steps], array.shape) / 2e-5
