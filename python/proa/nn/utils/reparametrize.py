"""Weights that a hook computes from other parameters before each call."""

from __future__ import annotations

from typing import Any, TypeVar

import proa
from proa import Tensor, _C_ops
from proa.framework.settings import capturing
from proa.nn import functional as F
from proa.nn.initializer import Assign
from proa.nn.layer.common import Linear
from proa.nn.layer.conv import Conv1DTranspose, Conv2DTranspose, Conv3DTranspose
from proa.nn.layer.layers import Layer
from proa.nn.parameter import Parameter

AnyLayer = TypeVar("AnyLayer", bound=Layer)


def _parameter(caller: str, layer: Layer, name: str, dim: int | None) -> Parameter:
    weight = layer._parameters.get(name)
    if weight is None:
        raise ValueError(f"{caller}: {type(layer).__name__} has no parameter {name!r}")
    if dim is not None and not -weight.ndim <= dim < weight.ndim:
        raise ValueError(f"{caller}: dim {dim} is no axis of the shape {list(weight.shape)}")
    return weight


def _parameter_holding(layer: Layer, values: Tensor) -> Any:
    return layer.create_parameter(values.shape, Assign(values), values.dtype)


def _norm_except(x: Tensor, dim: int | None) -> Tensor:
    rows = x.flatten() if dim is None else x.moveaxis(dim, 0).reshape([0, -1])
    return (rows.square().sum(-1) + 1e-12).sqrt()


class WeightNorm:
    """The hook that sets the weight to the direction of `NAME_v`, with the length `NAME_g`."""

    def __init__(self, name: str, dim: int | None) -> None:
        self.name = name
        self.dim = dim

    def __call__(self, layer: Layer, inputs: Any) -> None:
        v, g = getattr(layer, f"{self.name}_v"), getattr(layer, f"{self.name}_g")
        shape = [-1 if axis == self.dim else 1 for axis in range(v.ndim)]
        setattr(layer, self.name, v * (g / _norm_except(v, self.dim)).reshape(shape))


@capturing(None)
def weight_norm(layer: AnyLayer, name: str = "weight", dim: int | None = 0) -> AnyLayer:
    """Trains a weight's length and direction apart: one length for each index of axis `dim`.

    With None or -1, there is one length in all.
    """
    weight = _parameter("weight_norm", layer, name, dim).detach()
    hook = WeightNorm(name, None if dim is None or dim == -1 else dim % weight.ndim)
    delattr(layer, name)
    layer.add_parameter(f"{name}_v", _parameter_holding(layer, weight))
    layer.add_parameter(f"{name}_g", _parameter_holding(layer, _norm_except(weight, hook.dim)))
    hook(layer, ())
    layer.register_forward_pre_hook(hook)
    return layer


@capturing(None)
def remove_weight_norm(layer: AnyLayer, name: str = "weight") -> AnyLayer:
    """Makes the weight a plain parameter again, with its present value."""
    for key, hook in layer._forward_pre_hooks.items():
        if isinstance(hook, WeightNorm) and hook.name == name:
            del layer._forward_pre_hooks[key]
            hook(layer, ())
            delattr(layer, f"{name}_v")
            delattr(layer, f"{name}_g")
            setattr(layer, name, _parameter_holding(layer, getattr(layer, name)))
            return layer
    raise ValueError(f"remove_weight_norm: {type(layer).__name__} has no weight norm on {name!r}")


class SpectralNorm:
    """The hook that sets the weight to `NAME_orig` over its largest singular value."""

    def __init__(self, name: str, n_power_iterations: int, dim: int, eps: float) -> None:
        self.name = name
        self.n_power_iterations = n_power_iterations
        self.dim = dim
        self.eps = eps

    def __call__(self, layer: Layer, inputs: Any) -> None:
        original, u, v = (getattr(layer, self.name + end) for end in ("_orig", "_u", "_v"))
        iterations = self.n_power_iterations if layer.training else 0
        results = _C_ops.spectrally_normalized(original, u, v, self.dim, iterations, self.eps)
        for end, result in zip(("", "_u", "_v"), results, strict=True):
            setattr(layer, self.name + end, result)


@capturing(None)
def spectral_norm(
    layer: AnyLayer,
    name: str = "weight",
    n_power_iterations: int = 1,
    eps: float = 1e-12,
    dim: int | None = None,
) -> AnyLayer:
    """Keeps a weight's largest singular value at 1. By default `dim` is the axis of outputs."""
    if n_power_iterations <= 0:
        raise ValueError(
            f"spectral_norm: n_power_iterations must be positive, got {n_power_iterations}"
        )
    if dim is None:
        dim = int(isinstance(layer, Linear | Conv1DTranspose | Conv2DTranspose | Conv3DTranspose))
    weight = _parameter("spectral_norm", layer, name, dim)
    delattr(layer, name)
    layer.add_parameter(f"{name}_orig", weight)
    setattr(layer, name, weight.clone())
    rows = weight.shape[dim]
    for end, size in (("_u", rows), ("_v", weight.size // rows)):
        start = F.normalize(
            proa.randn([size], weight.dtype, device=weight.place), axis=0, epsilon=eps
        )
        layer.register_buffer(name + end, start)
    layer.register_forward_pre_hook(SpectralNorm(name, n_power_iterations, dim, eps))
    return layer
