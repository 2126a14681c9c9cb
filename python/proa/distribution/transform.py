"""Functions of random variables, with their inverses and the logarithms of their Jacobians."""

from __future__ import annotations

import enum
import math
from collections.abc import Iterable, Sequence
from typing import Any

import proa
from proa import Tensor
from proa.distribution import constraint, variable
from proa.distribution.distribution import Distribution, Shape, check_type, require, sum_last
from proa.nn import functional as F

__all__ = [
    "AbsTransform",
    "AffineTransform",
    "ChainTransform",
    "ExpTransform",
    "IndependentTransform",
    "PowerTransform",
    "ReshapeTransform",
    "SigmoidTransform",
    "SoftmaxTransform",
    "StackTransform",
    "StickBreakingTransform",
    "TanhTransform",
    "Transform",
]

_VECTOR, _SIMPLEX = (
    variable.Independent(variable.real, 1),
    variable.Variable(False, 1, constraint.simplex),
)


def pad_last(x: Tensor, before: int, after: int) -> Tensor:
    """`x` with ones at the ends of its last axis."""
    return F.pad(x, [0, 0] * (x.ndim - 1) + [before, after], value=1.0)


class Type(enum.Enum):
    BIJECTION = "bijection"
    INJECTION = "injection"
    SURJECTION = "surjection"
    OTHER = "other"


class Transform:
    """A subclass defines `_forward`, `_inverse`, and the log-determinant of either's Jacobian:
    `_forward_log_det_jacobian` or `_inverse_log_det_jacobian`.
    """

    _type = Type.INJECTION
    _domain: variable.Variable = variable.real
    _codomain: variable.Variable = variable.real

    def __call__(self, input: Tensor | Distribution | Transform) -> Any:
        """Transforms a tensor or a distribution, or makes the chain of this and then `input`."""
        if isinstance(input, Distribution):
            from proa.distribution.composite import TransformedDistribution

            return TransformedDistribution(input, [self])
        return (
            ChainTransform([self, input]) if isinstance(input, Transform) else self.forward(input)
        )

    def forward(self, x: Tensor) -> Tensor:
        """y = f(x)."""
        return self._forward(self._checked("x", x, self._domain))

    def inverse(self, y: Tensor) -> Any:
        """The x for which f(x) is `y`."""
        return self._inverse(self._checked("y", y, self._codomain))

    def forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        """log(abs(det(dy / dx))) at `x`."""
        self._checked("x", x, self._domain)
        if not self._is_injective():
            raise self._lacks("a forward Jacobian, since it is not injective")
        if hasattr(self, "_forward_log_det_jacobian"):
            return self._forward_log_det_jacobian(x)
        if hasattr(self, "_inverse_log_det_jacobian"):
            return -self._inverse_log_det_jacobian(self.forward(x))
        raise self._lacks("_forward_log_det_jacobian or _inverse_log_det_jacobian")

    def inverse_log_det_jacobian(self, y: Tensor) -> Any:
        """log(abs(det(dx / dy))) at `y`."""
        if hasattr(self, "_inverse_log_det_jacobian"):
            return self._inverse_log_det_jacobian(self._checked("y", y, self._codomain))
        return -self.forward_log_det_jacobian(self.inverse(y))

    def forward_shape(self, shape: Shape) -> Shape:
        """The shape of y, given that of x."""
        return self._forward_shape(self._checked_shape(shape, self._domain))

    def inverse_shape(self, shape: Shape) -> Shape:
        """The shape of x, given that of y."""
        return self._inverse_shape(self._checked_shape(shape, self._codomain))

    def _forward(self, x: Tensor) -> Tensor:
        raise self._lacks("_forward")

    def _inverse(self, y: Tensor) -> Any:
        raise self._lacks("_inverse")

    def _forward_shape(self, shape: Shape) -> Shape:
        return shape

    def _inverse_shape(self, shape: Shape) -> Shape:
        return shape

    def _is_injective(self) -> bool:
        return self._type in (Type.BIJECTION, Type.INJECTION)

    def _added_rank(self) -> int:
        return self._codomain.event_rank - self._domain.event_rank

    def _log_det_of_events(self, x: Tensor, rank: int) -> Tensor:
        """For events of `rank` axes. A Jacobian that does not depend on x may lack those axes."""
        own, log_det = self._domain.event_rank, self.forward_log_det_jacobian(x)
        return sum_last(log_det + sum_last(proa.zeros_like(x), own), rank - own)

    def _lacks(self, what: str) -> Exception:
        return NotImplementedError(f"{type(self).__name__} does not define {what}")

    def _checked(self, name: str, x: Tensor, kind: variable.Variable) -> Tensor:
        check_type(self, name, x, Tensor)
        self._checked_shape(x.shape, kind)
        return x

    def _checked_shape(self, shape: Shape, kind: variable.Variable) -> Shape:
        check_type(self, "shape", shape, Sequence)
        rank = kind.event_rank
        require(self, len(shape) >= rank, f"an event has {rank} axes, got {len(shape)} in all")
        return shape


class AbsTransform(Transform):
    """y = abs(x). Its inverse gives both -y and y."""

    _type, _codomain = Type.SURJECTION, variable.positive

    def _forward(self, x: Tensor) -> Tensor:
        return x.abs()

    def _inverse(self, y: Tensor) -> tuple[Tensor, Tensor]:
        return -y, y

    def _inverse_log_det_jacobian(self, y: Tensor) -> tuple[Tensor, Tensor]:
        zero = proa.zeros([], y.dtype, device=y.place)
        return zero, zero


class AffineTransform(Transform):
    """y = loc + scale * x."""

    _type = Type.BIJECTION

    def __init__(self, loc: Tensor, scale: Tensor) -> None:
        check_type(self, "loc", loc, Tensor)
        check_type(self, "scale", scale, Tensor)
        self.loc, self.scale = loc, scale

    def _forward(self, x: Tensor) -> Tensor:
        return self.loc + self.scale * x

    def _inverse(self, y: Tensor) -> Tensor:
        return (y - self.loc) / self.scale

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return self.scale.abs().log()

    def _forward_shape(self, shape: Shape) -> Shape:
        return tuple(
            proa.broadcast_shape(proa.broadcast_shape(shape, self.loc.shape), self.scale.shape)
        )

    _inverse_shape = _forward_shape


class PowerTransform(Transform):
    """y = x^power."""

    _type, _codomain = Type.BIJECTION, variable.positive

    def __init__(self, power: Tensor) -> None:
        check_type(self, "power", power, Tensor)
        self.power = power

    def _forward(self, x: Tensor) -> Tensor:
        return x**self.power

    def _inverse(self, y: Tensor) -> Tensor:
        return y ** (1 / self.power)

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return (self.power * x ** (self.power - 1)).abs().log()

    def _forward_shape(self, shape: Shape) -> Shape:
        return tuple(proa.broadcast_shape(shape, self.power.shape))

    _inverse_shape = _forward_shape


class ExpTransform(Transform):
    """y = exp(x)."""

    _type, _codomain = Type.BIJECTION, variable.positive

    def _forward(self, x: Tensor) -> Tensor:
        return x.exp()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log()

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return x


class SigmoidTransform(Transform):
    """y = 1 / (1 + exp(-x))."""

    _codomain = variable.Variable(False, 0, constraint.Range(0.0, 1.0))

    def _forward(self, x: Tensor) -> Tensor:
        return F.sigmoid(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return y.logit()

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return F.log_sigmoid(x) + F.log_sigmoid(-x)


class TanhTransform(Transform):
    """y = tanh(x)."""

    _type, _codomain = Type.BIJECTION, variable.Variable(False, 0, constraint.Range(-1.0, 1.0))

    def _forward(self, x: Tensor) -> Tensor:
        return x.tanh()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.atanh()

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return 2 * (math.log(2) - x + F.log_sigmoid(2 * x))


class SoftmaxTransform(Transform):
    """y = softmax(x), along the last axis. Its inverse is log(y)."""

    _type, _domain, _codomain = Type.OTHER, _VECTOR, _SIMPLEX

    def _forward(self, x: Tensor) -> Tensor:
        return F.softmax(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log()


class StickBreakingTransform(Transform):
    """n numbers to n + 1 shares. Each takes a part of what is left, and zeros give equal shares."""

    _type, _domain, _codomain = Type.BIJECTION, _VECTOR, _SIMPLEX

    def _log_rivals(self, x: Tensor) -> Tensor:
        return proa.ones_like(x).cumsum(-1).flip(-1).log()

    def _forward(self, x: Tensor) -> Tensor:
        odds = x - self._log_rivals(x)
        return pad_last(F.sigmoid(odds), 0, 1) * pad_last(F.sigmoid(-odds).cumprod(-1), 1, 0)

    def _inverse(self, y: Tensor) -> Tensor:
        rest = y[..., 1:].flip(-1).cumsum(-1).flip(-1)
        return (y[..., :-1] / rest).log() + self._log_rivals(rest)

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        odds = x - self._log_rivals(x)
        return (F.log_sigmoid(odds) + F.log_sigmoid(-odds).cumsum(-1)).sum(-1)

    def _forward_shape(self, shape: Shape) -> Shape:
        return (*shape[:-1], shape[-1] + 1)

    def _inverse_shape(self, shape: Shape) -> Shape:
        return (*shape[:-1], shape[-1] - 1)


class ReshapeTransform(Transform):
    """Gives each event another shape."""

    _type = Type.BIJECTION

    def __init__(self, in_event_shape: Shape, out_event_shape: Shape) -> None:
        self.in_event_shape, self.out_event_shape = a, b = (
            tuple(in_event_shape),
            tuple(out_event_shape),
        )
        require(self, math.prod(a) == math.prod(b), f"the shapes {a} and {b} differ in size")
        self._domain, self._codomain = (variable.Independent(variable.real, len(s)) for s in (a, b))

    def _swapped(self, shape: Shape, old: Shape, new: Shape) -> Shape:
        split = len(shape) - len(old)
        require(self, tuple(shape[split:]) == old, f"the shape {shape} must end in {old}")
        return (*shape[:split], *new)

    def _forward(self, x: Tensor) -> Tensor:
        return x.reshape([*x.shape[: x.ndim - len(self.in_event_shape)], *self.out_event_shape])

    def _inverse(self, y: Tensor) -> Tensor:
        return y.reshape([*y.shape[: y.ndim - len(self.out_event_shape)], *self.in_event_shape])

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return sum_last(proa.zeros_like(x), len(self.in_event_shape))

    def _forward_shape(self, shape: Shape) -> Shape:
        return self._swapped(shape, self.in_event_shape, self.out_event_shape)

    def _inverse_shape(self, shape: Shape) -> Shape:
        return self._swapped(shape, self.out_event_shape, self.in_event_shape)


class _Compound(Transform):
    def __init__(self, transforms: Sequence[Transform]) -> None:
        check_type(self, "transforms", transforms, Sequence)
        for each in transforms:
            check_type(self, "each of transforms", each, Transform)
        self.transforms = transforms

    def _is_injective(self) -> bool:
        return all(each._is_injective() for each in self.transforms)


class ChainTransform(_Compound):
    """Each of `transforms` in turn."""

    def __init__(self, transforms: Sequence[Transform]) -> None:
        super().__init__(transforms)
        rank = added = 0
        for step in transforms:
            rank = max(rank, step._domain.event_rank - added)
            added += step._added_rank()
        if transforms:
            self._set_ranks(rank, rank + added)

    def _set_ranks(self, given: int, made: int) -> None:
        first, last = self.transforms[0]._domain, self.transforms[-1]._codomain
        self._domain = variable.Independent(first, given - first.event_rank)
        self._codomain = variable.Independent(last, made - last.event_rank)

    def _forward(self, x: Tensor) -> Tensor:
        for step in self.transforms:
            x = step.forward(x)
        return x

    def _inverse(self, y: Tensor) -> Tensor:
        for step in reversed(self.transforms):
            y = step.inverse(y)
        return y

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        rank = self._domain.event_rank
        total = sum_last(proa.zeros_like(x), rank)
        for step in self.transforms:
            total = total + step._log_det_of_events(x, rank)
            x, rank = step.forward(x), rank + step._added_rank()
        return total

    def _forward_shape(self, shape: Shape) -> Shape:
        for step in self.transforms:
            shape = step.forward_shape(shape)
        return shape

    def _inverse_shape(self, shape: Shape) -> Shape:
        for step in reversed(self.transforms):
            shape = step.inverse_shape(shape)
        return shape


class IndependentTransform(ChainTransform):
    """`base`, with `reinterpreted_batch_rank` more axes to an event."""

    def __init__(self, base: Transform, reinterpreted_batch_rank: int) -> None:
        super().__init__([base])
        more = reinterpreted_batch_rank
        require(self, more > 0, f"reinterpreted_batch_rank must be positive, got {more}")
        self._set_ranks(base._domain.event_rank + more, base._codomain.event_rank + more)


class StackTransform(_Compound):
    """One of `transforms` for each place along `axis`."""

    def __init__(self, transforms: Sequence[Transform], axis: int = 0) -> None:
        super().__init__(transforms)
        check_type(self, "axis", axis, int)
        require(self, transforms, "transforms must not be empty")
        self.axis = axis
        self._domain = variable.Stack([each._domain for each in transforms], axis)
        self._codomain = variable.Stack([each._codomain for each in transforms], axis)

    def _pairs(self, x: Tensor) -> Iterable[tuple[Transform, Tensor]]:
        parts, count = x.unbind(self.axis), len(self.transforms)
        require(
            self, len(parts) == count, f"axis {self.axis} must have size {count}, got {len(parts)}"
        )
        return zip(self.transforms, parts, strict=True)

    def _forward(self, x: Tensor) -> Tensor:
        return proa.stack([each.forward(part) for each, part in self._pairs(x)], self.axis)

    def _inverse(self, y: Tensor) -> Tensor:
        return proa.stack([each.inverse(part) for each, part in self._pairs(y)], self.axis)

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        parts = [
            each._log_det_of_events(part, each._domain.event_rank) for each, part in self._pairs(x)
        ]
        return proa.stack(parts, self.axis)
