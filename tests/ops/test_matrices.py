"""Decompositions at sizes where LAPACK works in blocks, and batches are shared among threads."""

import functools

import numpy as np
import pytest

import proa
from proa import linalg

SHAPES = [(150, 90), (70, 130), (700, 3, 3)]


def matrices(shape, dtype):
    values = np.random.default_rng(0).normal(size=(*shape, 2)) @ [1, 1j]
    return proa.to_tensor((values if "complex" in dtype else values.real).astype(dtype))


def adjoint(x):
    return x.conj().mT


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@pytest.mark.parametrize("shape", SHAPES)
def test_the_factors_multiply_back(shape, dtype):
    x = matrices(shape, dtype)
    square = x @ adjoint(x) + proa.eye(shape[-2]).astype(dtype)
    u, s, vh = linalg.svd(x)
    w, v = linalg.eigh(square)
    lower = linalg.cholesky(square)
    for got, want in [
        (proa.matmul(*linalg.qr(x)), x),
        (proa.matmul(*linalg.qr(x, "complete")), x),
        (functools.reduce(proa.matmul, linalg.lu_unpack(*linalg.lu(x))), x),
        ((u * s.unsqueeze(-2)) @ vh, x),
        ((v * w.unsqueeze(-2)) @ adjoint(v), square),
        (lower @ adjoint(lower), square),
        (square @ linalg.solve(square, x), x),
    ]:
        tolerance = (1e-4 if dtype == "float32" else 1e-11) * float(want.abs().max())
        np.testing.assert_allclose(got.numpy(), want.numpy(), atol=tolerance)


def test_the_vectors_that_complete_a_basis_refuse_a_gradient():
    x = matrices((4, 2), "float32")
    x.stop_gradient = False
    with pytest.raises(NotImplementedError, match="complete a basis"):
        linalg.svd(x, full_matrices=True)[0].sum().backward()


def test_pivots_outside_the_matrix_are_refused():
    with pytest.raises(ValueError, match="holds 7, which is not a row from 1 to 2"):
        linalg.lu_unpack(proa.eye(2), proa.to_tensor([7, 2], "int32"))
