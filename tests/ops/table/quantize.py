"""The ops that quantisation leaves in a saved model."""

import numpy as np
from harness import WIDE_FLOATS, Case, Op, Raises, T

#: With 3 bits and a scale of 3, each whole number is a level. Some are ties, and some out of range.
X = T.of([[0.5, 1.5, -2.5], [3.0, -0.25, 2.25]], grad=False)
WILD = T.of([[0.5, 1.5, -2.5], [7.0, -9.0, 0.75]], grad=False)
THREE, BY_ROW = T.of([3.0], grad=False), T.of([3.0, 6.0], grad=False)
AWAY = np.array([[1.0, 2, -3], [3, 0, 2]])


def row(name, *pairs, error):
    cases = [case.using(reference=lambda *_, answer=answer: answer) for case, answer in pairs]
    return Op(f"_C_ops.{name}", cases[0].overrides["reference"], cases, [error], WIDE_FLOATS, 0)


def linear(x, scale, axis, round_type=0, zero_point=None, only_observer=False):
    return Case(x, scale, zero_point, None, None, axis, 3, -4, 3, round_type, True, only_observer)


ROWS = [
    row(
        "quantize_linear",
        (linear(WILD, THREE, -1), np.array([[0.0, 2, -2], [3, -4, 1]])),
        (linear(WILD, BY_ROW, 0, round_type=1), np.array([[1.0, 2, -3], [3, -3, 0]])),
        (linear(T.of([0.3]), THREE, -1, only_observer=True), np.array([0.3])),
        error=Raises(NotImplementedError, "zero_point", linear(X, THREE, -1, zero_point=THREE)),
    ),
    row(
        "dequantize_linear",
        (linear(T.of(AWAY), BY_ROW, 0), AWAY * [[1], [2]]),
        (linear(AWAY.astype("int8"), THREE, -1), AWAY),
        error=Raises(ValueError, "scale must have 3", linear(X, BY_ROW, 1)),
    ),
    row(
        "fake_quantize_dequantize_abs_max",
        (Case(X, 3), (AWAY, np.array([3.0]))),
        (Case(T.of([0.0, 0.0])), (np.zeros(2), np.zeros(1))),
        error=Raises(ValueError, "bit_length", Case(X, 40)),
    ),
    row(
        "fake_channel_wise_quantize_dequantize_abs_max",
        (Case(X, 2, 1, 1), (np.array([[0, 1.5, -2.5], [3, 0, 2.5]]), np.array([3, 1.5, 2.5]))),
        error=Raises(ValueError, "quant_axis", Case(X, 8, 1, 2)),
    ),
    row(
        "fake_quantize_dequantize_moving_average_abs_max",
        (Case(X, THREE, None, None, 0.9, 3, True), (AWAY, np.array([3.0]))),
        error=Raises(NotImplementedError, "is_test", Case(X, THREE)),
    ),
]
