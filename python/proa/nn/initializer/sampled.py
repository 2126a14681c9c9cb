"""Initializers that draw random numbers."""

from __future__ import annotations

import math

import proa
from proa import Tensor, _C_ops
from proa.nn.initializer.base import Initializer, calculate_gain


class Uniform(Initializer):
    """Uniform from `low` up to `high`."""

    def __init__(self, low: float = -1.0, high: float = 1.0, name: str | None = None) -> None:
        if high < low:
            raise ValueError(f"Uniform: high must be at least low, got {high} and {low}")
        self._low, self._high = low, high

    def _values(self, var: Tensor) -> Tensor:
        return proa.uniform(var.shape, var.dtype, self._low, self._high, device=var.place)


class Normal(Initializer):
    """Gaussian."""

    def __init__(self, mean: float = 0.0, std: float = 1.0, name: str | None = None) -> None:
        self._mean, self._std_dev = mean, std

    def _values(self, var: Tensor) -> Tensor:
        return proa.empty(var.shape, var.dtype, device=var.place).normal_(self._mean, self._std_dev)


class TruncatedNormal(Initializer):
    """Gaussian, cut off at the values `a` and `b`."""

    def __init__(
        self,
        mean: float = 0.0,
        std: float = 1.0,
        a: float = -2.0,
        b: float = 2.0,
        name: str | None = None,
    ) -> None:
        self._mean, self._std_dev, self._a, self._b = mean, std, a, b

    def _values(self, var: Tensor) -> Tensor:
        return _C_ops.truncated_gaussian_random(
            var.shape, self._mean, self._std_dev, 0, self._a, self._b, var.dtype
        )


class _FanScaled(Initializer):
    """Centred on zero, with a deviation that follows from the tensor's fans."""

    _uniform: bool

    def _deviation(self, fan_in: int, fan_out: int) -> float:
        raise NotImplementedError

    def _values(self, var: Tensor) -> Tensor:
        if var.size == 0:
            return var
        deviation = self._deviation(*self._compute_fans(var))
        bound = math.sqrt(3) * deviation
        return (Uniform(-bound, bound) if self._uniform else Normal(0.0, deviation))._values(var)


class _Xavier(_FanScaled):
    def __init__(
        self,
        fan_in: float | None = None,
        fan_out: float | None = None,
        gain: float = 1.0,
        name: str | None = None,
    ) -> None:
        self._fan_in, self._fan_out, self._gain = fan_in, fan_out, gain

    def _deviation(self, fan_in: int, fan_out: int) -> float:
        inputs = fan_in if self._fan_in is None else self._fan_in
        outputs = fan_out if self._fan_out is None else self._fan_out
        return self._gain * math.sqrt(2 / (inputs + outputs))


class XavierUniform(_Xavier):
    """Uniform, with deviation `gain * sqrt(2 / (fan_in + fan_out))`."""

    _uniform = True


class XavierNormal(_Xavier):
    """Gaussian, with deviation `gain * sqrt(2 / (fan_in + fan_out))`."""

    _uniform = False


class _Kaiming(_FanScaled):
    def __init__(
        self,
        fan_in: float | None = None,
        negative_slope: float = 0.0,
        nonlinearity: str = "relu",
        mode: str = "fan_in",
    ) -> None:
        name = type(self).__name__
        if mode not in ("fan_in", "fan_out"):
            raise ValueError(f"{name}: mode must be 'fan_in' or 'fan_out', got {mode!r}")
        if mode == "fan_out" and fan_in is not None:
            raise ValueError(f"{name}: mode 'fan_out' takes no fan_in, got {fan_in}")
        self._fan_in, self._mode = fan_in, mode
        self._gain = calculate_gain(nonlinearity, negative_slope)

    def _deviation(self, fan_in: int, fan_out: int) -> float:
        fan = fan_in if self._mode == "fan_in" else fan_out
        return self._gain / math.sqrt(fan if self._fan_in is None else self._fan_in)


class KaimingUniform(_Kaiming):
    """Uniform, with deviation `calculate_gain(nonlinearity) / sqrt(fan)`."""

    _uniform = True


class KaimingNormal(_Kaiming):
    """Gaussian, with deviation `calculate_gain(nonlinearity) / sqrt(fan)`."""

    _uniform = False


def _orthonormalize(rows: Tensor) -> Tensor:
    """Gram-Schmidt by halves, so that nearly all of the work is in large matmuls."""
    count = rows.shape[0]
    if count <= 1:
        return rows / rows.square().sum().sqrt()
    top, bottom = _orthonormalize(rows[: count // 2]), rows[count // 2 :]
    for _ in range(2):  # The second pass removes what rounding left of the first.
        bottom = bottom - proa.matmul(bottom, top, transpose_y=True) @ top
    return proa.concat([top, _orthonormalize(bottom)])


class Orthogonal(Initializer):
    """A random matrix [shape[0], the rest] with orthonormal rows or columns, times `gain`."""

    def __init__(self, gain: float = 1.0, name: str | None = None) -> None:
        self._gain = gain

    def _values(self, var: Tensor) -> Tensor:
        self._check_rank(var, var.ndim >= 2, "a shape of rank 2 or more")
        rows, columns = var.shape[0], math.prod(var.shape[1:])
        basis = _orthonormalize(proa.randn(sorted([rows, columns]), "float64"))
        return (self._gain * (basis if rows <= columns else basis.T)).reshape(var.shape)
