"""Dropout layers."""

from __future__ import annotations

from proa import Tensor
from proa.nn import functional as F
from proa.nn.layer.arguments import Sizes
from proa.nn.layer.layers import Layer
from proa.nn.layer.settings import settings

__all__ = ["AlphaDropout", "Dropout", "Dropout2D", "Dropout3D", "FeatureAlphaDropout"]


@settings
class Dropout(Layer):
    """While training, zeroes each element with probability `p`.

    >>> dropout = nn.Dropout(0.5)
    >>> sorted(set(dropout(paddle.ones([100])).tolist()))
    [0.0, 2.0]
    """

    _shown = ("p", "axis", "mode", "inplace", "name")

    p: float = 0.5
    inplace: bool = False
    axis: Sizes | None = None
    mode: str = "upscale_in_train"
    name: str | None = None

    def forward(self, input: Tensor) -> Tensor:
        if self.p == 0:
            return input
        if not self.training and self.mode == "upscale_in_train":
            return input if self.inplace else input.clone()
        return F.dropout(input, self.p, self.axis, self.training, self.inplace, self.mode)


@settings
class Dropout2D(Layer):
    """While training, zeroes each channel of an image with probability `p`."""

    _shown = ("p", "data_format", "name")

    p: float = 0.5
    data_format: str = "NCHW"
    name: str | None = None

    def forward(self, input: Tensor) -> Tensor:
        return F.dropout2d(input, self.p, self.training, self.data_format)


@settings
class Dropout3D(Layer):
    """While training, zeroes each channel of a volume with probability `p`."""

    _shown = ("p", "data_format", "name")

    p: float = 0.5
    data_format: str = "NCDHW"
    name: str | None = None

    def forward(self, input: Tensor) -> Tensor:
        return F.dropout3d(input, self.p, self.training, self.data_format)


@settings
class AlphaDropout(Layer):
    """Dropout that keeps the mean and the variance of SELU's outputs."""

    _shown = ("p", "name")

    p: float = 0.5
    name: str | None = None

    def forward(self, input: Tensor) -> Tensor:
        return F.alpha_dropout(input, self.p, self.training)


@settings
class FeatureAlphaDropout(Layer):
    """`AlphaDropout` of whole channels."""

    p: float = 0.5
    name: str | None = None
    _shown = ("p", "name")

    def forward(self, input: Tensor) -> Tensor:
        return F.feature_alpha_dropout(input, self.p, self.training)
