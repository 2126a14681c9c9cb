"""Pooling layers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from proa import Tensor
from proa.nn import functional as F
from proa.nn.layer.arguments import Padding, Sizes, aliases, default_format
from proa.nn.layer.layers import Layer
from proa.nn.layer.settings import settings

__all__ = [
    "AdaptiveAvgPool1D",
    "AdaptiveAvgPool2D",
    "AdaptiveAvgPool3D",
    "AdaptiveMaxPool1D",
    "AdaptiveMaxPool2D",
    "AdaptiveMaxPool3D",
    "AvgPool1D",
    "AvgPool2D",
    "AvgPool3D",
    "FractionalMaxPool2D",
    "FractionalMaxPool3D",
    "LPPool1D",
    "LPPool2D",
    "MaxPool1D",
    "MaxPool2D",
    "MaxPool3D",
    "MaxUnPool1D",
    "MaxUnPool2D",
    "MaxUnPool3D",
]


class _WindowPool(Layer):
    """Pools windows of `ksize` that are `stride` apart."""

    _shown = ("kernel_size", "stride", "padding")

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None,
        padding: Padding,
        ceil_mode: bool,
        name: str | None,
    ) -> None:
        super().__init__()
        self.ksize = kernel_size
        self.stride = stride
        self.padding = padding
        self.ceil_mode = ceil_mode
        self.name = name

    @property
    def kernel_size(self) -> Sizes:
        return self.ksize

    @kernel_size.setter
    def kernel_size(self, sizes: Sizes) -> None:
        self.ksize = sizes


class MaxPool1D(_WindowPool):
    """The largest value in each window of a sequence."""

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Padding = 0,
        return_mask: bool = False,
        ceil_mode: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode, name)
        self.return_mask = return_mask

    def forward(self, input: Tensor) -> Any:
        return F.max_pool1d(
            input, self.ksize, self.stride, self.padding, self.return_mask, self.ceil_mode
        )


class _MaxPool(_WindowPool):
    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Padding = 0,
        return_mask: bool = False,
        ceil_mode: bool = False,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode, name)
        self.return_mask = return_mask
        self.data_format = data_format

    def forward(self, x: Tensor) -> Any:
        return self._function(
            x,
            self.ksize,
            self.stride,
            self.padding,
            self.return_mask,
            self.ceil_mode,
            self.data_format,
        )


class MaxPool2D(_MaxPool):
    """The largest value in each window of an image."""

    _function = staticmethod(F.max_pool2d)


@default_format("NCDHW")
class MaxPool3D(_MaxPool):
    """The largest value in each window of a volume."""

    _function = staticmethod(F.max_pool3d)


class AvgPool1D(_WindowPool):
    """The mean of each window of a sequence."""

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Padding = 0,
        exclusive: bool = True,
        ceil_mode: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode, name)
        self.exclusive = exclusive

    def forward(self, x: Tensor) -> Tensor:
        return F.avg_pool1d(
            x, self.ksize, self.stride, self.padding, self.exclusive, self.ceil_mode
        )


class _AvgPool(_WindowPool):
    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Padding = 0,
        ceil_mode: bool = False,
        exclusive: bool = True,
        divisor_override: float | None = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode, name)
        self.exclusive = exclusive
        self.divisor = divisor_override
        self.data_format = data_format

    def forward(self, x: Tensor) -> Tensor:
        return self._function(
            x,
            self.ksize,
            self.stride,
            self.padding,
            self.ceil_mode,
            self.exclusive,
            self.divisor,
            self.data_format,
        )


class AvgPool2D(_AvgPool):
    """The mean of each window of an image."""

    _function = staticmethod(F.avg_pool2d)


@default_format("NCDHW")
class AvgPool3D(_AvgPool):
    """The mean of each window of a volume."""

    _function = staticmethod(F.avg_pool3d)


@settings
class AdaptiveAvgPool1D(Layer):
    """Shrinks a sequence to `output_size`, by means."""

    _shown = ("output_size",)

    output_size: int | Sequence[int | None]
    name: str | None = None

    def forward(self, input: Tensor) -> Tensor:
        return F.adaptive_avg_pool1d(input, self.output_size)


class _AdaptiveAvgPool(Layer):
    _shown = ("_output_size",)

    def __init__(
        self,
        output_size: int | Sequence[int | None],
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__()
        self._output_size = output_size
        self._data_format = data_format
        self._name = name

    @aliases(input="x")
    def forward(self, x: Tensor) -> Tensor:
        return self._function(x, self._output_size, self._data_format)


class AdaptiveAvgPool2D(_AdaptiveAvgPool):
    """Shrinks an image to `output_size`, by means."""

    _function = staticmethod(F.adaptive_avg_pool2d)


@default_format("NCDHW")
class AdaptiveAvgPool3D(_AdaptiveAvgPool):
    """Shrinks a volume to `output_size`, by means."""

    _function = staticmethod(F.adaptive_avg_pool3d)


class AdaptiveMaxPool1D(Layer):
    """Shrinks a sequence to `output_size`, by maxima."""

    _shown = ("output_size", "return_mask")

    @aliases(return_indices="return_mask")
    def __init__(
        self,
        output_size: int | Sequence[int | None],
        return_mask: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.output_size = output_size
        self.return_mask = return_mask
        self.name = name

    def forward(self, input: Tensor) -> Any:
        return F.adaptive_max_pool1d(input, self.output_size, self.return_mask)


class _AdaptiveMaxPool(Layer):
    _shown = ("_output_size", "_return_mask")

    @aliases(return_indices="return_mask")
    def __init__(
        self,
        output_size: int | Sequence[int | None],
        return_mask: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self._output_size = output_size
        self._return_mask = return_mask
        self._name = name

    @aliases(input="x")
    def forward(self, x: Tensor) -> Any:
        return self._function(x, self._output_size, self._return_mask)


class AdaptiveMaxPool2D(_AdaptiveMaxPool):
    """Shrinks an image to `output_size`, by maxima."""

    _function = staticmethod(F.adaptive_max_pool2d)


class AdaptiveMaxPool3D(_AdaptiveMaxPool):
    """Shrinks a volume to `output_size`, by maxima."""

    _function = staticmethod(F.adaptive_max_pool3d)


@settings
class _LPPool(Layer):
    norm_type: float
    kernel_size: Sizes
    stride: Sizes | None = None
    padding: Padding = 0
    ceil_mode: bool = False
    data_format: str = "NCHW"
    name: str | None = None
    _shown = ("norm_type", "kernel_size", "stride", "padding")

    @aliases(input="x")
    def forward(self, x: Tensor) -> Tensor:
        return self._function(
            x,
            self.norm_type,
            self.kernel_size,
            self.stride,
            self.padding,
            self.ceil_mode,
            self.data_format,
        )


@default_format("NCL")
class LPPool1D(_LPPool):
    """sum(x ** p) ** (1 / p) over each window of a sequence."""

    _function = staticmethod(F.lp_pool1d)


class LPPool2D(_LPPool):
    """sum(x ** p) ** (1 / p) over each window of an image."""

    _function = staticmethod(F.lp_pool2d)


@settings
class _MaxUnPool(Layer):
    kernel_size: Sizes
    stride: Sizes | None = None
    padding: Sizes = 0
    data_format: str = "NCHW"
    output_size: Sequence[int] | None = None
    name: str | None = None
    _shown = ("output_size",)

    @aliases(input="x")
    def forward(self, x: Tensor, indices: Tensor, output_size: Any = None) -> Tensor:
        size = self.output_size if output_size is None else output_size
        return self._function(
            x, indices, self.kernel_size, self.stride, self.padding, self.data_format, size
        )


@default_format("NCL")
class MaxUnPool1D(_MaxUnPool):
    """Puts the maxima of a sequence back where they were found, among zeros."""

    _function = staticmethod(F.max_unpool1d)


class MaxUnPool2D(_MaxUnPool):
    """Puts the maxima of an image back where they were found, among zeros."""

    _function = staticmethod(F.max_unpool2d)


@default_format("NCDHW")
class MaxUnPool3D(_MaxUnPool):
    """Puts the maxima of a volume back where they were found, among zeros."""

    _function = staticmethod(F.max_unpool3d)


@settings
class _FractionalMaxPool(Layer):
    output_size: Any
    kernel_size: Sizes | None = None
    random_u: float | None = None
    return_mask: bool = False
    name: str | None = None
    _shown = ("output_size", "return_mask")

    def forward(self, x: Tensor) -> Any:
        return self._function(
            x, self.output_size, self.kernel_size, self.random_u, self.return_mask
        )


class FractionalMaxPool2D(_FractionalMaxPool):
    """The maxima of `output_size` windows of an image, at uneven strides."""

    _function = staticmethod(F.fractional_max_pool2d)


class FractionalMaxPool3D(_FractionalMaxPool):
    """The maxima of `output_size` windows of a volume, at uneven strides."""

    _function = staticmethod(F.fractional_max_pool3d)
