"""The dense layers' settings and parameters, with the sparse functions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

from proa import nn
from proa.nn.layer.arguments import Padding, Sizes, check_choice
from proa.nn.layer.batch_norm import _BatchNormBase
from proa.nn.layer.conv import _ConvNd
from proa.nn.param_attr import AttrLike
from proa.sparse.nn import functional as F
from proa.tensor.sparse_tensor import checked_sparse

__all__ = [
    "BatchNorm",
    "Conv2D",
    "Conv3D",
    "LeakyReLU",
    "MaxPool3D",
    "ReLU",
    "ReLU6",
    "Softmax",
    "SubmConv2D",
    "SubmConv3D",
    "SyncBatchNorm",
]


class ReLU(nn.ReLU):
    """`ReLU` of the stored values."""

    def forward(self, x: Any) -> Any:
        return F.relu(x)


class ReLU6(nn.ReLU6):
    """`ReLU6` of the stored values."""

    def forward(self, x: Any) -> Any:
        return F.relu6(x)


class LeakyReLU(nn.Layer):
    """`LeakyReLU` of the stored values."""

    def __init__(self, negative_slope: float = 0.01, name: str | None = None) -> None:
        super().__init__()
        self._negative_slope, self._name = negative_slope, name

    def forward(self, x: Any) -> Any:
        return F.leaky_relu(x, self._negative_slope)


class Softmax(nn.Layer):
    """The softmax of the stored values along `axis`."""

    def __init__(self, axis: int = -1, name: str | None = None) -> None:
        super().__init__()
        self._axis, self._name = axis, name

    def forward(self, x: Any) -> Any:
        return F.softmax(x, self._axis)


class _OnChannels(nn.Layer):
    """Gives each stored row of channels to the dense layer that follows it among the bases."""

    def forward(self, x: Any) -> Any:
        x = checked_sparse(f"sparse.{type(self).__name__}: x", x)._split(max(x.ndim - 1, 1))
        return x._with(super().forward(x.values()))


class BatchNorm(_OnChannels, _BatchNormBase):
    """Batch normalization of the stored values, each a row of channels."""

    def __init__(
        self,
        num_features: int,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        weight_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        data_format: str = "NDHWC",
        use_global_stats: bool | None = None,
        name: str | None = None,
    ) -> None:
        check_choice(self, "data_format", data_format, ("NDHWC", "NHWC"))
        super().__init__(
            num_features, momentum, epsilon, weight_attr, bias_attr, data_format,
            use_global_stats, name,
        )  # fmt: skip


class SyncBatchNorm(_OnChannels, nn.SyncBatchNorm):
    """`BatchNorm` over the batches of all ranks."""

    @classmethod
    def convert_sync_batchnorm(cls, layer: nn.Layer) -> nn.Layer:
        """`layer`, with a sparse or a dense SyncBatchNorm in place of each batch norm."""
        if isinstance(layer, _BatchNormBase) and not isinstance(layer, _OnChannels):
            return nn.SyncBatchNorm.convert_sync_batchnorm(layer)
        return super().convert_sync_batchnorm(layer)


class MaxPool3D(nn.MaxPool3D):
    """The greatest stored value in each window that has one."""

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Padding = 0,
        return_mask: bool = False,
        ceil_mode: bool = False,
        data_format: str = "NDHWC",
        name: str | None = None,
    ) -> None:
        check_choice(self, "return_mask", return_mask, [False])
        super().__init__(kernel_size, stride, padding, return_mask, ceil_mode, data_format, name)

    def forward(self, x: Any) -> Any:
        return F.max_pool3d(
            x, self.ksize, self.stride, self.padding, self.ceil_mode, self.data_format
        )


class _Conv(_ConvNd):
    _layout: ClassVar[str]
    _function: ClassVar[Callable[..., Any]]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Padding = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        padding_mode: str = "zeros",
        weight_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        data_format: str | None = None,
    ) -> None:
        data_format = data_format or self._layout
        check_choice(self, "data_format", data_format, [self._layout])
        check_choice(self, "padding_mode", padding_mode, ["zeros"])
        check_choice(self, "groups", groups, [1])
        super().__init__(
            in_channels, out_channels, kernel_size, False, len(data_format) - 2, stride, padding,
            padding_mode, 0, dilation, groups, weight_attr, bias_attr, data_format,
        )  # fmt: skip

    def _weight_shape(self, channels: list[int]) -> list[int]:
        return self._kernel_size + channels[::-1]

    def forward(self, x: Any) -> Any:
        return self._convolve(type(self)._function, x)


class _SubmConv(_Conv):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Padding = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        padding_mode: str = "zeros",
        key: str | None = None,
        weight_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        data_format: str | None = None,
        backend: str | None = None,
    ) -> None:
        check_choice(self, "backend", backend, [None, "igemm"])
        super().__init__(
            in_channels, out_channels, kernel_size, stride, padding, dilation, groups,
            padding_mode, weight_attr, bias_attr, data_format,
        )  # fmt: skip


class Conv2D(_Conv):
    """Convolves a sparse NHWC image. The weight is [height, width, in, out]."""

    _layout, _function = "NHWC", F.conv2d


class Conv3D(_Conv):
    """Convolves a sparse NDHWC volume. The weight is [depth, height, width, in, out]."""

    _layout, _function = "NDHWC", F.conv3d


class SubmConv2D(_SubmConv):
    """`Conv2D` at the input's own indices. `key` and `backend` are hints, and change nothing."""

    _layout, _function = "NHWC", F.subm_conv2d


class SubmConv3D(_SubmConv):
    """`Conv3D` at the input's own indices. `key` and `backend` are hints, and change nothing."""

    _layout, _function = "NDHWC", F.subm_conv3d
