"""Functions of one element."""

import numpy as np
from harness import ALL, COMPLEX, FLOATS, INTEGERS, NUMBERS, REALS, Case, Op, Raises, T
from scipy import special

NAN, INF = np.nan, np.inf
EDGES = [0, 1, -1, 1e-20, 0.999, -2.5, 89, -89, 1e30, -1e30, INF, -INF, NAN]
NO_BOOL = [Raises(RuntimeError, "got bool", Case(T(2, dtype="bool")))]
NO_COMPLEX = [Raises(RuntimeError, "complex64", Case(T(2, dtype="complex64")))]


def unary(name, reference, dtypes=NUMBERS, errors=None, cases=(), low=None, high=None, **options):
    edges = Case(T.of(EDGES)).using(dtypes=("float64",), grad=0)
    cases = [Case(T(3, 37, low=low, high=high)), edges, *cases]
    return Op(name, reference, cases, errors, dtypes, any_shape=True, kernels=1, **options)


def smooth(name, reference, **options):
    """A function that turns integers into floats."""
    dtypes = (*FLOATS, *COMPLEX, "int32")
    return unary(
        name, lambda x: reference(x + 0.0 if x.dtype.kind == "i" else x), dtypes, **options
    )


def rounding(name, reference):
    return unary(name, lambda x: reference(x).astype(x.dtype), REALS, NO_COMPLEX)


def logit(x, eps=None):
    return special.logit(np.clip(x, eps, 1 - eps) if eps else x)


def nan_to_num(x, nan=0.0, posinf=None, neginf=None):
    largest = float(np.finfo("float32").max)
    return np.nan_to_num(x, nan=nan, posinf=posinf or largest, neginf=neginf or -largest)


COMPLEX_EDGES = Case(T.of([complex(1, INF), complex(NAN, 0), 1j])).using(dtypes=COMPLEX)
BOTH_SIDES = Case(T(40, low=-3, high=3)).using(dtypes=("complex128",))
ON_CUTS = Case(
    T.of([complex(a, b) for n in (2, -2) for z in (0.0, -0.0) for a, b in ((n, z), (z, n))])
).using(dtypes=COMPLEX, grad=0)

ROWS = [
    unary("neg", np.negative, errors=NO_BOOL),
    unary("abs", np.abs, errors=NO_BOOL),
    unary("sign", lambda x: x / abs(x) if np.iscomplexobj(x) else np.sign(x), errors=NO_BOOL),
    unary("square", np.square, errors=NO_BOOL),
    rounding("floor", np.floor),
    rounding("ceil", np.ceil),
    rounding("trunc", np.trunc),
    rounding("frac", lambda x: x - np.trunc(x)),
    unary(
        "round",
        np.round,
        errors=[*NO_BOOL, Raises(ValueError, "decimals", Case(T(2), -400))],
        cases=[
            Case(T.of([0.5, 1.5, 2.5, -0.5])).using(grad=0),
            Case(T(9), decimals=2).using(dtypes=("float64", "complex128", "int32")),
            Case(T.of([15, 25, -15, 34, 126]), -1).using(dtypes=("int32", "float32"), grad=0),
            Case(T.of([1e30]), 20).using(reference=lambda x, decimals: x, grad=0),
        ],
    ),
    smooth("reciprocal", np.reciprocal, low=0.2),
    smooth("sqrt", np.sqrt, low=0.2, cases=[BOTH_SIDES]),
    smooth("rsqrt", lambda x: 1 / np.sqrt(x), low=0.2),
    smooth("exp", np.exp),
    smooth("expm1", np.expm1),
    smooth("log", np.log, low=0.2, cases=[BOTH_SIDES]),
    smooth("log1p", np.log1p, low=-0.8),
    smooth("log2", np.log2, low=0.2),
    smooth("log10", np.log10, low=0.2, cases=[Case(T.of([0])).using(dtypes=COMPLEX, grad=0)]),
    smooth("sin", np.sin),
    smooth("cos", np.cos),
    smooth("tan", np.tan, low=-1.3, high=1.3),
    smooth("asin", np.arcsin, low=-0.9, high=0.9, cases=[BOTH_SIDES, ON_CUTS]),
    smooth("acos", np.arccos, low=-0.9, high=0.9, cases=[BOTH_SIDES, ON_CUTS]),
    smooth("atan", np.arctan, cases=[BOTH_SIDES, ON_CUTS]),
    smooth("sinh", np.sinh),
    smooth("cosh", np.cosh),
    smooth("tanh", np.tanh),
    smooth("asinh", np.arcsinh, cases=[BOTH_SIDES, ON_CUTS]),
    smooth("acosh", np.arccosh, low=1.1, cases=[BOTH_SIDES]),
    smooth("atanh", np.arctanh, low=-0.9, high=0.9, cases=[BOTH_SIDES, ON_CUTS]),
    smooth("deg2rad", lambda x: x * np.pi / 180),
    smooth("rad2deg", lambda x: x * 180 / np.pi),
    smooth("sigmoid", lambda x: 1 / (1 + np.exp(-x))),
    unary("erf", special.erf, (*FLOATS, "int64"), NO_COMPLEX),
    unary("logit", logit, FLOATS, NO_COMPLEX, [Case(T(20), 0.1)], low=0.05, high=0.95),
    Op(
        "atan2",
        np.arctan2,
        [
            Case(T(3, 37), T(37)),
            Case(T(9), T(9)).using(dtypes=INTEGERS[:2], result="float64"),
            Case(T.of([0, 0, -0.0, INF]), T.of([0, -1, -1, INF])).using(grad=0),
        ],
        [Raises(ValueError, r"\[2\].*\[3\]", Case(T(2), T(3)))],
        any_shape=True,
    ),
    unary("isnan", np.isnan, ALL, cases=[COMPLEX_EDGES], grad=0),
    unary("isinf", np.isinf, ALL, cases=[COMPLEX_EDGES], grad=0),
    unary("isfinite", np.isfinite, ALL, cases=[COMPLEX_EDGES], grad=0),
    Op(
        "nan_to_num",
        nan_to_num,
        [
            Case(T(9)),
            Case(T.of(EDGES)).using(dtypes=["float32"], grad=0),
            Case(T.of([NAN, INF, -INF, 2]), 1, 5, -7).using(dtypes=FLOATS, grad=0),
        ],
        NO_COMPLEX,
        REALS,
        any_shape=True,
    ),
]
