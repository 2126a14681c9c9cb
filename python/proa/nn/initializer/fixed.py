"""Initializers that draw no random numbers."""

from __future__ import annotations

import math
from typing import Any

import proa
from proa import Tensor
from proa.nn.initializer.base import Initializer


class Constant(Initializer):
    """One value everywhere."""

    def __init__(self, value: float = 0.0) -> None:
        if value is None:
            raise ValueError("Constant: value must not be None")
        self._value = value

    def _values(self, var: Tensor) -> Tensor:
        return proa.full(var.shape, self._value, var.dtype, device=var.place)


class Assign(Initializer):
    """The contents of an array, list or tensor. The target takes its shape too."""

    def __init__(self, value: Any, name: str | None = None) -> None:
        # A list stays a list, so its numbers keep all their digits until the dtype is known.
        self._value = value if isinstance(value, list | tuple) else proa.to_tensor(value)

    def forward(self, var: Tensor, block: None = None) -> None:
        values = proa.to_tensor(self._value, var.dtype, var.place)
        if values.shape == var.shape:
            var.set_value(values)
        else:
            var.data = values


class Dirac(Initializer):
    """A convolution's weight that passes each group's channels through unchanged."""

    def __init__(self, groups: int = 1, name: str | None = None) -> None:
        if groups < 1:
            raise ValueError(f"Dirac: groups must be positive, got {groups}")
        self._groups = groups

    def _values(self, var: Tensor) -> Tensor:
        self._check_rank(var, 3 <= var.ndim <= 5, "a shape of rank 3, 4 or 5")
        outputs, inputs, *taps = var.shape
        if outputs % self._groups:
            raise ValueError(f"Dirac: {self._groups} groups do not divide {outputs} outputs")
        values = proa.zeros(var.shape)
        centre = (..., *(size // 2 for size in taps))
        values[centre] = proa.eye(outputs // self._groups, inputs).tile([self._groups, 1])
        return values


class Bilinear(Initializer):
    """A transposed convolution's weight that upsamples by bilinear interpolation."""

    def _values(self, var: Tensor) -> Tensor:
        is_square = var.ndim == 4 and var.shape[2] == var.shape[3]
        self._check_rank(var, is_square, "a shape [a, b, size, size]")
        size = var.shape[3]
        factor = math.ceil(size / 2)
        tent = 1 - (proa.arange(size, dtype="float64") - (size - 1) / 2).abs() / factor
        return proa.outer(tent, tent).expand(var.shape)
