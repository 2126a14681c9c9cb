"""Penalties on the size of parameters, which optimizers add to gradients."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from proa import Tensor

__all__ = ["L1Decay", "L2Decay"]


class WeightDecayRegularizer:
    """The base of penalties. Calling one gives the term to add to a parameter's gradient."""

    def __call__(self, param: Tensor, grad: Tensor, block: object = None) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} does not define __call__")


class _Decay(WeightDecayRegularizer):
    def __init__(self, coeff: float = 0.0) -> None:
        if coeff is None:
            raise AssertionError(f"{type(self).__name__}: coeff must be a number, got None")
        self._coeff = coeff

    def __str__(self) -> str:
        return f"{type(self).__name__}, coeff={self._coeff:f}"


class L1Decay(_Decay):
    """The penalty coeff * sum(abs(param))."""

    def __call__(self, param: Tensor, grad: Tensor, block: object = None) -> Tensor:
        return param.sign() * self._coeff


class L2Decay(_Decay):
    """The penalty coeff * sum(param ** 2) / 2."""

    def __call__(self, param: Tensor, grad: Tensor, block: object = None) -> Tensor:
        return param * self._coeff
