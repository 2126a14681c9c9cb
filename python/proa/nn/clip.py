"""Ways to limit gradients, for an optimizer's `grad_clip`."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

import proa
from proa import _C_ops

if TYPE_CHECKING:
    from proa import Tensor

    Pairs = list[tuple[Tensor, Tensor]]


class ClipGradBase:
    """Maps (parameter, gradient) pairs to pairs with clipped gradients."""

    def __call__(self, params_grads: Iterable[tuple[Tensor, Tensor]]) -> Pairs:
        with proa.no_grad():
            return self._dygraph_clip(list(params_grads))

    def _dygraph_clip(self, params_grads: Pairs) -> Pairs:
        raise NotImplementedError(f"{type(self).__name__} does not define _dygraph_clip")


GradientClipBase = ClipGradBase
_squared_l2_norm = _C_ops.squared_l2_norm


def _clip_each(pairs: Pairs, clip: Callable[[Tensor], Tensor]) -> Pairs:
    return [
        (param, clip(grad) if getattr(param, "need_clip", True) else grad)
        for param, grad in pairs
        if grad is not None
    ]


class ClipGradByValue(ClipGradBase):
    """Keeps each element between `min`, which is -max by default, and `max`."""

    def __init__(self, max: float, min: float | None = None) -> None:
        if min is None and max <= 0:
            raise AssertionError(f"ClipGradByValue: with no min, max must be positive, got {max}")
        self.max = float(max)
        self.min = -self.max if min is None else float(min)

    def __str__(self) -> str:
        return f"Clip Gradient By Value, min = {self.min:f}, max={self.max:f}"

    def _dygraph_clip(self, params_grads: Pairs) -> Pairs:
        return _clip_each(params_grads, lambda grad: grad.clip(self.min, self.max))


class ClipGradByNorm(ClipGradBase):
    """Scales each gradient whose Euclidean norm is above `clip_norm` down to it."""

    def __init__(self, clip_norm: float) -> None:
        self.clip_norm = float(clip_norm)

    def __str__(self) -> str:
        return f"Gradient Clip By Norm, clip_norm={self.clip_norm:f}"

    def _dygraph_clip(self, params_grads: Pairs) -> Pairs:
        return _clip_each(
            params_grads,
            lambda grad: _C_ops.limit_norm(grad, _C_ops.add_squares(grad, 0.0), self.clip_norm),
        )


class ClipGradByGlobalNorm(ClipGradBase):
    """Scales all gradients by one factor, so that their joint norm is at most `clip_norm`.

    As in Paddle, it alone works in place: `param.grad` is the clipped gradient after a step.

    >>> weight = nn.Linear(1, 1).weight
    >>> sgd = paddle.optimizer.SGD(1.0, [weight], grad_clip=nn.ClipGradByGlobalNorm(0.5))
    >>> before = weight.item()
    >>> (100 * weight).sum().backward()
    >>> sgd.step()
    >>> round(before - weight.item(), 4)
    0.5
    """

    def __init__(
        self, clip_norm: float, group_name: str = "default_group", auto_skip_clip: bool = False
    ) -> None:
        self.clip_norm = float(clip_norm)
        self.group_name = group_name
        self.auto_skip_clip = auto_skip_clip

    def __str__(self) -> str:
        return f"Gradient Clip By GlobalNorm, global_norm={self.clip_norm:f}"

    def _squares(self, params_grads: Pairs) -> Tensor | float:
        squares: Tensor | float = 0.0
        for param, grad in params_grads:
            if grad is not None and getattr(param, "need_clip", True):
                squares = _C_ops.add_squares(grad, squares)
        return squares

    def _dygraph_clip(self, params_grads: Pairs) -> Pairs:
        squares = self._squares(params_grads)
        if self.auto_skip_clip and float(squares) <= self.clip_norm**2:
            return _clip_each(params_grads, lambda grad: grad)
        return _clip_each(
            params_grads, lambda grad: _C_ops.limit_norm_(grad, squares, self.clip_norm)
        )
