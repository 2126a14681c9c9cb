"""Dense, pooling and softmax layers."""

from __future__ import annotations

import dataclasses
import math
from typing import Any

import proa
from proa import Tensor, nn
from proa.compat.nn import functional
from proa.nn import functional as F
from proa.nn.layer.arguments import Sizes
from proa.nn.layer.settings import settings


@dataclasses.dataclass(init=False, eq=False, repr=False)
class _AvgPool(nn.Layer):
    kernel_size: Sizes
    stride: Sizes | None = None
    padding: Sizes = 0
    ceil_mode: bool = False
    count_include_pad: bool = True
    _shown = ("kernel_size", "stride", "padding")

    def __post_init__(self) -> None:
        self.stride = self.kernel_size if self.stride is None else self.stride

    def _pooled(self, pool: Any, input: Tensor, **options: Any) -> Tensor:
        options |= {"ceil_mode": self.ceil_mode, "exclusive": not self.count_include_pad}
        return pool(input, self.kernel_size, self.stride, self.padding, **options)


@settings
class AvgPool1D(_AvgPool):
    """The mean of each window of a sequence."""

    def forward(self, input: Tensor) -> Tensor:
        return self._pooled(F.avg_pool1d, input)


@settings
class AvgPool2D(_AvgPool):
    """The mean of each window of an image."""

    divisor_override: int | None = None

    def forward(self, input: Tensor) -> Tensor:
        return self._pooled(F.avg_pool2d, input, divisor_override=self.divisor_override)


@settings
class AvgPool3D(_AvgPool):
    """The mean of each window of a volume."""

    divisor_override: int | None = None

    def forward(self, input: Tensor) -> Tensor:
        return self._pooled(F.avg_pool3d, input, divisor_override=self.divisor_override)


@settings
class Unfold(nn.Layer):
    """The patches of images, as columns."""

    kernel_size: Sizes
    dilation: Sizes = 1
    padding: Sizes = 0
    stride: Sizes = 1
    _shown = ("kernel_size", "dilation", "padding", "stride")

    def forward(self, input: Tensor) -> Tensor:
        return functional.unfold(input, self.kernel_size, self.dilation, self.padding, self.stride)


@settings
class Softmax(nn.Layer):
    """The softmax along `dim`: by default 0 for ranks 0, 1 and 3, and else 1."""

    dim: int | None = None
    _shown = ("dim",)

    def forward(self, input: Tensor) -> Tensor:
        return functional.softmax(input, self.dim)


class Linear(nn.Layer):
    """input @ weight.T + bias. The weight is [out, in]."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(dtype=proa.get_default_dtype() if dtype is None else dtype)
        self.in_features, self.out_features = in_features, out_features
        first = self._initializer()
        self.weight = self.create_parameter(
            [out_features, in_features], None, dtype, False, first, device
        )
        self.bias = self.create_parameter(
            [out_features], None if bias else False, dtype, True, first, device
        )

    def _initializer(self) -> nn.initializer.Initializer:
        bound = 1 / math.sqrt(max(self.in_features, 1))
        return nn.initializer.Uniform(-bound, bound)

    def reset_parameters(self) -> None:
        for parameter in self.parameters():
            self._initializer()(parameter)

    def forward(self, input: Tensor) -> Tensor:
        return functional.linear(input, self.weight, self.bias)

    def extra_repr(self) -> str:
        sizes = f"in_features={self.in_features}, out_features={self.out_features}"
        return f"{sizes}, bias={self.bias is not None}"
