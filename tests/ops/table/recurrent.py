"""Recurrent cells, and stacks of them along a sequence."""

import numpy as np
from harness import Case, Op, Raises, T
from scipy.special import expit

GATES = {"LSTM": 4, "GRU": 3, "RNN_TANH": 1, "RNN_RELU": 1}


def rnn_step(x, states, weights, mode):
    w_ih, w_hh, b_ih, b_hh, *w_ho = weights
    a, b = x @ w_ih.T + b_ih, states[0] @ w_hh.T + b_hh
    if mode == "LSTM":
        i, f, g, o = np.split(a + b, 4, axis=1)
        c = expit(f) * states[1] + expit(i) * np.tanh(g)
        h = expit(o) * np.tanh(c)
        return h @ w_ho[0] if w_ho else h, c
    if mode == "GRU":
        (a_r, a_z, a_c), (b_r, b_z, b_c) = np.split(a, 3, axis=1), np.split(b, 3, axis=1)
        z = expit(a_z + b_z)
        return (z * states[0] + (1 - z) * np.tanh(a_c + expit(a_r + b_r) * b_c),)
    return (np.tanh(a + b) if mode == "RNN_TANH" else np.maximum(a + b, 0),)


def rnn(x, first, weights, lengths, *, is_bidirec, num_layers, mode, **_):
    ways = (1, -1)[: 1 + is_bidirec]
    running = np.arange(len(x))[:, None, None] < (len(x) if lengths is None else lengths[:, None])
    last = []
    for _ in range(num_layers):
        halves = []
        for way in ways:
            at = 2 * len(last)
            own = weights[at : at + 2] + weights[len(weights) // 2 + at :][:2]
            states = [each[len(last)] for each in first]
            halves.append(np.zeros((len(x), *states[0].shape)))
            for t in range(len(x))[::way]:
                new = rnn_step(x[t], states, own, mode)
                states = [np.where(running[t], *pair) for pair in zip(new, states, strict=True)]
                halves[-1][t] = states[0] * running[t]
            last.append(states)
        x = np.concatenate(halves, 2)
    return x, *map(np.stack, zip(*last, strict=True))


def without_dropout_state(*args, **kwargs):
    from proa import _C_ops

    outputs, _, *states = _C_ops.rnn(*args, **kwargs)
    return outputs, *states


def cell(mode, batch=2, hidden=3):
    rows, states = GATES[mode] * hidden, [T(batch, hidden) for _ in range(1 + (mode == "LSTM"))]
    return Case(T(batch, 4), states, [T(rows, 4), T(rows, hidden), T(rows), T(rows)], mode)


def stack(mode, steps=3, batch=2, layers=1, ways=1, lengths=None, **changes):
    rows, cells = GATES[mode] * 2, layers * ways
    widths = [2 * ways if cell >= ways else 3 for cell in range(cells)]
    weights = [each for width in widths for each in (T(rows, width), T(rows, 2))]
    weights += [T(rows) for _ in weights]
    states = [T(cells, batch, 2) for _ in range(1 + (mode == "LSTM"))]
    settings = {"input_size": 3, "hidden_size": 2, "num_layers": layers, "mode": mode} | changes
    lengths = None if lengths is None else np.array(lengths)
    return Case(T(steps, batch, 3), states, weights, lengths, is_bidirec=ways == 2, **settings)


ROWS = [
    Op(
        "_C_ops.rnn_step",
        reference=rnn_step,
        tol=4,
        cases=[
            *map(cell, GATES),
            Case(T(1, 4), [T(1, 2), T(1, 3)], [T(12, 4), T(12, 2), T(12), T(12), T(3, 2)], "LSTM"),
        ],
        errors=[
            Raises(ValueError, "4 features", Case(T(2, 5), *cell("GRU").args[1:])),
            Raises(ValueError, "the state h", Case(T(5, 4), *cell("GRU").args[1:])),
            Raises(ValueError, "takes 2 states", Case(*cell("GRU").args[:3], "LSTM")),
            Raises(ValueError, "weight_ih", Case(*cell("GRU").args[:3], "RNN_TANH")),
        ],
    ),
    Op(
        "_C_ops.rnn",
        call=without_dropout_state,
        reference=rnn,
        tol=4,
        cases=[
            stack("RNN_TANH"),
            stack("RNN_RELU", steps=1, batch=1),
            stack("GRU", ways=2, lengths=[3, 1]),
            stack("LSTM", layers=2),
            stack("LSTM", steps=0),
        ],
        errors=[
            Raises(ValueError, "weight_ih", stack("GRU", hidden_size=5)),
            Raises(ValueError, "each state", stack("GRU", num_layers=2)),
            Raises(ValueError, "num_layers", stack("GRU", num_layers=0)),
            Raises(ValueError, "sequence_length", stack("GRU", lengths=[1])),
        ],
    ),
]
