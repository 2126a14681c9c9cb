"""The steps of recurrent cells."""

import numpy as np
from harness import Case, Op, Raises, T
from scipy.special import expit


def simple_rnn_step(projected, h, weight, bias, activation):
    total = projected + h @ weight.T + bias
    return np.tanh(total) if activation == "tanh" else np.maximum(total, 0)


def lstm_step(projected, h, c, weight, bias):
    i, f, g, o = np.split(projected + h @ weight.T + bias, 4, axis=1)
    c = expit(f) * c + expit(i) * np.tanh(g)
    return expit(o) * np.tanh(c), c


def gru_step(projected, h, weight, bias):
    x_r, x_z, x_c = np.split(projected, 3, axis=1)
    h_r, h_z, h_c = np.split(h @ weight.T + bias, 3, axis=1)
    z = expit(x_z + h_z)
    return z * h + (1 - z) * np.tanh(x_c + expit(x_r + h_r) * h_c)


ROWS = [
    Op(
        "_C_ops.rnn_projection",
        reference=lambda x, weight, bias: x @ weight.T + bias,
        cases=[Case(T(2, 3, 4), T(5, 4), T(5)), Case(T(2, 4), T(5, 4), T(5))],
        errors=[Raises(ValueError, "4 features", Case(T(2, 3), T(5, 4), T(5)))],
    ),
    Op(
        "_C_ops.simple_rnn_step",
        reference=simple_rnn_step,
        cases=[Case(T(2, 3), T(2, 3), T(3, 3), T(3), each) for each in ("tanh", "relu")],
        errors=[Raises(ValueError, "gates", Case(T(2, 3), T(4, 3), T(3, 3), T(3), "tanh"))],
    ),
    Op(
        "_C_ops.lstm_step",
        reference=lstm_step,
        cases=[
            Case(T(2, 12), T(2, 3), T(2, 3), T(12, 3), T(12)),
            Case(T(1, 12), T(1, 2), T(1, 3), T(12, 2), T(12)),
        ],
        errors=[Raises(ValueError, "4 gates", Case(T(2, 12), T(2, 3), T(2, 4), T(12, 3), T(12)))],
    ),
    Op(
        "_C_ops.gru_step",
        reference=gru_step,
        cases=[Case(T(2, 12), T(2, 4), T(12, 4), T(12))],
        errors=[Raises(ValueError, "bias", Case(T(2, 12), T(2, 4), T(12, 4), T(4)))],
    ),
]
