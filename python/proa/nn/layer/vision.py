"""Layers that resize or rearrange images."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

from proa import Tensor
from proa.nn import functional as F
from proa.nn.layer.arguments import Sizes, aliases, check_choice, check_positive
from proa.nn.layer.layers import Layer
from proa.nn.layer.settings import settings

__all__ = [
    "ChannelShuffle",
    "Fold",
    "PixelShuffle",
    "PixelUnshuffle",
    "Unfold",
    "Upsample",
    "UpsamplingBilinear2D",
    "UpsamplingNearest2D",
]


class Upsample(Layer):
    """Resizes the spatial axes to `size`, or by `scale_factor`."""

    _shown: ClassVar[Sequence[str]] = ("mode", "align_corners", "align_mode", "data_format", "name")

    def __init__(
        self,
        size: Any = None,
        scale_factor: Any = None,
        mode: str = "nearest",
        align_corners: bool = False,
        align_mode: int = 0,
        data_format: str | None = None,
        recompute_scale_factor: bool | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.size = size
        self.scale_factor = scale_factor
        self.mode = mode.lower()
        self.align_corners = align_corners
        self.align_mode = align_mode
        self.data_format = data_format
        self.recompute_scale_factor = recompute_scale_factor
        self.name = name

    def forward(self, x: Tensor) -> Tensor:
        return F.interpolate(
            x,
            self.size,
            self.scale_factor,
            self.mode,
            self.align_corners,
            self.align_mode,
            self.data_format,
            self.recompute_scale_factor,
        )

    def extra_repr(self) -> str:
        target = "size" if self.scale_factor is None else "scale_factor"
        return f"{target}={getattr(self, target)}, {super().extra_repr()}"


class UpsamplingNearest2D(Upsample):
    """Resizes an image by repeating pixels."""

    _shown = ("data_format", "name")

    def __init__(
        self,
        size: Any = None,
        scale_factor: Any = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(size, scale_factor, "nearest", data_format=data_format, name=name)


class UpsamplingBilinear2D(Upsample):
    """Resizes an image by interpolating, with the corners aligned."""

    _shown = ("data_format", "name")

    def __init__(
        self,
        size: Any = None,
        scale_factor: Any = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(size, scale_factor, "bilinear", True, data_format=data_format, name=name)


class _Shuffle(Layer):
    """Moves an image's values between its channels and pixels."""

    def __init__(self, data_format: str, name: str | None, **count: int) -> None:
        super().__init__()
        check_positive(self, **count)
        check_choice(self, "data_format", data_format, ("NCHW", "NHWC"))
        self._data_format = data_format
        self._name = name

    def extra_repr(self) -> str:
        layout = "" if self._data_format == "NCHW" else f", data_format={self._data_format}"
        return super().extra_repr() + layout


class PixelShuffle(_Shuffle):
    """Spreads channels out into squares of pixels."""

    _shown = ("_upscale_factor", "_name")

    def __init__(
        self, upscale_factor: int, data_format: str = "NCHW", name: str | None = None
    ) -> None:
        super().__init__(data_format, name, upscale_factor=upscale_factor)
        self._upscale_factor = upscale_factor

    def forward(self, x: Tensor) -> Tensor:
        return F.pixel_shuffle(x, self._upscale_factor, self._data_format)


class PixelUnshuffle(_Shuffle):
    """Gathers squares of pixels into channels."""

    _shown = ("_downscale_factor", "_name")

    def __init__(
        self, downscale_factor: int, data_format: str = "NCHW", name: str | None = None
    ) -> None:
        super().__init__(data_format, name, downscale_factor=downscale_factor)
        self._downscale_factor = downscale_factor

    def forward(self, x: Tensor) -> Tensor:
        return F.pixel_unshuffle(x, self._downscale_factor, self._data_format)


class _Patches(Layer):
    """Where the patches of an image lie."""

    def __init__(
        self,
        kernel_sizes: Sizes,
        dilations: Sizes = 1,
        paddings: Sizes = 0,
        strides: Sizes = 1,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.kernel_sizes = kernel_sizes
        self.dilations = dilations
        self.paddings = paddings
        self.strides = strides
        self.name = name

    def extra_repr(self) -> str:
        return (
            f"kernel_size={self.kernel_sizes}, dilation={self.dilations}, "
            f"padding={self.paddings}, stride={self.strides}"
        )


class Unfold(_Patches):
    """Makes a column of each patch of an image."""

    def forward(self, input: Tensor) -> Tensor:
        return F.unfold(input, self.kernel_sizes, self.strides, self.paddings, self.dilations)


class Fold(_Patches):
    """Adds columns back into the patches of an image."""

    @aliases(
        output_size="output_sizes",
        kernel_size="kernel_sizes",
        dilation="dilations",
        padding="paddings",
        stride="strides",
    )
    def __init__(
        self,
        output_sizes: Sizes,
        kernel_sizes: Sizes,
        dilations: Sizes = 1,
        paddings: Sizes = 0,
        strides: Sizes = 1,
        name: str | None = None,
    ) -> None:
        super().__init__(kernel_sizes, dilations, paddings, strides, name)
        self.output_sizes = output_sizes

    def forward(self, input: Tensor) -> Tensor:
        return F.fold(
            input, self.output_sizes, self.kernel_sizes, self.strides, self.paddings, self.dilations
        )


@settings
class ChannelShuffle(Layer):
    """Deals the channels of `groups` groups out in turn."""

    groups: int
    data_format: str = "NCHW"
    name: str | None = None
    _shown = ("groups",)

    def forward(self, x: Tensor) -> Tensor:
        return F.channel_shuffle(x, self.groups, self.data_format)
