"""The special functions' accuracy over their whole ranges, against SciPy."""

import numpy as np
import pytest
from scipy import special

import proa

SIZES = np.concatenate([np.geomspace(1e-6, 1e6, 600), np.linspace(0.013, 12, 600)])
NEGATIVE = -np.linspace(0.013, 30.9, 400)
NEAR_ONE = 1 - np.geomspace(1e-16, 0.99, 600)
BOTH_SIGNS = np.concatenate([SIZES, -SIZES])

# Each has the size under which the error is absolute, because terms cancel at a root.
CASES = {
    "lgamma": (proa.lgamma, special.gammaln, SIZES, 0),
    "lgamma left": (proa.lgamma, special.gammaln, NEGATIVE, 0.2),
    "digamma": (proa.digamma, special.digamma, np.concatenate([SIZES, NEGATIVE]), 0.2),
    "polygamma 1": (lambda x: x.polygamma(1), lambda x: special.zeta(2, x), NEGATIVE, 0),
    "polygamma 9": (lambda x: x.polygamma(9), lambda x: special.polygamma(9, x), SIZES, 0),
    "erfinv": (proa.erfinv, special.erfinv, np.concatenate([NEAR_ONE, NEAR_ONE - 1]), 0),
    "i0": (proa.i0, special.i0, BOTH_SIGNS, 0),
    "i1": (proa.i1, special.i1, BOTH_SIGNS, 0),
    "i0e": (proa.i0e, special.i0e, BOTH_SIGNS, 0),
    "i1e": (proa.i1e, special.i1e, BOTH_SIGNS, 0),
}


def assert_accurate(got, exact, floor=0.0, in_float64=1e-13):
    limits = np.finfo(got.dtype)
    tolerance = 5 * limits.eps if got.dtype == "float32" else in_float64
    with np.errstate(over="ignore"):
        exact = exact.astype(got.dtype)
    np.testing.assert_allclose(got, exact, rtol=tolerance, atol=tolerance * floor + limits.tiny)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", CASES)
def test_accuracy(name, dtype):
    function, reference, points, floor = CASES[name]
    x = points.astype(dtype)
    assert_accurate(function(proa.to_tensor(x)).numpy(), reference(x.astype(float)), floor)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", ["gammainc", "gammaincc"])
def test_incomplete_gamma_accuracy(name, dtype):
    a = np.geomspace(0.05, 1e4, 60)[:, None]
    x = np.hstack([abs(a + np.sqrt(a) * np.linspace(-6, 6, 40)), 0 * a + np.geomspace(0.1, 9, 30)])
    a, x = a.astype(dtype), x.astype(dtype)
    got = getattr(proa, name)(proa.to_tensor(a), proa.to_tensor(x)).numpy()
    exact = getattr(special, name)(a.astype(float), x.astype(float))
    assert_accurate(got, exact, floor=1e-20, in_float64=5e-13)
