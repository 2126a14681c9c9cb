"""One case of the op table, exported with free sizes, and the answers that the file must give."""

import numpy as np
from harness import paddle
from trial import USER_ERRORS, Trial


def export(op, case, prefix, free, empty=False):
    """Saves the case, with a free size for each axis of a random tensor that `free` picks.

    Returns pairs of inputs and outputs: the case's own, then some with a size made 1 or larger,
    or with `empty` made 0.
    """
    trial = Trial(op, case)
    outline = Trial(op, case, reshape=lambda shape: tuple(n + (n in free) for n in shape))
    specs = []
    for x, grown in zip(trial.tensors(), outline.inputs, strict=True):
        shape = [n if n == m else None for n, m in zip(x.shape, grown.data.shape, strict=True)]
        specs.append(paddle.static.InputSpec(shape, x.dtype))
    call = paddle.jit.not_to_static(lambda *tensors: trial.run(tensors, seed=None))
    paddle.jit.save(call, prefix, specs)

    runs = []
    changes = [(n, m) for n in sorted(free) for m in ([0] if empty else [1, n + 3])]
    for old, new in [(0, 0), *changes]:
        try:
            other = Trial(op, case, reshape=lambda s: tuple(new if n == old else n for n in s))  # noqa: B023
            outputs = [np.array(y.numpy()) for y in other.run(other.tensors())]
        except USER_ERRORS:
            continue
        runs.append(([x.data for x in other.inputs], outputs))
    return runs


def sizes_of(op, case):
    return {n for x in Trial(op, case).inputs for n in x.data.shape} - {0, 1}
