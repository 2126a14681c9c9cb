"""Activation functions as layers."""

from __future__ import annotations

import proa
from proa import Tensor
from proa.nn import functional as F
from proa.nn.initializer import Constant
from proa.nn.layer.arguments import aliases, check_rank
from proa.nn.layer.layers import Layer
from proa.nn.layer.settings import settings
from proa.nn.param_attr import AttrLike

__all__ = [
    "CELU",
    "ELU",
    "GELU",
    "GLU",
    "SELU",
    "Hardshrink",
    "Hardsigmoid",
    "Hardswish",
    "Hardtanh",
    "LeakyReLU",
    "LogSigmoid",
    "LogSoftmax",
    "Maxout",
    "Mish",
    "PReLU",
    "RReLU",
    "ReLU",
    "ReLU6",
    "Sigmoid",
    "Silu",
    "Softmax",
    "Softmax2D",
    "Softplus",
    "Softshrink",
    "Softsign",
    "Swish",
    "Tanh",
    "Tanhshrink",
    "ThresholdedReLU",
]


class _Activation(Layer):
    """An activation that has no settings."""

    _shown = ("_name",)

    def __init__(self, name: str | None = None) -> None:
        super().__init__()
        self._name = name


class ReLU(_Activation):
    """max(x, 0)."""

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(x)


class ReLU6(_Activation):
    """x, kept between 0 and 6."""

    def forward(self, x: Tensor) -> Tensor:
        return F.relu6(x)


class Sigmoid(_Activation):
    """1 / (1 + exp(-x))."""

    def forward(self, x: Tensor) -> Tensor:
        return F.sigmoid(x)


class LogSigmoid(_Activation):
    """log(sigmoid(x))."""

    def forward(self, x: Tensor) -> Tensor:
        return F.log_sigmoid(x)


class Tanh(_Activation):
    """The hyperbolic tangent."""

    def forward(self, x: Tensor) -> Tensor:
        return F.tanh(x)


class Tanhshrink(_Activation):
    """x - tanh(x)."""

    def forward(self, x: Tensor) -> Tensor:
        return F.tanhshrink(x)


class Swish(_Activation):
    """x * sigmoid(x)."""

    def forward(self, x: Tensor) -> Tensor:
        return F.swish(x)


class Mish(_Activation):
    """x * tanh(softplus(x))."""

    def forward(self, x: Tensor) -> Tensor:
        return F.mish(x)


class Hardsigmoid(_Activation):
    """x / 6 + 1 / 2, kept between 0 and 1."""

    def forward(self, x: Tensor) -> Tensor:
        return F.hardsigmoid(x)


class Hardswish(_Activation):
    """x * hardsigmoid(x)."""

    def forward(self, x: Tensor) -> Tensor:
        return F.hardswish(x)


class Softsign(_Activation):
    """x / (1 + |x|)."""

    def forward(self, x: Tensor) -> Tensor:
        return F.softsign(x)


class LeakyReLU(Layer):
    """x, times `negative_slope` where it is negative."""

    _shown = ("_negative_slope", "_name")

    def __init__(self, negative_slope: float = 0.01, name: str | None = None) -> None:
        super().__init__()
        self._negative_slope = negative_slope
        self._name = name

    def forward(self, x: Tensor) -> Tensor:
        return F.leaky_relu(x, self._negative_slope)


class ELU(Layer):
    """x where it is positive, and alpha * (exp(x) - 1) elsewhere."""

    _shown = ("_alpha", "_name")

    def __init__(self, alpha: float = 1.0, name: str | None = None) -> None:
        super().__init__()
        self._alpha = alpha
        self._name = name

    def forward(self, x: Tensor) -> Tensor:
        return F.elu(x, self._alpha)


class CELU(Layer):
    """x where it is positive, and alpha * (exp(x / alpha) - 1) elsewhere."""

    _shown = ("_alpha", "_name")

    def __init__(self, alpha: float = 1.0, name: str | None = None) -> None:
        super().__init__()
        self._alpha = alpha
        self._name = name

    def forward(self, x: Tensor) -> Tensor:
        return F.celu(x, self._alpha)


class SELU(Layer):
    """scale * elu(x, alpha)."""

    _shown = ("_scale", "_alpha", "_name")

    def __init__(
        self,
        scale: float = 1.0507009873554805,
        alpha: float = 1.6732632423543772,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self._scale = scale
        self._alpha = alpha
        self._name = name

    def forward(self, x: Tensor) -> Tensor:
        return F.selu(x, self._scale, self._alpha)


class GELU(Layer):
    """x times the normal distribution function at x."""

    _shown = ("_approximate", "_name")

    def __init__(self, approximate: bool | str = False, name: str | None = None) -> None:
        super().__init__()
        self._approximate = approximate
        self._name = name

    def forward(self, x: Tensor) -> Tensor:
        return F.gelu(x, self._approximate)


class Silu(Layer):
    """x * sigmoid(x)."""

    _shown = ("_inplace", "_name")

    def __init__(self, inplace: bool = False, name: str | None = None) -> None:
        super().__init__()
        self._inplace = inplace
        self._name = name

    def forward(self, x: Tensor) -> Tensor:
        return F.silu(x, self._inplace)


class Hardtanh(Layer):
    """x, kept between `min` and `max`."""

    _shown = ("_min", "_max", "_name")

    def __init__(self, min: float = -1.0, max: float = 1.0, name: str | None = None) -> None:
        super().__init__()
        self._min = min
        self._max = max
        self._name = name

    def forward(self, x: Tensor) -> Tensor:
        return F.hardtanh(x, self._min, self._max)


class Hardshrink(Layer):
    """x where |x| exceeds `threshold`, and 0 elsewhere."""

    _shown = ("_threshold", "_name")

    @aliases(lambd="threshold")
    def __init__(self, threshold: float = 0.5, name: str | None = None) -> None:
        super().__init__()
        self._threshold = threshold
        self._name = name

    @aliases(input="x")
    def forward(self, x: Tensor) -> Tensor:
        return F.hardshrink(x, self._threshold)


class Softshrink(Layer):
    """x, moved towards 0 by up to `threshold`."""

    _shown = ("_threshold", "_name")

    @aliases(lambd="threshold")
    def __init__(self, threshold: float = 0.5, name: str | None = None) -> None:
        super().__init__()
        self._threshold = threshold
        self._name = name

    @aliases(input="x")
    def forward(self, x: Tensor) -> Tensor:
        return F.softshrink(x, self._threshold)


class Softplus(Layer):
    """log(1 + exp(beta * x)) / beta, or x once beta * x exceeds `threshold`."""

    _shown = ("_beta", "_threshold", "_name")

    def __init__(self, beta: float = 1, threshold: float = 20, name: str | None = None) -> None:
        super().__init__()
        self._beta = beta
        self._threshold = threshold
        self._name = name

    def forward(self, x: Tensor) -> Tensor:
        return F.softplus(x, self._beta, self._threshold)


class ThresholdedReLU(Layer):
    """x where it exceeds `threshold`, and `value` elsewhere."""

    _shown = ("_threshold", "_value", "_name")

    def __init__(self, threshold: float = 1.0, value: float = 0.0, name: str | None = None) -> None:
        super().__init__()
        self._threshold = threshold
        self._value = value
        self._name = name

    def forward(self, x: Tensor) -> Tensor:
        return F.thresholded_relu(x, self._threshold, self._value)


class GLU(Layer):
    """The first half of x along `axis`, times the sigmoid of the second."""

    _shown = ("_axis", "_name")

    @aliases(dim="axis")
    def __init__(self, axis: int = -1, name: str | None = None) -> None:
        super().__init__()
        self._axis = axis
        self._name = name

    @aliases(input="x")
    def forward(self, x: Tensor) -> Tensor:
        return F.glu(x, self._axis)


class Maxout(Layer):
    """The largest of every `groups` neighbouring channels."""

    _shown = ("_groups", "_axis", "_name")

    def __init__(self, groups: int, axis: int = 1, name: str | None = None) -> None:
        super().__init__()
        self._groups = groups
        self._axis = axis
        self._name = name

    def forward(self, x: Tensor) -> Tensor:
        return F.maxout(x, self._groups, self._axis)


class Softmax(Layer):
    """exp(x), scaled to sum to 1 along `axis`."""

    _shown = ("_axis", "_name")

    def __init__(self, axis: int = -1, name: str | None = None) -> None:
        super().__init__()
        self._axis = axis
        self._name = name

    def forward(self, x: Tensor) -> Tensor:
        return F.softmax(x, self._axis)


class LogSoftmax(Layer):
    """log(softmax(x))."""

    _shown = ("_axis", "_name")

    def __init__(self, axis: int = -1, name: str | None = None) -> None:
        super().__init__()
        self._axis = axis
        self._name = name

    def forward(self, x: Tensor) -> Tensor:
        return F.log_softmax(x, self._axis)


class Softmax2D(_Activation):
    """Softmax over the channels of an image, or of a batch of them."""

    def forward(self, x: Tensor) -> Tensor:
        check_rank(self, x, 3, 4)
        return F.softmax(x, -3)


class PReLU(Layer):
    """A leaky ReLU that learns its slope: one in all, or one for each channel."""

    _shown = ("_num_parameters", "_data_format", "_init", "_dtype", "_name")

    def __init__(
        self,
        num_parameters: int = 1,
        init: float = 0.25,
        weight_attr: AttrLike = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(dtype=proa.get_default_dtype())
        self._num_parameters = num_parameters
        self._init = init
        self._weight_attr = weight_attr
        self._data_format = data_format
        self._name = name
        self._weight = self.create_parameter(
            [num_parameters], weight_attr, default_initializer=Constant(init)
        )

    def forward(self, x: Tensor) -> Tensor:
        return F.prelu(x, self._weight, self._data_format)


@settings
class RReLU(Layer):
    """`LeakyReLU` with slopes that are random while training."""

    lower: float = 1 / 8
    upper: float = 1 / 3
    name: str | None = None
    _shown = ("lower", "upper", "training", "_dtype", "name")

    def forward(self, x: Tensor) -> Tensor:
        return F.rrelu(x, self.lower, self.upper, self.training)
