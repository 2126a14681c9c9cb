"""Products with sparse matrices."""

from __future__ import annotations

from typing import Any

import proa
from proa import Tensor, _C_ops
from proa.sparse.binary import add, multiply
from proa.sparse.manipulation import transpose
from proa.tensor.sparse_tensor import SparseTensor, checked_sparse

__all__ = ["addmm", "masked_matmul", "matmul", "mv", "pca_lowrank"]


def matmul(x: SparseTensor, y: SparseTensor | Tensor, name: str | None = None) -> Any:
    """x @ y for matrices, or stacks of as many. It is dense if `y` is."""
    x = checked_sparse("sparse.matmul: x", x)._split(x.ndim)
    if not isinstance(y, SparseTensor):
        return _C_ops.coo_matmul(x._places, x.values(), x._shape, y)
    y = y._split(y.ndim)._sorted()
    left, right, places = _C_ops.coo_matmul_terms(x._places, x._shape, y._places, y._shape)
    terms = x.values().index_select(left) * y.values().index_select(right)
    return x._moved(places, terms, [*x._shape[:-1], y._shape[-1]])._sorted()


def mv(x: SparseTensor, vec: Tensor, name: str | None = None) -> Tensor:
    """A sparse matrix times a dense vector."""
    if vec.ndim != 1:
        raise ValueError(f"sparse.mv: vec must have one axis, got shape {list(vec.shape)}")
    return matmul(x, vec.unsqueeze(1)).squeeze(1)


def addmm(
    input: Any,
    x: SparseTensor,
    y: SparseTensor | Tensor,
    beta: float = 1.0,
    alpha: float = 1.0,
    name: str | None = None,
) -> Any:
    """beta * input + alpha * x @ y, where `input` and `y` are both dense or both sparse."""
    if isinstance(input, SparseTensor):
        product = matmul(x, checked_sparse("sparse.addmm: y", y))
        return add(multiply(input, beta), multiply(product, alpha))
    return proa.add(input * beta, proa.multiply(matmul(x, y), alpha))


def masked_matmul(
    x: Tensor, y: Tensor, mask: SparseTensor, name: str | None = None
) -> SparseTensor:
    """The elements of x @ y at the indices of `mask`. No others are computed."""
    mask = checked_sparse("sparse.masked_matmul: mask", mask)._split(mask.ndim)._distinct()
    return mask._with(_C_ops.coo_masked_matmul(x, y, mask._places, mask._shape))


def pca_lowrank(
    x: SparseTensor,
    q: int | None = None,
    center: bool = True,
    niter: int = 2,
    name: str | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """`linalg.pca_lowrank` of a sparse matrix. Centring does not make it dense."""
    if checked_sparse("sparse.pca_lowrank: x", x).ndim != 2:
        raise ValueError(f"sparse.pca_lowrank: x must be a matrix, got shape {x._shape}")
    rows, columns = x.shape
    q = min(6, rows, columns) if q is None else q
    if not 0 <= q <= min(rows, columns) or niter < 0:
        raise ValueError(
            f"sparse.pca_lowrank: q must be from 0 to {min(rows, columns)} and niter not "
            f"negative, got {q} and {niter}"
        )
    transposed = transpose(x, [1, 0])

    # Centring the columns of x is the same as centring those of whatever stands on its left.
    def centred(vectors: Tensor) -> Tensor:
        return vectors - vectors.mean(0) if center else vectors

    across = proa.randn([columns, q], x.dtype, device=x.device)
    for _ in range(niter + 1):
        basis = proa.linalg.qr(centred(matmul(x, proa.linalg.qr(across)[0])))[0]
        across = matmul(transposed, centred(basis))
    v, s, ut = proa.linalg.svd(across)
    return basis @ ut.T, s, v
