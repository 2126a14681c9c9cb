"""Layers that normalize each sample alone. Programs import batch norms from here too."""

from __future__ import annotations

import math
from collections.abc import Sequence, Sized
from typing import Any, ClassVar

import proa
from proa import Tensor, _C_ops
from proa.nn import functional as F
from proa.nn.initializer import Constant, Normal
from proa.nn.layer.arguments import (
    Sizes,
    aliases,
    check_choice,
    check_rank,
    default_format,
    per_axis,
)
from proa.nn.layer.batch_norm import BatchNorm as BatchNorm
from proa.nn.layer.batch_norm import BatchNorm1D as BatchNorm1D
from proa.nn.layer.batch_norm import BatchNorm2D as BatchNorm2D
from proa.nn.layer.batch_norm import BatchNorm3D as BatchNorm3D
from proa.nn.layer.batch_norm import SyncBatchNorm as SyncBatchNorm
from proa.nn.layer.batch_norm import _BatchNormBase as _BatchNormBase
from proa.nn.layer.layers import Layer
from proa.nn.layer.settings import settings
from proa.nn.param_attr import AttrLike, ParamAttr

__all__ = [
    "GroupNorm",
    "InstanceNorm1D",
    "InstanceNorm2D",
    "InstanceNorm3D",
    "LayerNorm",
    "LocalResponseNorm",
    "SpectralNorm",
]


class _ScaledNorm(Layer):
    """A normalization that is followed by a learned scale and shift."""

    def _create_scale_and_shift(
        self,
        size: int,
        weight_attr: AttrLike,
        bias_attr: AttrLike,
        dtype: Any = None,
        device: Any = None,
    ) -> tuple[Any, Any]:
        self._dtype = dtype or proa.get_default_dtype()
        self._weight_attr = weight_attr
        self._bias_attr = bias_attr
        scale = self.create_parameter([size], weight_attr, dtype, False, Constant(1.0), device)
        return scale, self.create_parameter([size], bias_attr, dtype, is_bias=True, device=device)


class LayerNorm(_ScaledNorm):
    """Normalizes over the last axes, of sizes `normalized_shape`. Its parameters are flat.

    >>> nn.LayerNorm(2)(paddle.to_tensor([[10.0, 30.0]])).round().tolist()
    [[-1.0, 1.0]]
    """

    _shown = ("_normalized_shape", "_epsilon")

    @aliases(eps="epsilon")
    def __init__(
        self,
        normalized_shape: Sizes,
        epsilon: float = 1e-5,
        *,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
        weight_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        name: str | None = None,
    ) -> None:
        super().__init__()
        axes = len(normalized_shape) if isinstance(normalized_shape, Sized) else 1
        self._normalized_shape = per_axis(self, "normalized_shape", normalized_shape, axes)
        self._epsilon = epsilon
        self.weight, self.bias = self._create_scale_and_shift(
            math.prod(self._normalized_shape),
            weight_attr if elementwise_affine else False,
            bias_attr if elementwise_affine and bias else False,
            dtype,
            device,
        )

    def forward(self, input: Tensor) -> Tensor:
        return F.layer_norm(input, self._normalized_shape, self.weight, self.bias, self._epsilon)


class GroupNorm(_ScaledNorm):
    """Normalizes each group of channels of each sample."""

    _shown = ("_num_groups", "_num_channels", "_epsilon")

    @aliases(eps="epsilon")
    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        epsilon: float = 1e-5,
        *,
        affine: bool = True,
        device: Any = None,
        dtype: Any = None,
        weight_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__()
        check_choice(
            self, "data_format", data_format, ("NCL", "NCHW", "NCDHW", "NLC", "NHWC", "NDHWC")
        )
        self._num_groups = num_groups
        self._num_channels = num_channels
        self._epsilon = epsilon
        self._data_format = "NCHW" if data_format[1] == "C" else "NHWC"
        attrs = (weight_attr, bias_attr) if affine else (False, False)
        self.weight, self.bias = self._create_scale_and_shift(num_channels, *attrs, dtype, device)

    def forward(self, input: Tensor) -> Tensor:
        return F.group_norm(
            input, self._num_groups, self._epsilon, self.weight, self.bias, self._data_format
        )


class _InstanceNormBase(_ScaledNorm):
    """Normalizes each channel of each sample. It keeps no running averages for `momentum`."""

    _shown = ("_num_features", "_epsilon")
    _ranks: ClassVar[Sequence[int]] = (2, 3, 4, 5)

    def __init__(
        self,
        num_features: int,
        epsilon: float = 1e-5,
        momentum: float = 0.9,
        weight_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__()
        self._num_features = num_features
        self._epsilon = epsilon
        self._momentum = momentum
        self._data_format = data_format
        self.scale, self.bias = self._create_scale_and_shift(num_features, weight_attr, bias_attr)

    def forward(self, input: Tensor) -> Tensor:
        check_rank(self, input, *self._ranks)
        return F.instance_norm(
            input,
            weight=self.scale,
            bias=self.bias,
            eps=self._epsilon,
            data_format=self._data_format,
        )


@default_format("NCL")
class InstanceNorm1D(_InstanceNormBase):
    """Instance normalization of sequences."""

    _ranks = (2, 3)


class InstanceNorm2D(_InstanceNormBase):
    """Instance normalization of images."""

    _ranks = (4,)


@default_format("NCDHW")
class InstanceNorm3D(_InstanceNormBase):
    """Instance normalization of volumes."""

    _ranks = (5,)


@settings
class LocalResponseNorm(Layer):
    """Divides by a power of the mean square over `size` neighbouring channels."""

    _shown = ("size", "alpha", "beta", "k", "name")

    size: int
    alpha: float = 1e-4
    beta: float = 0.75
    k: float = 1.0
    data_format: str = "NCHW"
    name: str | None = None

    def forward(self, input: Tensor) -> Tensor:
        return F.local_response_norm(
            input, self.size, self.alpha, self.beta, self.k, self.data_format
        )


class SpectralNorm(Layer):
    """Divides a weight by an estimate of its largest singular value, with axis `dim` as rows."""

    def __init__(
        self,
        weight_shape: Sequence[int],
        dim: int = 0,
        power_iters: int = 1,
        eps: float = 1e-12,
        dtype: Any = "float32",
    ) -> None:
        super().__init__(dtype=dtype)
        self._weight_shape = list(weight_shape)
        self._dim = dim
        self._power_iters = power_iters
        self._eps = eps
        others = list(weight_shape)
        rows = others.pop(dim)
        attr = ParamAttr(initializer=Normal(), trainable=False)
        self.weight_u = self.create_parameter([rows], attr, dtype)
        self.weight_v = self.create_parameter([math.prod(others)], attr, dtype)

    def forward(self, x: Tensor) -> Tensor:
        return _C_ops.spectral_norm(
            x, self.weight_u, self.weight_v, self._dim, self._power_iters, self._eps
        )
