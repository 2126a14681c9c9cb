"""Layers that pad their input's spatial axes."""

from __future__ import annotations

from numbers import Integral

from proa import Tensor
from proa.nn import functional as F
from proa.nn.layer.arguments import Sizes, aliases, default_format
from proa.nn.layer.layers import Layer

__all__ = [
    "CircularPad1D",
    "CircularPad2D",
    "CircularPad3D",
    "ConstantPad1D",
    "ConstantPad2D",
    "ConstantPad3D",
    "Pad1D",
    "Pad2D",
    "Pad3D",
    "ReflectionPad1D",
    "ReflectionPad2D",
    "ReflectionPad3D",
    "ReplicationPad1D",
    "ReplicationPad2D",
    "ReplicationPad3D",
    "ZeroPad1D",
    "ZeroPad2D",
    "ZeroPad3D",
]


class _PadND(Layer):
    """`padding` is one amount for all sides, or pairs from the last spatial axis backwards."""

    _axes: int
    _shown = ("padding", "_mode", "value", "_data_format", "_name")

    def __init__(
        self,
        padding: Sizes | Tensor,
        mode: str = "constant",
        value: float = 0.0,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.padding = [padding] * (2 * self._axes) if isinstance(padding, Integral) else padding
        self._mode = mode
        self.value = value
        self._data_format = data_format
        self._name = name

    @aliases(input="x")
    def forward(self, x: Tensor) -> Tensor:
        return F.pad(x, self.padding, self._mode, self.value, self._data_format)


@default_format("NCL")
class Pad1D(_PadND):
    """Pads a sequence with a constant, or by the mode reflect, replicate or circular."""

    _axes = 1


class Pad2D(_PadND):
    """Pads an image with a constant, or by the mode reflect, replicate or circular."""

    _axes = 2


@default_format("NCDHW")
class Pad3D(_PadND):
    """Pads a volume with a constant, or by the mode reflect, replicate or circular."""

    _axes = 3


class _Valued(_PadND):
    def __init__(
        self,
        padding: Sizes | Tensor,
        value: float,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(padding, "constant", value, data_format, name)


class _Bordered(_PadND):
    """Pads in the mode that its class names."""

    _mode = "constant"

    def __init__(
        self, padding: Sizes | Tensor, data_format: str = "NCHW", name: str | None = None
    ) -> None:
        super().__init__(padding, self._mode, 0.0, data_format, name)


@default_format("NCL")
class ZeroPad1D(_Bordered, Pad1D):
    """Pads a sequence with zeros."""


class ZeroPad2D(_Bordered, Pad2D):
    """Pads an image with zeros."""


@default_format("NCDHW")
class ZeroPad3D(_Bordered, Pad3D):
    """Pads a volume with zeros."""


@default_format("NCL")
class ConstantPad1D(_Valued, Pad1D):
    """Pads a sequence with `value`."""


class ConstantPad2D(_Valued, Pad2D):
    """Pads an image with `value`."""


@default_format("NCDHW")
class ConstantPad3D(_Valued, Pad3D):
    """Pads a volume with `value`."""


@default_format("NCL")
class ReflectionPad1D(_Bordered, Pad1D):
    """Pads a sequence with its mirror image."""

    _mode = "reflect"


class ReflectionPad2D(_Bordered, Pad2D):
    """Pads an image with its mirror image."""

    _mode = "reflect"


@default_format("NCDHW")
class ReflectionPad3D(_Bordered, Pad3D):
    """Pads a volume with its mirror image."""

    _mode = "reflect"


@default_format("NCL")
class ReplicationPad1D(_Bordered, Pad1D):
    """Pads a sequence with copies of its edges."""

    _mode = "replicate"


class ReplicationPad2D(_Bordered, Pad2D):
    """Pads an image with copies of its edges."""

    _mode = "replicate"


@default_format("NCDHW")
class ReplicationPad3D(_Bordered, Pad3D):
    """Pads a volume with copies of its edges."""

    _mode = "replicate"


@default_format("NCL")
class CircularPad1D(_Bordered, Pad1D):
    """Pads a sequence with what lies at its other end."""

    _mode = "circular"


class CircularPad2D(_Bordered, Pad2D):
    """Pads an image with what lies at its other end."""

    _mode = "circular"


@default_format("NCDHW")
class CircularPad3D(_Bordered, Pad3D):
    """Pads a volume with what lies at its other end."""

    _mode = "circular"
