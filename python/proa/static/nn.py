"""Control flow, and layers as functions, each call of which makes new parameters."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import proa
from proa import Tensor, nn
from proa._modules import left_out_names
from proa.base.layer_helper import LayerHelper
from proa.nn import functional as F
from proa.nn.param_attr import AttrLike
from proa.static.control_flow import case, cond, switch_case, while_loop
from proa.static.extras import py_func

__all__ = ["case", "cond", "py_func", "switch_case", "while_loop"]
__getattr__ = left_out_names(__name__)


def _activated(x: Tensor, act: str | None) -> Tensor:
    return x if act is None else (getattr(F, act, None) or getattr(proa, act))(x)


def _parameters(kind: str, name: str | None, dtype: Any) -> Callable[..., Any]:
    """Makes those of one call, each from a shape, an attr, and a constant if it starts as one."""
    helper = LayerHelper(name or kind)

    def make(shape: Sequence[int], attr: AttrLike, fill: float | None = None) -> Any:
        initializer = None if fill is None else nn.initializer.Constant(fill)
        return helper.create_parameter(attr, shape, dtype, fill == 0, initializer)

    return make


def fc(
    x: Tensor | Sequence[Tensor],
    size: int,
    num_flatten_dims: int = 1,
    weight_attr: AttrLike = None,
    bias_attr: AttrLike = None,
    activation: str | None = None,
    name: str | None = None,
) -> Tensor:
    """A linear map of the axes from `num_flatten_dims` on; for several inputs, their sum."""
    inputs = [x] if isinstance(x, Tensor) else list(x)
    make = _parameters("fc", name, inputs[0].dtype)
    attrs = weight_attr if isinstance(weight_attr, list) else [weight_attr] * len(inputs)
    rows = [each.flatten(num_flatten_dims) for each in inputs]
    parts = [r @ make([r.shape[-1], size], a) for r, a in zip(rows, attrs, strict=True)]
    total, bias = sum(parts[1:], parts[0]), make([size], bias_attr, 0)
    return _activated(total if bias is None else total + bias, activation)


def embedding(
    input: Tensor,
    size: Sequence[int],
    is_sparse: bool = False,
    is_distributed: bool = False,
    padding_idx: int | None = None,
    param_attr: AttrLike = None,
    dtype: Any = "float32",
) -> Tensor:
    """The rows of a new table of shape `size`."""
    table = _parameters("embedding", None, dtype)(size, param_attr)
    return F.embedding(input, table, padding_idx=padding_idx)


def _convolution(layer: Callable[..., nn.Layer], default_format: str) -> Callable[..., Tensor]:
    def convolve(
        input: Tensor,
        num_filters: int,
        filter_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int | None = None,
        param_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        use_cudnn: bool = True,
        act: str | None = None,
        name: str | None = None,
        data_format: str = default_format,
    ) -> Tensor:
        """A new convolution layer, applied."""
        made = layer(
            input.shape[data_format.index("C")], num_filters, filter_size, stride, padding,
            dilation, groups or 1, weight_attr=param_attr, bias_attr=bias_attr,
            data_format=data_format,
        )  # fmt: skip
        return _activated(made.to(dtype=input.dtype)(input), act)

    return convolve


conv2d, conv3d = _convolution(nn.Conv2D, "NCHW"), _convolution(nn.Conv3D, "NCDHW")


def batch_norm(
    input: Tensor,
    act: str | None = None,
    is_test: bool = False,
    momentum: float = 0.9,
    epsilon: float = 1e-05,
    param_attr: AttrLike = None,
    bias_attr: AttrLike = None,
    data_layout: str = "NCHW",
    in_place: bool = False,
    name: str | None = None,
    moving_mean_name: str | None = None,
    moving_variance_name: str | None = None,
    do_model_average_for_mean_and_var: bool = True,
    use_global_stats: bool = False,
) -> Tensor:
    """Batch norm with new statistics, scale and bias."""
    make = _parameters("batch_norm", name, input.dtype)
    shape = [input.shape[1 if data_layout == "NCHW" else -1]]
    weight, bias = make(shape, param_attr, 1), make(shape, bias_attr, 0)
    mean, variance = (
        make(shape, proa.ParamAttr(own, nn.initializer.Constant(fill), trainable=False))
        for own, fill in [(moving_mean_name, 0), (moving_variance_name, 1)]
    )
    options = not is_test, momentum, epsilon, data_layout, use_global_stats or None
    return _activated(F.batch_norm(input, mean, variance, weight, bias, *options), act)


def layer_norm(
    input: Tensor,
    scale: bool = True,
    shift: bool = True,
    begin_norm_axis: int = 1,
    epsilon: float = 1e-05,
    param_attr: AttrLike = None,
    bias_attr: AttrLike = None,
    act: str | None = None,
    name: str | None = None,
) -> Tensor:
    """Layer norm of the axes from `begin_norm_axis` on."""
    make, shape = _parameters("layer_norm", name, input.dtype), input.shape[begin_norm_axis:]
    weight = make([math.prod(shape)], param_attr, 1) if scale else None
    bias = make([math.prod(shape)], bias_attr, 0) if shift else None
    return _activated(F.layer_norm(input, shape, weight, bias, epsilon), act)


def prelu(
    x: Tensor,
    mode: str,
    param_attr: AttrLike = None,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """A leaky relu that learns one slope for "all", each "channel" or each "element"."""
    shapes = {"all": [1], "channel": [x.shape[1 if data_format[1] == "C" else -1]]}
    if mode not in ("all", "channel", "element"):
        raise ValueError(f"prelu: mode must be 'all', 'channel' or 'element', got {mode!r}")
    slope = _parameters("prelu", name, x.dtype)(shapes.get(mode, x.shape[1:]), param_attr, 0.25)
    return F.prelu(x, slope, data_format) if mode in shapes else proa.where(x > 0, x, x * slope)


def spectral_norm(
    weight: Tensor, dim: int = 0, power_iters: int = 1, eps: float = 1e-12, name: str | None = None
) -> Tensor:
    """`weight`, divided by an estimate of its largest singular value."""
    return nn.SpectralNorm(weight.shape, dim, power_iters, eps, weight.dtype)(weight)


def static_pylayer(
    forward_fn: Callable[..., Any],
    inputs: Sequence[Any],
    backward_fn: Callable[..., Any] | None = None,
    name: str | None = None,
) -> Any:
    """`forward_fn(*inputs)`, with `backward_fn` for its gradient, or else with none."""
    if backward_fn is None:
        with proa.no_grad():
            return forward_fn(*inputs)

    methods = {
        "forward": staticmethod(lambda _, *given: forward_fn(*given)),
        "backward": staticmethod(lambda _, *gradients: backward_fn(*gradients)),
    }
    layer: Any = type("StaticPyLayer", (proa.autograd.PyLayer,), methods)
    return layer.apply(*inputs)
