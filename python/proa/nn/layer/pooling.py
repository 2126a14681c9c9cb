"""Pooling layers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from proa import Tensor
from proa.nn import functional as F
from proa.nn.layer.arguments import Padding, Sizes, aliases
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


class MaxPool2D(_WindowPool):
    """The largest value in each window of an image."""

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
        return F.max_pool2d(
            x,
            self.ksize,
            self.stride,
            self.padding,
            self.return_mask,
            self.ceil_mode,
            self.data_format,
        )


class MaxPool3D(_WindowPool):
    """The largest value in each window of a volume."""

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Padding = 0,
        return_mask: bool = False,
        ceil_mode: bool = False,
        data_format: str = "NCDHW",
        name: str | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode, name)
        self.return_mask = return_mask
        self.data_format = data_format

    def forward(self, x: Tensor) -> Any:
        return F.max_pool3d(
            x,
            self.ksize,
            self.stride,
            self.padding,
            self.return_mask,
            self.ceil_mode,
            self.data_format,
        )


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


class AvgPool2D(_WindowPool):
    """The mean of each window of an image."""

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
        return F.avg_pool2d(
            x,
            self.ksize,
            self.stride,
            self.padding,
            self.ceil_mode,
            self.exclusive,
            self.divisor,
            self.data_format,
        )


class AvgPool3D(_WindowPool):
    """The mean of each window of a volume."""

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Padding = 0,
        ceil_mode: bool = False,
        exclusive: bool = True,
        divisor_override: float | None = None,
        data_format: str = "NCDHW",
        name: str | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode, name)
        self.exclusive = exclusive
        self.divisor = divisor_override
        self.data_format = data_format

    def forward(self, x: Tensor) -> Tensor:
        return F.avg_pool3d(
            x,
            self.ksize,
            self.stride,
            self.padding,
            self.ceil_mode,
            self.exclusive,
            self.divisor,
            self.data_format,
        )


@settings
class AdaptiveAvgPool1D(Layer):
    """Shrinks a sequence to `output_size`, by means."""

    _shown = ("output_size",)

    output_size: int | Sequence[int | None]
    name: str | None = None

    def forward(self, input: Tensor) -> Tensor:
        return F.adaptive_avg_pool1d(input, self.output_size)


class AdaptiveAvgPool2D(Layer):
    """Shrinks an image to `output_size`, by means."""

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
        return F.adaptive_avg_pool2d(x, self._output_size, self._data_format)


class AdaptiveAvgPool3D(Layer):
    """Shrinks a volume to `output_size`, by means."""

    _shown = ("_output_size",)

    def __init__(
        self,
        output_size: int | Sequence[int | None],
        data_format: str = "NCDHW",
        name: str | None = None,
    ) -> None:
        super().__init__()
        self._output_size = output_size
        self._data_format = data_format
        self._name = name

    @aliases(input="x")
    def forward(self, x: Tensor) -> Tensor:
        return F.adaptive_avg_pool3d(x, self._output_size, self._data_format)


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


class AdaptiveMaxPool2D(Layer):
    """Shrinks an image to `output_size`, by maxima."""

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
        return F.adaptive_max_pool2d(x, self._output_size, self._return_mask)


class AdaptiveMaxPool3D(Layer):
    """Shrinks a volume to `output_size`, by maxima."""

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
        return F.adaptive_max_pool3d(x, self._output_size, self._return_mask)


@settings
class LPPool1D(Layer):
    """sum(x ** p) ** (1 / p) over each window of a sequence."""

    norm_type: float
    kernel_size: Sizes
    stride: Sizes | None = None
    padding: Padding = 0
    ceil_mode: bool = False
    data_format: str = "NCL"
    name: str | None = None
    _shown = ("norm_type", "kernel_size", "stride", "padding")

    @aliases(input="x")
    def forward(self, x: Tensor) -> Tensor:
        return F.lp_pool1d(
            x,
            self.norm_type,
            self.kernel_size,
            self.stride,
            self.padding,
            self.ceil_mode,
            self.data_format,
        )


@settings
class MaxUnPool1D(Layer):
    """Puts the maxima of a sequence back where they were found, among zeros."""

    kernel_size: Sizes
    stride: Sizes | None = None
    padding: Sizes = 0
    data_format: str = "NCL"
    output_size: Sequence[int] | None = None
    name: str | None = None
    _shown = ("output_size",)

    @aliases(input="x")
    def forward(self, x: Tensor, indices: Tensor, output_size: Any = None) -> Tensor:
        size = self.output_size if output_size is None else output_size
        return F.max_unpool1d(
            x, indices, self.kernel_size, self.stride, self.padding, self.data_format, size
        )


@settings
class LPPool2D(Layer):
    """sum(x ** p) ** (1 / p) over each window of an image."""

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
        return F.lp_pool2d(
            x,
            self.norm_type,
            self.kernel_size,
            self.stride,
            self.padding,
            self.ceil_mode,
            self.data_format,
        )


@settings
class MaxUnPool2D(Layer):
    """Puts the maxima of an image back where they were found, among zeros."""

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
        return F.max_unpool2d(
            x, indices, self.kernel_size, self.stride, self.padding, self.data_format, size
        )


@settings
class FractionalMaxPool2D(Layer):
    """The maxima of `output_size` windows of an image, at uneven strides."""

    output_size: Any
    kernel_size: Sizes | None = None
    random_u: float | None = None
    return_mask: bool = False
    name: str | None = None
    _shown = ("output_size", "return_mask")

    def forward(self, x: Tensor) -> Any:
        return F.fractional_max_pool2d(
            x, self.output_size, self.kernel_size, self.random_u, self.return_mask
        )


@settings
class MaxUnPool3D(Layer):
    """Puts the maxima of a volume back where they were found, among zeros."""

    kernel_size: Sizes
    stride: Sizes | None = None
    padding: Sizes = 0
    data_format: str = "NCDHW"
    output_size: Sequence[int] | None = None
    name: str | None = None
    _shown = ("output_size",)

    @aliases(input="x")
    def forward(self, x: Tensor, indices: Tensor, output_size: Any = None) -> Tensor:
        size = self.output_size if output_size is None else output_size
        return F.max_unpool3d(
            x, indices, self.kernel_size, self.stride, self.padding, self.data_format, size
        )


@settings
class FractionalMaxPool3D(Layer):
    """The maxima of `output_size` windows of a volume, at uneven strides."""

    output_size: Any
    kernel_size: Sizes | None = None
    random_u: float | None = None
    return_mask: bool = False
    name: str | None = None
    _shown = ("output_size", "return_mask")

    def forward(self, x: Tensor) -> Any:
        return F.fractional_max_pool3d(
            x, self.output_size, self.kernel_size, self.random_u, self.return_mask
        )
