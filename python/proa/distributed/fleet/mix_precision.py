"""Gathering the gradients of half parameters in float32.

Paddle keeps that sum in `main_grad`, which its optimizers and scalers must then be wrapped to read.
Here it is `grad` itself, as under `amp.decorate(master_grad=True)`.
"""

from __future__ import annotations

from typing import Any

from proa.amp.auto_cast import _with_master_grads
from proa.distributed.fleet.optimizer import _Wrapped
from proa.distributed.parallel import Wrapper
from proa.nn import Layer


class MixPrecisionLayer(Wrapper):
    """From now on the parameters of `layers` have float32 gradients, called through it or not."""

    def __init__(self, layers: Layer, dtype: str = "float16") -> None:
        if dtype not in ("float16", "bfloat16"):
            raise ValueError(f"MixPrecisionLayer: dtype must be float16 or bfloat16, got {dtype!r}")
        super().__init__(layers)
        _with_master_grads.update({id(each): each for each in layers.parameters()})


class MixPrecisionOptimizer(_Wrapped):
    """Does what `optimizer` does, which reads those gradients already."""

    def __init__(self, optimizer: Any) -> None:
        super().__init__(optimizer, None)


def MixPrecisionScaler(scaler: Any) -> Any:
    """`scaler`, which reads those gradients already."""
    return scaler
