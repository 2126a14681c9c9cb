"""What all initializers share."""

from __future__ import annotations

import math
from typing import Any

from proa import Tensor
from proa.framework.settings import capturing


class Initializer:
    """Fills a tensor in place when called on it."""

    @capturing(None)
    def __call__(self, param: Tensor, block: None = None) -> None:
        self.forward(param, block)

    def forward(self, var: Tensor, block: None = None) -> None:
        var.set_value(self._values(var).astype(var.dtype))

    def _values(self, var: Tensor) -> Tensor:
        """New contents for `var`, in any dtype."""
        raise NotImplementedError(f"{type(self).__name__} must define forward")

    def _compute_fans(self, var: Tensor) -> tuple[int, int]:
        """How many inputs feed each output, and how many outputs each input feeds.

        A matrix is [in, out], but a convolution's weight is [out, in, taps...].
        """
        shape = var.shape
        if len(shape) < 2:
            return math.prod(shape), math.prod(shape)
        if len(shape) == 2:
            return shape[0], shape[1]
        taps = math.prod(shape[2:])
        return shape[1] * taps, shape[0] * taps

    def _check_rank(self, var: Tensor, fits: bool, expected: str) -> None:
        if not fits:
            raise ValueError(f"{type(self).__name__}: needs {expected}, got {list(var.shape)}")


_global_weight: Initializer | None = None
_global_bias: Initializer | None = None


def set_global_initializer(
    weight_init: Initializer | None, bias_init: Initializer | None = None
) -> None:
    """Overrides the layers' own defaults, but not a ParamAttr. None restores them."""
    global _global_weight, _global_bias
    for name, given in (("weight_init", weight_init), ("bias_init", bias_init)):
        if not isinstance(given, Initializer | None):
            raise TypeError(f"set_global_initializer: {name} must be an Initializer, got {given!r}")
    _global_weight, _global_bias = weight_init, bias_init


def global_initializer(is_bias: bool) -> Initializer | None:
    return _global_bias if is_bias else _global_weight


def calculate_gain(nonlinearity: str, param: Any = None) -> float:
    """The factor that keeps the variance through `nonlinearity`. `param` is leaky_relu's slope."""
    slope = 0.01 if param is None else param
    gains = {
        "linear": 1,
        "sigmoid": 1,
        "tanh": 5 / 3,
        "relu": math.sqrt(2),
        "leaky_relu": math.sqrt(2 / (1 + slope**2)),
        "selu": 3 / 4,
    }
    for n in (1, 2, 3):
        gains |= {f"conv{n}d": 1, f"conv{n}d_transpose": 1, f"conv_transpose{n}d": 1}
    if nonlinearity not in gains:
        raise ValueError(
            f"calculate_gain: nonlinearity must be one of {list(gains)}, got {nonlinearity!r}"
        )
    return gains[nonlinearity]
