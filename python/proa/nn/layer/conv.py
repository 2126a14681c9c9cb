"""Convolution layers."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import proa
from proa import Tensor
from proa.nn import functional as F
from proa.nn.initializer import Normal
from proa.nn.layer.arguments import (
    Padding,
    Sizes,
    aliases,
    check_choice,
    check_positive,
    default_format,
    per_axis,
    refusal,
)
from proa.nn.layer.layers import Layer
from proa.nn.param_attr import AttrLike

__all__ = ["Conv1D", "Conv1DTranspose", "Conv2D", "Conv2DTranspose", "Conv3D", "Conv3DTranspose"]


_DATA_FORMATS = {1: ("NCL", "NLC"), 2: ("NCHW", "NHWC"), 3: ("NCDHW", "NDHWC")}


class _ConvNd(Layer):
    """The settings and parameters of a convolution over `dims` spatial axes."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        transposed: bool,
        dims: int,
        stride: Sizes = 1,
        padding: Padding = 0,
        padding_mode: str = "zeros",
        output_padding: Sizes = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        weight_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        data_format: str = "NCHW",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(dtype=dtype or proa.get_default_dtype())
        if weight_attr is False:
            raise AssertionError(f"{type(self).__name__}: weight_attr must not be False")
        check_choice(
            self, "padding_mode", padding_mode, ("zeros", "reflect", "replicate", "circular")
        )
        check_choice(self, "data_format", data_format, _DATA_FORMATS[dims])
        check_positive(self, groups=groups)
        if in_channels % groups or out_channels % groups:
            raise refusal(self, "groups", f"a divisor of {in_channels} and {out_channels}", groups)
        self._in_channels = in_channels
        self._out_channels = out_channels
        self._kernel_size = per_axis(self, "kernel_size", kernel_size, dims)
        self._stride = per_axis(self, "stride", stride, dims)
        self._dilation = per_axis(self, "dilation", dilation, dims)
        self._padding = padding
        self._padding_mode = padding_mode
        self.output_padding = output_padding
        self._groups = groups
        self._param_attr = weight_attr
        self._bias_attr = bias_attr
        self._data_format = data_format
        self._channel_dim = data_format.index("C")
        if padding_mode != "zeros":
            amounts = reversed(per_axis(self, "padding", padding, dims))
            self._reversed_padding_repeated_twice = [each for each in amounts for _ in range(2)]

        if transposed:
            shape, initializer = [in_channels, out_channels // groups], None
        else:
            fan_in = max(in_channels * math.prod(self._kernel_size), 1)
            shape = [out_channels, in_channels // groups]
            initializer = Normal(0.0, math.sqrt(2 / fan_in))
        self.weight = self.create_parameter(
            self._weight_shape(shape), weight_attr, dtype, False, initializer, device
        )
        self.bias = self.create_parameter(
            [out_channels], bias_attr, dtype, is_bias=True, device=device
        )

    def _weight_shape(self, channels: list[int]) -> list[int]:
        return channels + self._kernel_size

    def _convolve(self, function: Callable[..., Tensor], x: Tensor) -> Tensor:
        padding = self._padding
        if self._padding_mode != "zeros":
            amounts, padding = self._reversed_padding_repeated_twice, 0
            x = F.pad(x, amounts, self._padding_mode, data_format=self._data_format)
        return function(
            x,
            self.weight,
            self.bias,
            self._stride,
            padding,
            self._dilation,
            self._groups,
            self._data_format,
        )

    def _convolve_transposed(
        self, function: Callable[..., Tensor], x: Tensor, output_size: Sizes | None
    ) -> Tensor:
        return function(
            x,
            self.weight,
            self.bias,
            self._stride,
            self._padding,
            self.output_padding if output_size is None else 0,
            groups=self._groups,
            dilation=self._dilation,
            output_size=output_size,
            data_format=self._data_format,
        )

    def extra_repr(self) -> str:
        ones = [1] * len(self._kernel_size)
        settings = [
            ("kernel_size", self._kernel_size, None),
            ("stride", self._stride, ones),
            ("padding", self._padding, 0),
            ("padding_mode", self._padding_mode, "zeros"),
            ("output_padding", self.output_padding, 0),
            ("dilation", self._dilation, ones),
            ("groups", self._groups, 1),
            ("data_format", self._data_format, None),
        ]
        unusual = [f"{name}={value}" for name, value, usual in settings if value != usual]
        return f"{self._in_channels}, {self._out_channels}, {', '.join(unusual)}"


class _Conv(_ConvNd):
    _axes: int

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Padding = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        *,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
        weight_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        data_format: str = "NCHW",
    ) -> None:
        super().__init__(
            in_channels, out_channels, kernel_size, False, self._axes, stride, padding,
            padding_mode, 0, dilation, groups, weight_attr, bias_attr if bias else False,
            data_format, device, dtype,
        )  # fmt: skip


@default_format("NCL")
class Conv1D(_Conv):
    """Convolves a sequence. The weight is [out, in / groups, length]."""

    _axes = 1

    @aliases(input="x")
    def forward(self, x: Tensor) -> Tensor:
        return self._convolve(F.conv1d, x)


class Conv2D(_Conv):
    """Convolves an image. The weight is [out, in / groups, height, width].

    >>> nn.Conv2D(3, 16, kernel_size=3, stride=2, padding=1)(paddle.ones([4, 3, 32, 32])).shape
    paddle.Size([4, 16, 16, 16])
    """

    _axes = 2

    @aliases(input="x")
    def forward(self, x: Tensor) -> Tensor:
        return self._convolve(F.conv2d, x)


@default_format("NCDHW")
class Conv3D(_Conv):
    """Convolves a volume. The weight is [out, in / groups, depth, height, width]."""

    _axes = 3

    @aliases(input="x")
    def forward(self, x: Tensor) -> Tensor:
        return self._convolve(F.conv3d, x)


class Conv1DTranspose(_ConvNd):
    """The adjoint of Conv1D. The weight is [in, out / groups, length]."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Padding = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        dilation: Sizes = 1,
        weight_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        data_format: str = "NCL",
    ) -> None:
        super().__init__(
            in_channels, out_channels, kernel_size, True, 1, stride, padding, "zeros",
            output_padding, dilation, groups, weight_attr, bias_attr, data_format,
        )  # fmt: skip

    def forward(self, x: Tensor, output_size: Sizes | None = None) -> Tensor:
        return self._convolve_transposed(F.conv1d_transpose, x, output_size)


class _ConvTranspose(_ConvNd):
    _axes: int

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Padding = 0,
        output_padding: Sizes = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        weight_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        data_format: str = "NCHW",
    ) -> None:
        super().__init__(
            in_channels, out_channels, kernel_size, True, self._axes, stride, padding, "zeros",
            output_padding, dilation, groups, weight_attr, bias_attr, data_format,
        )  # fmt: skip


class Conv2DTranspose(_ConvTranspose):
    """The adjoint of Conv2D. The weight is [in, out / groups, height, width].

    >>> nn.Conv2DTranspose(8, 4, kernel_size=2, stride=2)(paddle.ones([1, 8, 5, 5])).shape
    paddle.Size([1, 4, 10, 10])
    """

    _axes = 2

    def forward(self, x: Tensor, output_size: Sizes | None = None) -> Tensor:
        return self._convolve_transposed(F.conv2d_transpose, x, output_size)


@default_format("NCDHW")
class Conv3DTranspose(_ConvTranspose):
    """The adjoint of Conv3D. The weight is [in, out / groups, depth, height, width]."""

    _axes = 3

    def forward(self, x: Tensor, output_size: Sizes | None = None) -> Tensor:
        return self._convolve_transposed(F.conv3d_transpose, x, output_size)
