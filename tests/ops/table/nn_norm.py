"""Normalisation layers."""

import numpy as np
from harness import Case, Op, Raises, T, paddle
from table.nn_window import in_any_format


def standardized(x, axes, epsilon):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + epsilon)


def per_channel(values, x, default):
    return default if values is None else values.reshape([-1] + [1] * (x.ndim - 2))


def affine(x, weight, bias):
    return x * per_channel(weight, x, 1) + per_channel(bias, x, 0)


def by_statistics(x, mean, var, epsilon):
    return affine(affine(x, None, -mean), (var + epsilon) ** -0.5, None)


def batch_norm(
    x, mean, var, weight=None, bias=None, training=False, momentum=0.9, epsilon=1e-5, **options
):
    axis = options.get("data_format", "NC").index("C")
    x, axes = np.moveaxis(x, axis, 1), (0, *range(2, x.ndim))
    if options.get("use_global_stats", not training):
        x = affine(by_statistics(x, mean, var, epsilon), weight, bias)
    elif x.size > x.shape[1]:
        mean = mean * momentum + x.mean(axes) * (1 - momentum)
        var = var * momentum + x.var(axes) * (1 - momentum)
        x = affine(standardized(x, axes, epsilon), weight, bias)
    return np.moveaxis(x, 1, axis), mean, var


@in_any_format
def instance_norm(x, mean=None, var=None, weight=None, bias=None, use_input_stats=True, eps=1e-5):
    if not use_input_stats:
        return affine(by_statistics(x, mean, var, eps), weight, bias)
    return affine(standardized(x, tuple(range(2, x.ndim)), eps), weight, bias)


@in_any_format
def group_norm(x, groups, epsilon=1e-5, weight=None, bias=None):
    out = standardized(x.reshape(len(x), groups, -1), 2, epsilon)
    return affine(out.reshape(x.shape), weight, bias)


def layer_norm(x, shape, weight=None, bias=None, epsilon=1e-5):
    out = standardized(x, tuple(range(-np.size(shape), 0)), epsilon)
    out = out if weight is None else out * weight.reshape(shape)
    return out if bias is None else out + bias.reshape(shape)


def rms_norm(x, shape, weight=1, eps=1e-5):
    axes = tuple(range(-len(shape), 0))
    inverse = ((x * x).mean(axes, keepdims=True) + eps) ** -0.5
    return x * inverse * weight, inverse.squeeze(axes)


@in_any_format
def local_response_norm(x, size, alpha=1e-4, beta=0.75, k=1.0):
    offsets = np.arange(x.shape[1]) - np.arange(x.shape[1])[:, None]
    near = (offsets >= -(size // 2)) & (offsets <= (size - 1) // 2)
    return x / (k + alpha * np.einsum("oc,nc...->no...", near, x * x) / size) ** beta


X = T(4, 6, 3, 5)
RUNNING = T(6, grad=False), T(6, low=0.5, grad=False)
AFFINE = T(6), T(6)
FAR_FROM_ZERO = T(40, 6, 50, low=10000, high=10001)

ROWS = [
    Op(
        "nn.functional.batch_norm",
        batch_norm,
        updates=[1, 2],
        grad=0,
        cases=[
            Case(X, *RUNNING, *AFFINE, True),
            Case(X, *RUNNING, *AFFINE),
            Case(T(4, 3, 5, 6), *RUNNING, None, None, True, 0.5, 0.1, data_format="NHWC"),
            Case(T(5, 6), *RUNNING, T(6), use_global_stats=False),
            Case(T(2, 6, 7), *RUNNING, None, T(6), True, use_global_stats=True),
            Case(T(1, 6, 1, 1), *RUNNING, *AFFINE, True),
            Case(FAR_FROM_ZERO, *RUNNING, training=True).using(grad=0, tol=200),
        ],
        errors=[
            Raises(ValueError, "running_mean", Case(X, T(5), T(6))),
            Raises(ValueError, "running_var", Case(X, T(6), T(5), training=True)),
            Raises(ValueError, "weight", Case(X, *RUNNING, T(5))),
            Raises(ValueError, "at least 2 axes", Case(T(6), *RUNNING)),
        ],
    ),
    # The running statistics follow x but take no gradient, so these cases leave them out.
    Op(
        "nn.functional.batch_norm",
        lambda *args, **kwargs: batch_norm(*args, **kwargs)[0],
        cases=[
            Case(X, *RUNNING, *AFFINE, True),
            Case(X, *RUNNING, *AFFINE),
            Case(T(4, 3, 6), *RUNNING, training=True, data_format="NLC"),
        ],
        call=lambda x, mean, var, *args, **kwargs: paddle.nn.functional.batch_norm(
            x, mean.clone(), var.clone(), *args, **kwargs
        ),
    ),
    Op(
        "nn.functional.instance_norm",
        instance_norm,
        cases=[
            Case(X, None, None, *AFFINE),
            Case(T(2, 5, 6), eps=0.1, data_format="NLC"),
            Case(X, *RUNNING, use_input_stats=False),
        ],
        errors=[Raises(ValueError, "are needed", Case(X, use_input_stats=False))],
    ),
    Op(
        "nn.functional.group_norm",
        group_norm,
        cases=[
            Case(X, 2, 1e-5, *AFFINE),
            Case(T(2, 3, 5, 6), 3, 0.1, T(6), data_format="NHWC"),
            Case(T(3, 6), 1),
            Case(X, 3, *AFFINE, 0.1).using(
                reference=lambda x, groups, weight, bias, eps: group_norm(
                    x, groups, eps, weight, bias
                )
            ),
            Case(T(2, 6, 7), 6, bias=T(6)),
        ],
        errors=[Raises(ValueError, "num_groups", Case(X, 4))],
    ),
    Op(
        "nn.functional.layer_norm",
        layer_norm,
        cases=[
            Case(T(2, 3, 37), 37, T(37), T(37)),
            Case(X, [3, 5], T(15), None, 0.1),
            Case(T(19), [19]),
            Case(FAR_FROM_ZERO, 50).using(grad=0, tol=500),
        ],
        errors=[
            Raises(ValueError, "normalized_shape", Case(X, [3])),
            Raises(ValueError, "bias", Case(X, 5, T(5), T(3))),
        ],
        kernels=1,
    ),
    Op(
        "nn.functional.rms_norm",
        rms_norm,
        dtypes=["float32", "float64"],
        cases=[Case(T(2, 3, 37), [37], T(37)), Case(X, [3, 5], eps=0.1)],
        errors=[Raises(ValueError, "normalized_shape", Case(X, [3]))],
    ),
    Op(
        "nn.functional.local_response_norm",
        local_response_norm,
        cases=[
            Case(X, 3, 0.5),
            Case(X, 40, 9.0),
            Case(T(2, 5, 6), 4, 0.3, 0.6, 2.0, data_format="NLC"),
        ],
        errors=[Raises(ValueError, "size", Case(X, 0))],
        kernels=1,
    ),
]
