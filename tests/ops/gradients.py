"""Checks of gradients in a random direction, against central differences."""

import numpy as np
from harness import INEXACT, T, paddle
from trial import draw, dtype_of, stored, to_array, tolerance

STEP = 1e-6


def leaf(array):
    return paddle.to_tensor(array, stop_gradient=False)


def like(tensors, rng):
    return [stored(draw(T(*x.shape), dtype_of(x), rng), dtype_of(x)) for x in tensors]


def inner(lefts, rights):
    """The real inner product, under which a complex gradient is that of the two parts."""
    return sum(np.vdot(a, b).real for a, b in zip(lefts, rights, strict=True))


def pull_back(outs, inputs, weights, create_graph=False):
    """The gradients of the weighted outputs, with zeros for an input that they do not use."""
    live = [(out, w) for out, w in zip(outs, weights, strict=True) if not out.stop_gradient]
    grads = [None] * len(inputs)
    if live:
        outs, weights = map(list, zip(*live, strict=True))
        grads = paddle.grad(outs, inputs, weights, create_graph=create_graph, allow_unused=True)
    for x, grad in zip(inputs, grads, strict=True):
        assert grad is None or (grad.shape, grad.dtype) == (x.shape, x.dtype)
    zeros = [paddle.to_tensor(np.zeros_like(x.numpy())) for x in inputs]
    return [zero if grad is None else grad for zero, grad in zip(zeros, grads, strict=True)]


def check_against_differences(function, point, order, tol, rng):
    """`function` maps a list of tensors to a list of tensors."""
    inputs = [leaf(array) for array in point]
    outs = function(inputs)
    weights, direction = like(outs, rng), like(inputs, rng)
    grads = pull_back(outs, inputs, [paddle.to_tensor(w) for w in weights])

    def weighted(step):
        moved = [leaf(np.asarray(x + step * d)) for x, d in zip(point, direction, strict=True)]
        return inner(weights, [to_array(out) for out in function(moved)])

    slope = (weighted(STEP) - weighted(-STEP)) / (2 * STEP)
    assert np.isfinite(slope)
    np.testing.assert_allclose(inner(map(to_array, grads), direction), slope, rtol=tol, atol=tol)
    if order == 1:
        return

    def gradient(tensors):
        xs, ws = tensors[: len(point)], tensors[len(point) :]
        return pull_back(function(xs), xs, ws, create_graph=True)

    check_against_differences(gradient, point + weights, order - 1, tol, rng)


def as_function(trial):
    """The op as a function of its differentiable inputs, and their values."""
    varied = [item for item in trial.inputs if item.grad]

    def function(leaves):
        given = dict(zip(varied, leaves, strict=True))
        if trial.op.updates:
            given = {item: x.clone() for item, x in given.items()}
        outs = trial.run([given[item] if item.grad else item.tensor() for item in trial.inputs])
        return [out for out in outs if dtype_of(out) in INEXACT]

    return function, [item.data for item in varied]


def check_gradients(trial, order):
    function, point = as_function(trial)
    if point:
        with trial.named():
            tol = 1e-5 * trial.op.tol
            check_against_differences(function, point, order, tol, np.random.default_rng(1))


def check_narrow_gradients(trial):
    """The gradients in a narrow dtype are those of float64 at the same point."""
    function, point = as_function(trial)
    if not point:
        return
    with trial.named():
        narrow = [leaf(array) for array in point]
        wide = [leaf(to_array(x)) for x in narrow]
        narrow_outs, wide_outs = function(narrow), function(wide)
        weights = [paddle.to_tensor(w) for w in like(narrow_outs, np.random.default_rng(1))]
        wide_weights = [
            paddle.to_tensor(stored(to_array(w), dtype_of(out)))
            for w, out in zip(weights, wide_outs, strict=True)
        ]
        gots = pull_back(narrow_outs, narrow, weights)
        for got, want in zip(gots, pull_back(wide_outs, wide, wide_weights), strict=True):
            tol = 4 * trial.op.tol * tolerance(trial.dtype)
            scale = np.abs(to_array(want)).max(initial=1)
            np.testing.assert_allclose(to_array(got), to_array(want), rtol=tol, atol=tol * scale)
