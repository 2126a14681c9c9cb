"""The initializers under PyTorch's names. Each fills a tensor in place."""

from __future__ import annotations

import proa
from proa import Tensor
from proa.nn import initializer
from proa.nn.initializer import calculate_gain as calculate_gain


def constant_(tensor: Tensor, val: float) -> None:
    """Fills with `val`."""
    initializer.Constant(val)(tensor)


def ones_(tensor: Tensor) -> None:
    """Fills with ones."""
    constant_(tensor, 1)


def zeros_(tensor: Tensor) -> None:
    """Fills with zeros."""
    constant_(tensor, 0)


def eye_(tensor: Tensor) -> None:
    """Makes a matrix the identity."""
    if tensor.ndim != 2:
        raise ValueError(f"eye_: tensor must be a matrix, got shape {list(tensor.shape)}")
    tensor.set_value(proa.eye(tensor.shape[0], tensor.shape[1], tensor.dtype))


def dirac_(tensor: Tensor, groups: int = 1) -> None:
    """Fills as `initializer.Dirac` does."""
    initializer.Dirac(groups)(tensor)


def uniform_(tensor: Tensor, a: float = 0.0, b: float = 1.0) -> None:
    """Draws evenly from `a` to `b`."""
    initializer.Uniform(a, b)(tensor)


def normal_(tensor: Tensor, mean: float = 0.0, std: float = 1.0) -> None:
    """Draws from a normal distribution."""
    initializer.Normal(mean, std)(tensor)


def trunc_normal_(
    tensor: Tensor, mean: float = 0.0, std: float = 1.0, a: float = -2.0, b: float = 2.0
) -> None:
    """Draws from a normal distribution, cut to lie from `a` to `b`."""
    initializer.TruncatedNormal(mean, std, a, b)(tensor)


def xavier_uniform_(
    tensor: Tensor, gain: float = 1.0, fan_in: float | None = None, fan_out: float | None = None
) -> None:
    """Fills as `initializer.XavierUniform` does."""
    initializer.XavierUniform(fan_in, fan_out, gain)(tensor)


def xavier_normal_(
    tensor: Tensor, gain: float = 1.0, fan_in: float | None = None, fan_out: float | None = None
) -> None:
    """Fills as `initializer.XavierNormal` does."""
    initializer.XavierNormal(fan_in, fan_out, gain)(tensor)


def kaiming_uniform_(
    tensor: Tensor, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> None:
    """Fills as `initializer.KaimingUniform` does."""
    initializer.KaimingUniform(None, a, nonlinearity, mode)(tensor)


def kaiming_normal_(
    tensor: Tensor, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> None:
    """Fills as `initializer.KaimingNormal` does."""
    initializer.KaimingNormal(None, a, nonlinearity, mode)(tensor)


def orthogonal_(tensor: Tensor, gain: float = 1) -> None:
    """Fills as `initializer.Orthogonal` does."""
    initializer.Orthogonal(gain)(tensor)
