"""Decompositions and solvers. Rows compare what the arbitrary signs of vectors leave alone."""

import numpy as np
import scipy.linalg
from harness import COMPLEX, FLOATS, WIDE_FLOATS, Case, Op, Raises, T, paddle

L = paddle.linalg
DTYPES = WIDE_FLOATS + COMPLEX
RANDOM = np.random.default_rng(0)
SQUARE = Raises(ValueError, "square", Case(T(2, 3)))
MATRICES = Raises(ValueError, "at least 2 axes", Case(T(3)))
NOT_FINITE = Raises(ValueError, "NaN", Case(T.of([[1, np.nan], [np.nan, 1]])))
SINGULAR = [[1.0, 2], [2, 4]]


def H(x):
    return x.conj().mT


def tame(*shape):
    """Its singular values are well apart from 0 and from each other, and it needs pivoting."""
    steps = np.eye(*shape[-2:]) * (2 + 2 * np.arange(shape[-1]))
    return T.of((RANDOM.normal(size=(*shape, 2)) @ [0.3, 0.3j] + steps)[..., ::-1, :])


def rising(*shape):
    return T.of(tame(*shape).values[..., ::-1, :])


def hermitian(function):
    """Gradients are Hermitian, so differences must be too."""
    return lambda x, *more: function((x + H(x)) / 2, *more)


def each(function):
    return lambda x: np.reshape([function(a) for a in x.reshape(-1, *x.shape[-2:])], x.shape)


def row(name, reference, cases, errors=(), dtypes=DTYPES, **options):
    return Op(name, reference, cases, errors, dtypes, **{"tol": 20, **options})


def lu(x, pivot=True, get_infos=False):
    both, swaps = scipy.linalg.lu_factor(x)
    return (both, swaps + np.int32(1), np.zeros(x.shape[:-2], "int32"))[: 2 + get_infos]


def unpacked(x, *flags):
    p, lower, upper = L.lu_unpack(*L.lu(x), *flags)
    return p @ lower @ upper


def lu_solve(b, x, trans="N"):
    return np.linalg.solve({"N": x, "T": x.mT, "C": H(x)}[trans], b)


def reflections(x, tau):
    product = np.eye(x.shape[-2]) * np.ones((*x.shape[:-2], 1, 1))
    for k in range(tau.shape[-1]):
        v = (np.tril(x, -1) + np.eye(*x.shape[-2:]))[..., k : k + 1]
        product = product - tau[..., k, None, None] * (product @ v @ H(v))
    return product[..., : x.shape[-1]]


def ormqr(x, tau, y, left=True, transpose=False):
    q = H(reflections(x, tau)) if transpose else reflections(x, tau)
    return q @ y if left else y @ q


def through_svd(svd):
    def call(x, full_matrices=False):
        u, s, vh = svd(x, full_matrices)
        if full_matrices:
            u, vh = u[..., : s.shape[-1]], vh[..., : s.shape[-1], :]
        return (
            s,
            u[..., :1] @ vh[..., :1, :],
            u[..., -1:] @ H(u[..., -1:]),
            H(vh[..., :1, :]) @ vh[..., :1, :],
        )

    return call


def through_eigh(eigh):
    def call(x, *more):
        w, v = eigh(x, *more)
        return w, v[..., :1] @ H(v[..., :1])

    return hermitian(call)


def through_eig(x):
    w, v = L.eig(x)
    return (v * (w * w).unsqueeze(-2)) @ L.inv(v), (v * v.conj()).sum([-1]).real()


def eig_reference(x):
    v = np.linalg.eig(x)[1]
    return (x @ x).astype("complex128"), (abs(v) ** 2).sum(-1)


def leading(svd):
    def call(x, *more, **options):
        u, s, v = svd(x, *more, **options)
        return (u * s.unsqueeze(-2)) @ H(v)

    return call


def solve(x, y, left=True):
    vectors = y.ndim == 1 or (left and y.shape == x.shape[:-1])
    if vectors:
        return np.linalg.solve(x if left else x.mT, y[..., None])[..., 0]
    return np.linalg.solve(x, y) if left else np.linalg.solve(x.mT, y.mT).mT


def triangular_solve(x, y, upper=True, transpose=False, unitriangular=False):
    x = np.triu(x) if upper else np.tril(x)
    x = np.where(np.eye(x.shape[-1]) * unitriangular, 1, x)
    return np.linalg.solve(x.mT if transpose else x, y)


def cholesky_solve(x, y, upper=False):
    lower = np.tril(H(y) if upper else y)
    return np.linalg.solve(lower @ H(lower), x)


def pinv(x, rcond=1e-15, hermitian=False):
    x = np.broadcast_to(x, np.broadcast_shapes(x.shape, (*np.shape(rcond), 1, 1)))
    return np.linalg.pinv(np.tril(x) + H(np.tril(x, -1)) if hermitian else x, rcond)


def lstsq(x, y, rcond=None, driver="gelsy"):
    solution, residuals, rank, values = np.linalg.lstsq(x, y, rcond)
    rank = np.zeros(0, "int32") if driver == "gels" else np.int32(rank)
    return (
        solution,
        residuals[: 0 if driver == "gelsy" else None],
        rank,
        values[: None if driver == "gelsd" else 0],
    )


def matrix_rank(x, tol=None, hermitian=False, atol=None, rtol=1e-5):
    values = np.linalg.svd(x, compute_uv=False)
    bound = (
        np.asarray(atol if tol is None else tol)
        if tol is not None or atol is not None
        else rtol * values.max(-1)
    )
    return (values > bound[..., None]).sum(-1)


def cov(x, rowvar=True, ddof=True, fweights=None, aweights=None):
    return np.cov(x, None, rowvar, ddof=int(ddof), fweights=fweights, aweights=aweights)


SHAPES = [Case(tame(2, 3, 3)), Case(tame(4, 2)), Case(tame(2, 4)), Case(tame(1, 1))]
LOW_RANK = T.of(np.outer([1, 2, 3, 4], [1, -1, 2]) + np.outer([0, 1, 0, 2], [2, 1, 1]))
ROWS = [
    row(
        "linalg.cholesky",
        hermitian(lambda x, upper=False: np.linalg.cholesky(x, upper=upper)),
        [Case(rising(2, 3, 3)), Case(rising(4, 4), True), Case(T(0, 2, 2))],
        [
            Raises(
                ValueError,
                "positive definite, from its row number 2",
                Case(T.of([[1.0, 2], [2, 1]])),
            ),
        ],
        call=hermitian(L.cholesky),
    ),
    row(
        "linalg.lu",
        lu,
        [Case(tame(3, 3)), *SHAPES[1:], Case(tame(3, 3), get_infos=True)],
        [MATRICES, Raises(ValueError, "pivot", Case(T(2, 2), False))],
    ),
    row("_C_ops.lu", lambda x: lu(x, get_infos=True), [Case(tame(3, 3))], [MATRICES]),
    row("linalg.lu_unpack", lambda x: x, SHAPES, [MATRICES], call=unpacked),
    row(
        "linalg.lu_solve",
        lu_solve,
        [
            Case(T(3, 2), tame(2, 3, 3)),
            Case(T(2, 3, 1), tame(3, 3), "T"),
            Case(T(3, 2), tame(3, 3), "C"),
        ],
        [Raises(ValueError, "3 rows", Case(T(2, 2), tame(3, 3)))],
        call=lambda b, x, *more: L.lu_solve(b, *L.lu(x), *more),
    ),
    row(
        "linalg.qr",
        lambda *args: np.linalg.qr(*args)[:],
        [
            *SHAPES,
            Case(tame(3, 2), "r"),
            Case(tame(3, 2), "complete").using(grad=0),
            Case(T(3, 0), "complete").using(grad=0),
        ],
        [MATRICES, Raises(ValueError, "mode", Case(T(2, 2), "raw"))],
    ),
    row(
        "_C_ops.qr",
        lambda x, mode: tuple(np.linalg.qr(x)),
        [Case(tame(3, 2), "r")],
        [Raises(ValueError, "mode", Case(T(2, 2), "raw"))],
    ),
    row(
        "linalg.householder_product",
        reflections,
        [Case(T(2, 4, 3), T(2, 3)), Case(T(3, 3), T.of([0.0, 1.5]))],
        [Raises(ValueError, "m >= n >= k", Case(T(2, 3), T(2)))],
    ),
    row(
        "linalg.ormqr",
        ormqr,
        [Case(T(3, 3), T(2), T(3, 2)), Case(T(3, 3), T(3), T(2, 3), False, True)],
        [Raises(ValueError, "rows", Case(T(3, 3), T(3), T(2, 2)))],
    ),
    row(
        "linalg.svd",
        through_svd(np.linalg.svd),
        [*SHAPES, Case(tame(4, 2), True), Case(tame(2, 3), True)],
        [MATRICES, NOT_FINITE],
        call=through_svd(L.svd),
    ),
    row("linalg.svdvals", np.linalg.svdvals, SHAPES, [MATRICES, NOT_FINITE]),
    row(
        "linalg.svd_lowrank",
        lambda x, q=None, M=0: x - M,
        [Case(tame(2, 4, 3)), Case(LOW_RANK, 2).using(grad=0), Case(tame(3, 4), M=T(1, 4))],
        [Raises(ValueError, "q must be from 0 to 2", Case(T(2, 3), 3))],
        WIDE_FLOATS,
        call=leading(L.svd_lowrank),
        grad=0,
    ),
    row(
        "linalg.pca_lowrank",
        lambda x, center=True: x - x.mean(-2, keepdims=True) * center,
        [Case(tame(5, 3)), Case(tame(5, 3), center=False)],
        [MATRICES],
        WIDE_FLOATS,
        call=leading(L.pca_lowrank),
        grad=0,
    ),
    row(
        "linalg.eig",
        eig_reference,
        [Case(rising(2, 3, 3)), Case(T.of([[0.0, -2, 0], [1, 0.5, 0], [1, 1, 3]]))],
        [SQUARE, NOT_FINITE],
        call=through_eig,
    ),
    row(
        "linalg.eigvals",
        lambda x: np.trace(x @ x @ x, 0, -2, -1).astype("complex128"),
        [Case(rising(2, 3, 3)), Case(T.of([[0.0, -2], [1, 0.5]]))],
        [SQUARE, NOT_FINITE],
        call=lambda x: (L.eigvals(x) ** 3).sum(-1),
    ),
    row(
        "linalg.eigh",
        through_eigh(np.linalg.eigh),
        [Case(rising(2, 3, 3)), Case(rising(4, 4), "U")],
        [NOT_FINITE],
        call=through_eigh(L.eigh),
    ),
    row(
        "linalg.eigvalsh",
        np.linalg.eigvalsh,
        [
            Case(rising(2, 3, 3)),
            Case(T(3, 3), "U"),
            Case(rising(3, 3)).using(
                call=hermitian(L.eigvalsh), reference=hermitian(np.linalg.eigvalsh), grad=2
            ),
        ],
        [SQUARE, Raises(ValueError, "UPLO", Case(T(2, 2), "X"))],
        grad=0,
    ),
    row(
        "linalg.matrix_rank",
        matrix_rank,
        [
            Case(LOW_RANK),
            Case(tame(2, 3, 3), np.array([3.0, 5])),
            Case(tame(3, 4), atol=3),
            Case(tame(3, 3), rtol=0.5),
            Case(T.of(SINGULAR), hermitian=True),
        ],
        [Raises(ValueError, "tol cannot", Case(T(2, 2), 1, atol=1))],
        grad=0,
    ),
    row(
        "linalg.pinv",
        pinv,
        [
            *SHAPES,
            Case(T.of(np.eye(3))),
            Case(LOW_RANK, 1e-4).using(grad=0),
            Case(rising(3, 3), hermitian=True),
            Case(tame(3, 2), T.of([1e-3, 1e-2])),
        ],
        [MATRICES],
    ),
    row(
        "linalg.lstsq",
        lstsq,
        [
            Case(tame(4, 2), T(4, 3)),
            *(Case(tame(4, 2), T(4, 1), None, way).using(grad=0) for way in ("gels", "gelsd")),
            Case(tame(2, 4), T(2, 1)),
        ],
        [Raises(ValueError, "rows", Case(T(3, 2), T(2, 2)))],
    ),
    row(
        "linalg.cond",
        np.linalg.cond,
        [Case(tame(2, 4, 3)), *(Case(tame(3, 3), p) for p in (-2, 1, np.inf, "fro", "nuc"))],
        [MATRICES],
    ),
    row(
        "linalg.solve",
        solve,
        [
            Case(tame(3, 3), T(2, 3, 1)),
            Case(tame(2, 3, 3), T(3, 2)),
            Case(tame(2, 3, 3), T(2, 3)),
            Case(tame(3, 3), T(2, 3), False),
            Case(tame(3, 3), T(3), False),
            Case(T.of([2 * np.eye(3), np.tri(3)]), T(2, 3), False),
            Case(T(0, 0), T(0, 2)),
        ],
        [
            Raises(ValueError, "singular", Case(T.of(SINGULAR), T(2))),
            Raises(ValueError, "does not fit", Case(T(3, 3), T(2, 2))),
        ],
    ),
    row(
        "inverse",
        np.linalg.inv,
        [
            Case(tame(2, 3, 3)),
            Case(T(4, 1, 1, low=1, high=2)),
            Case(T(0, 2, 2)),
            Case(tame(300, 300)).using(grad=0),
        ],
        [SQUARE, Raises(ValueError, "singular", Case(T.of(SINGULAR)))],
    ),
    row(
        "linalg.triangular_solve",
        triangular_solve,
        [
            Case(rising(2, 3, 3), T(3, 2)),
            Case(rising(3, 3), T(2, 3, 1), False, True),
            Case(T(3, 3), T(3, 3), unitriangular=True),
        ],
        [Raises(ValueError, "does not fit", Case(T(3, 3), T(3)))],
    ),
    row(
        "linalg.cholesky_solve",
        cholesky_solve,
        [Case(T(2, 3, 2), rising(3, 3)), Case(T(3, 1), rising(3, 3), True)],
        [Raises(ValueError, "does not fit", Case(T(2, 2), T(3, 3)))],
    ),
    row(
        "linalg.cholesky_inverse",
        lambda x, upper=False: np.linalg.inv(H(x) @ x if upper else x @ H(x)),
        [Case(rising(3, 3)), Case(rising(2, 2), True)],
        [SQUARE],
    ),
    row(
        "linalg.det",
        np.linalg.det,
        [
            Case(T(2, 3, 3)),
            Case(T.of(SINGULAR)).using(grad=1),
            Case(T.of(np.zeros((3, 3)))).using(grad=1),
            Case(T(0, 0)),
        ],
        [SQUARE],
    ),
    row(
        "linalg.slogdet",
        lambda x: np.stack(np.linalg.slogdet(x)),
        [Case(tame(2, 3, 3)), Case(T.of(SINGULAR)).using(grad=0)],
        [SQUARE],
    ),
    row("compat.slogdet", lambda x: tuple(np.linalg.slogdet(x)), [Case(tame(2, 3, 3))], [SQUARE]),
    row(
        "linalg.matrix_power",
        np.linalg.matrix_power,
        [Case(T(2, 3, 3), 5), Case(T(2, 2), 0).using(grad=0), Case(tame(3, 3), -2)],
        [Raises(ValueError, "square", Case(T(2, 3), 2))],
    ),
    row(
        "linalg.matrix_exp",
        each(scipy.linalg.expm),
        [Case(T(2, 3, 3)), Case(T.of([[[0.0, 30], [-30, 0]], [[0, 0.1], [0, 0]]]))],
        [SQUARE],
        FLOATS,
    ),
    row(
        "vecdot",
        lambda x, y, axis=-1: np.vecdot(x, y, axis=axis),
        [
            Case(T(2, 3), T(3)),
            Case(T(2, 3), T(2, 1), 0),
            Case(T.of([2**15] * 4), T.of([2**15] * 4)).using(
                dtypes=["int32"], reference=lambda x, y: np.int64(2**32)
            ),
        ],
        [Raises(ValueError, "axis", Case(T(2), T(2), 3))],
    ),
    row(
        "linalg.multi_dot",
        np.linalg.multi_dot,
        [Case([T(4, 2), T(2, 5), T(5, 3)]), Case([T(3), T(3, 2), T(2, 2), T(2)])],
        [Raises(ValueError, "at least 2", Case([T(2, 2)]))],
    ),
    row(
        "linalg.cov",
        cov,
        [
            Case(T(3, 5)),
            Case(T(4)),
            Case(T(4, 2), False, False),
            Case(T(1, 4), False).using(reference=lambda x, rowvar: cov(x)),
            Case(T(2, 3), fweights=np.array([1, 3, 2]), aweights=np.array([0.5, 1, 2])),
        ],
        [Raises(ValueError, "negative, got -1", Case(T(2, 2), fweights=np.array([1, -1])))],
    ),
    row(
        "linalg.corrcoef",
        lambda x, rowvar=True: np.corrcoef(x, rowvar=rowvar),
        [Case(T(3, 5)), Case(T(4, 2), False)],
        [Raises(ValueError, "axes", Case(T(2, 2, 2)))],
    ),
]
