"""Layers that pad their input's spatial axes."""

from __future__ import annotations

from numbers import Integral

from proa import Tensor
from proa.nn import functional as F
from proa.nn.layer.arguments import Sizes, aliases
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

    _shown = ("padding", "_mode", "value", "_data_format", "_name")

    def __init__(
        self,
        axes: int,
        padding: Sizes | Tensor,
        mode: str,
        value: float,
        data_format: str,
        name: str | None,
    ) -> None:
        super().__init__()
        self.padding = [padding] * (2 * axes) if isinstance(padding, Integral) else padding
        self._mode = mode
        self.value = value
        self._data_format = data_format
        self._name = name

    @aliases(input="x")
    def forward(self, x: Tensor) -> Tensor:
        return F.pad(x, self.padding, self._mode, self.value, self._data_format)


class Pad1D(_PadND):
    """Pads a sequence with a constant, or by the mode reflect, replicate or circular."""

    def __init__(
        self,
        padding: Sizes | Tensor,
        mode: str = "constant",
        value: float = 0.0,
        data_format: str = "NCL",
        name: str | None = None,
    ) -> None:
        super().__init__(1, padding, mode, value, data_format, name)


class Pad2D(_PadND):
    """Pads an image with a constant, or by the mode reflect, replicate or circular."""

    def __init__(
        self,
        padding: Sizes | Tensor,
        mode: str = "constant",
        value: float = 0.0,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(2, padding, mode, value, data_format, name)


class Pad3D(_PadND):
    """Pads a volume with a constant, or by the mode reflect, replicate or circular."""

    def __init__(
        self,
        padding: Sizes | Tensor,
        mode: str = "constant",
        value: float = 0.0,
        data_format: str = "NCDHW",
        name: str | None = None,
    ) -> None:
        super().__init__(3, padding, mode, value, data_format, name)


class ZeroPad1D(Pad1D):
    """Pads a sequence with zeros."""

    def __init__(
        self, padding: Sizes | Tensor, data_format: str = "NCL", name: str | None = None
    ) -> None:
        super().__init__(padding, "constant", 0.0, data_format, name)


class ZeroPad2D(Pad2D):
    """Pads an image with zeros."""

    def __init__(
        self, padding: Sizes | Tensor, data_format: str = "NCHW", name: str | None = None
    ) -> None:
        super().__init__(padding, "constant", 0.0, data_format, name)


class ZeroPad3D(Pad3D):
    """Pads a volume with zeros."""

    def __init__(
        self, padding: Sizes | Tensor, data_format: str = "NCDHW", name: str | None = None
    ) -> None:
        super().__init__(padding, "constant", 0.0, data_format, name)


class ConstantPad1D(Pad1D):
    """Pads a sequence with `value`."""

    def __init__(
        self,
        padding: Sizes | Tensor,
        value: float,
        data_format: str = "NCL",
        name: str | None = None,
    ) -> None:
        super().__init__(padding, "constant", value, data_format, name)


class ConstantPad2D(Pad2D):
    """Pads an image with `value`."""

    def __init__(
        self,
        padding: Sizes | Tensor,
        value: float,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(padding, "constant", value, data_format, name)


class ConstantPad3D(Pad3D):
    """Pads a volume with `value`."""

    def __init__(
        self,
        padding: Sizes | Tensor,
        value: float,
        data_format: str = "NCDHW",
        name: str | None = None,
    ) -> None:
        super().__init__(padding, "constant", value, data_format, name)


class ReflectionPad1D(Pad1D):
    """Pads a sequence with its mirror image."""

    def __init__(
        self, padding: Sizes | Tensor, data_format: str = "NCL", name: str | None = None
    ) -> None:
        super().__init__(padding, "reflect", 0.0, data_format, name)


class ReflectionPad2D(Pad2D):
    """Pads an image with its mirror image."""

    def __init__(
        self, padding: Sizes | Tensor, data_format: str = "NCHW", name: str | None = None
    ) -> None:
        super().__init__(padding, "reflect", 0.0, data_format, name)


class ReflectionPad3D(Pad3D):
    """Pads a volume with its mirror image."""

    def __init__(
        self, padding: Sizes | Tensor, data_format: str = "NCDHW", name: str | None = None
    ) -> None:
        super().__init__(padding, "reflect", 0.0, data_format, name)


class ReplicationPad1D(Pad1D):
    """Pads a sequence with copies of its edges."""

    def __init__(
        self, padding: Sizes | Tensor, data_format: str = "NCL", name: str | None = None
    ) -> None:
        super().__init__(padding, "replicate", 0.0, data_format, name)


class ReplicationPad2D(Pad2D):
    """Pads an image with copies of its edges."""

    def __init__(
        self, padding: Sizes | Tensor, data_format: str = "NCHW", name: str | None = None
    ) -> None:
        super().__init__(padding, "replicate", 0.0, data_format, name)


class ReplicationPad3D(Pad3D):
    """Pads a volume with copies of its edges."""

    def __init__(
        self, padding: Sizes | Tensor, data_format: str = "NCDHW", name: str | None = None
    ) -> None:
        super().__init__(padding, "replicate", 0.0, data_format, name)


class CircularPad1D(Pad1D):
    """Pads a sequence with what lies at its other end."""

    def __init__(
        self, padding: Sizes | Tensor, data_format: str = "NCL", name: str | None = None
    ) -> None:
        super().__init__(padding, "circular", 0.0, data_format, name)


class CircularPad2D(Pad2D):
    """Pads an image with what lies at its other end."""

    def __init__(
        self, padding: Sizes | Tensor, data_format: str = "NCHW", name: str | None = None
    ) -> None:
        super().__init__(padding, "circular", 0.0, data_format, name)


class CircularPad3D(Pad3D):
    """Pads a volume with what lies at its other end."""

    def __init__(
        self, padding: Sizes | Tensor, data_format: str = "NCDHW", name: str | None = None
    ) -> None:
        super().__init__(padding, "circular", 0.0, data_format, name)
