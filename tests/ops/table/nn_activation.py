"""Activations and softmax."""

import numpy as np
from harness import COMPLEX, INEXACT, Case, Op, Raises, T, paddle
from scipy import special

INTEGER_INPUT = Raises(RuntimeError, "dtype", Case(T(3, dtype="int64")))
EXTREMES = Case(T.of([-500, -30, -1e-3, 1e-3, 30, 500]))
WITH_NAN = Case(T.of([np.nan, 1, -1])).using(grad=0)


def activation(name, reference, *cases, errors=(), **fields):
    return Op(
        f"nn.functional.{name}",
        reference,
        cases=[Case(T(3, 7, low=-8, high=8)), EXTREMES, WITH_NAN, *cases],
        errors=[INTEGER_INPUT, *errors],
        kernels=1,
        any_shape=True,
        **fields,
    )


def of_complex(reference=None):
    own = {"reference": reference} if reference else {}
    return Case(T(19, low=-5, high=5)).using(dtypes=COMPLEX, **own)


def elu(x, alpha=1.0, width=1.0):
    return np.where(x > 0, x, alpha * np.expm1(x / width))


def gelu(x, approximate=False):
    if approximate in (True, "tanh"):
        return x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))) / 2
    return x * special.ndtr(x)


def softplus(x, beta=1, threshold=20):
    return np.where(beta * x > threshold, x, np.logaddexp(beta * x, 0) / beta)


def prelu(x, weight, data_format="NCHW"):
    if weight.size > 1 and data_format[1] == "C":
        weight = weight.reshape([-1] + [1] * (x.ndim - 2))
    return np.where(x > 0, x, x * weight)


def glu(x, axis=-1):
    a, b = np.split(x, 2, axis)
    return a * special.expit(b)


def swiglu(x, y=None):
    x, y = np.split(x, 2, -1) if y is None else (x, y)
    return x * special.expit(x) * y


def maxout(x, groups, axis=1):
    x = np.moveaxis(x, axis, -1)
    return np.moveaxis(x.reshape(*x.shape[:-1], x.shape[-1] // groups, groups).max(-1), -1, axis)


def log_softmax(x, axis=-1, dtype=None):
    if x.ndim == 0:
        return np.zeros(())
    shifted = x - x.astype("float64").max(axis, keepdims=True, initial=-np.inf)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


def softmax(x, axis=-1, dtype=None):
    return np.exp(log_softmax(x, axis))


def softmax_row(name, reference):
    return Op(
        name,
        reference,
        cases=[
            Case(T(3, 37)),
            Case(T(4, 5, 19), 1),
            Case(T(70)),
            Case(T.of([[5, -95, -495], [1000, 999, -np.inf]])).using(grad=0),
            Case(T(2, 3, dtype="int64"), dtype="float64"),
        ],
        errors=[INTEGER_INPUT, Raises(ValueError, "axis", Case(T(2, 3), 2))],
        kernels=1,
        any_shape=True,
    )


def check_gumbel(out, x, temperature=1.0, hard=False, axis=-1):
    np.testing.assert_allclose(out.sum(axis), 1, atol=2e-2)
    assert not hard or np.isin(out, [0, 1]).all()
    if x.size > 1000:
        np.testing.assert_allclose(out.mean(0), softmax(x[0]), atol=0.03)


def silu_in_place(x):
    assert paddle.nn.functional.silu(x, inplace=True) is x


ROWS = [
    activation("relu", lambda x: np.maximum(x, 0)),
    activation("relu6", lambda x: np.clip(x, 0, 6)),
    activation("leaky_relu", lambda x, slope=0.01: np.where(x < 0, x * slope, x), Case(T(9), 2.5)),
    activation("elu", elu, Case(T(9), 0.3)),
    activation(
        "selu",
        lambda x, scale=1.0507009873554805, alpha=1.6732632423543772: scale * elu(x, alpha),
        Case(T(9), 1.5, 2.0),
        errors=[
            Raises(ValueError, "scale", Case(T(2), 1.0)),
            Raises(ValueError, "alpha", Case(T(2), alpha=-1.0)),
        ],
    ),
    activation(
        "celu",
        lambda x, alpha=1.0: elu(x, alpha, alpha),
        Case(T(9), 0.3),
        errors=[Raises(ZeroDivisionError, "alpha", Case(T(2), 0))],
    ),
    activation(
        "gelu",
        gelu,
        Case(T(19), True),
        Case(T(9), approximate="tanh"),
        Case(T(9), approximate="none"),
        errors=[Raises(ValueError, "approximate", Case(T(2), "erf"))],
    ),
    activation("swish", lambda x: x / (1 + np.exp(-x))),
    activation(
        "silu",
        lambda x: x / (1 + np.exp(-x)),
        Case(T(5)).using(dtypes=INEXACT),
        Case(T(5)).using(call=silu_in_place, updates=[0]),
    ),
    activation("mish", lambda x: x * np.tanh(np.logaddexp(x, 0))),
    activation(
        "hardsigmoid",
        lambda x, slope=0.1666667, offset=0.5: np.clip(x * slope + offset, 0, 1),
        Case(T(9), 0.2, 0.4),
    ),
    activation("hardswish", lambda x: x * np.clip(x + 3, 0, 6) / 6, of_complex()),
    activation("hardtanh", lambda x, low=-1, high=1: np.clip(x, low, high), Case(T(9), -0.2, 0.5)),
    activation(
        "hardshrink",
        lambda x, threshold=0.5: np.where(abs(x) < threshold, 0, x),
        Case(T.of([-1, 1, 0.9]), 1.0).using(grad=0),
    ),
    activation(
        "softshrink",
        lambda x, threshold=0.5: x - np.clip(x, -threshold, threshold),
        Case(T(9), 1.0),
        errors=[Raises(ValueError, "threshold", Case(T(2), -1))],
    ),
    activation("tanhshrink", lambda x: x - np.tanh(x)),
    activation(
        "softplus",
        softplus,
        Case(T(19), 2, 1),
        Case(T.of([0.0])),
        of_complex(lambda x: np.log1p(np.exp(x))),
    ),
    activation("softsign", lambda x: x / (1 + abs(x)), of_complex()),
    activation(
        "log_sigmoid",
        special.log_expit,
        Case(T.of([0.0])),
        of_complex(lambda x: -np.log1p(np.exp(-x))),
    ),
    activation(
        "thresholded_relu",
        lambda x, threshold=1.0, value=0.0: np.where(x <= threshold, value, x),
        Case(T(9), 0.1, -2.0),
    ),
    Op(
        "nn.functional.prelu",
        prelu,
        cases=[Case(T(2, 3, 4, 5), T(3)), Case(T(2, 4, 5, 3), T(3), "NHWC"), Case(T(5), T(1))],
        errors=[Raises(AssertionError, "one per channel", Case(T(2, 3), T(2)))],
        kernels=1,
    ),
    Op(
        "nn.functional.glu",
        glu,
        cases=[Case(T(4, 6)), Case(T(2, 3, 5), axis=0)],
        errors=[Raises(ValueError, "even size", Case(T(4, 5)))],
        kernels=1,
    ),
    Op(
        "nn.functional.swiglu",
        swiglu,
        cases=[Case(T(4, 6), T(4, 6)), Case(T(2, 3, 4))],
        errors=[Raises(ValueError, "even size", Case(T(4, 5)))],
        kernels=1,
    ),
    Op(
        "nn.functional.maxout",
        maxout,
        cases=[Case(T(2, 6, 3, 4), 3), Case(T(2, 3, 3, 4), 2, -1)],
        errors=[
            Raises(ValueError, "groups must divide", Case(T(2, 6, 3, 4), 4)),
            Raises(ValueError, "axis", Case(T(2, 6, 4, 4), 2, 2)),
        ],
        kernels=1,
    ),
    softmax_row("nn.functional.softmax", softmax),
    softmax_row("nn.functional.log_softmax", log_softmax),
    Op(
        "softmax",
        lambda x, dim=None: softmax(x, int(x.ndim not in (0, 1, 3)) if dim is None else dim),
        cases=[Case(T(2, 3, 4)), Case(T(2, 3)), Case(T(2, 3, 4), dim=-1)],
        errors=[INTEGER_INPUT],
    ),
    Op(
        "nn.functional.gumbel_softmax",
        check=check_gumbel,
        random=True,
        cases=[
            Case(T(4, 6), 0.5),
            Case(T(4, 6), hard=True, axis=0).using(grad=0),
            Case(T.of([[0, 1, -1]] * 4000), hard=True).using(grad=0),
        ],
        errors=[Raises(ValueError, "temperature", Case(T(3), 0.0))],
    ),
]
